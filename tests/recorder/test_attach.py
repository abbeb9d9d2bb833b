"""Jobs that triage did not start: it explains them, and leaves them as they were."""

import contextlib
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import time
import zipfile

import psutil
import pytest
from warm_triage import warm_command
from workbench import recorder_of, session_when, until

from triage import api
from triage.planning import jobs
from triage.recorder.evidence.py_spy import find_py_spy
from triage.session.liveness import recorder_alive

pytestmark = pytest.mark.skipif(find_py_spy() is None, reason="it needs py-spy")
JOB = """import os, signal, sys, time
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
    signal.signal(number, lambda number, _: open("signalled", "w").write(str(number)))
def fetch():
    open(f"stuck-{os.environ.get('RANK')}", "w").close()
    while not os.path.exists("go"): time.sleep(0.02)
def barrier():
    open(f"stuck-{os.environ.get('RANK')}", "w").close()
    while not os.path.exists("go"): time.sleep(0.02)
for step in range(9999):
    if step == int(sys.argv[1]):
        fetch() if os.environ.get("RANK", "1") == "1" else barrier()
    if os.path.exists("go"):
        break
    print(f"step {step} loss 0.5", flush=True)
    time.sleep(0.01)
open("ended", "w").close()
"""
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def launch(bench):
    """Starts a shell line as a user would. At the end its job is released, and must finish unsignalled."""
    (bench.folder / "job.py").write_text(JOB)
    started = []

    def start(line, stuck=1):
        started.append(subprocess.Popen(line, shell=True, cwd=bench.folder, start_new_session=True))
        until(lambda: len(list(bench.folder.glob("stuck-*"))) == stuck)
        return psutil.Process(started[-1].pid)

    yield start
    (bench.folder / "go").touch()
    assert [process.wait(30) for process in started] == [0] * len(started)
    assert (bench.folder / "ended").exists() and not (bench.folder / "signalled").exists()


def test_a_stuck_job_is_placed_with_its_last_iteration_and_its_own_variables(bench, launch):
    job = launch(f"NCCL_ALGO=Ring NCCL_TOKEN=abcd1234efgh {PYTHON} job.py 7 2>&1 | tee run.log >/dev/null")
    (python,) = (child for child in job.children() if "python" in child.name())
    summary = bench.json("attach", str(python.pid), "--stall", "0.5")
    assert summary["status"] == 1
    assert re.match(
        r"The job is stuck: .* after iteration 6, at job.py:6 in fetch", summary["conclusion"]["text"]
    )
    assert not summary["trials"][0]["dirty"]
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as bundle:
        everything = b"".join(map(bundle.read, bundle.namelist()))
    assert b"NCCL_ALGO=Ring" in everything and b"abcd1234efgh" not in everything


def test_the_thread_that_is_stuck_is_named_and_not_the_one_that_joins_it(bench, launch):
    waits = "worker = threading.Thread(target=fetch); worker.start(); worker.join()"
    (bench.folder / "job.py").write_text(re.sub("fetch.. if .*", f"import threading; {waits}", JOB))
    job = launch(f"exec {PYTHON} job.py 3 > run.log")
    assert bench.json("attach", str(job.pid), "--stall", "0.3")["trials"][0]["failure"]["function"] == "fetch"


def test_one_rank_leads_to_the_others_of_its_launcher(bench, launch):
    job = launch(f"for rank in 0 1 2; do RANK=$rank {PYTHON} job.py 3 >> run.log & done; wait", stuck=3)
    summary = bench.json("attach", str(job.children()[0].pid), "--stall", "0.5")
    assert summary["trials"][0]["culprit"]["rank"] == "1"


@pytest.mark.parametrize("redirection", ["> run.log", "| cat > /dev/null"])
def test_a_healthy_job_passes_with_or_without_a_log(bench, launch, monkeypatch, redirection):
    job = launch(f"{PYTHON} job.py -1 {redirection}", stuck=0)
    until(lambda: any(child.io_counters().write_chars > 200 for child in job.children()))
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    result = api.attach(job.pid, stall=1, sessions=bench.folder / "sessions")
    assert result.exit_status == 0
    assert result.conclusion.text.startswith("The job is making progress")
    assert ("more iteration" in result.conclusion.text) == ("run.log" in redirection)


def test_without_a_log_or_a_stack_it_says_what_is_missing(bench, launch):
    job = launch(f"{PYTHON} job.py 0 > /dev/null")
    bench.tool("py-spy", "echo 'Permission Denied' >&2; exit 1")
    summary = bench.json("attach", str(job.pid), "--stall", "0.3")
    assert summary["status"] == 125
    assert "py-spy may not read it" in summary["conclusion"]["text"]


def test_its_next_step_has_only_options_that_attach_takes(bench, launch):
    job = launch(f"exec {PYTHON} job.py 9 > run.log")
    bench.tool("py-spy", "exit 1")
    os.utime(bench.folder / "run.log", (0, 0))
    assert f"  triage attach {job.pid} --device-dump\n" in bench.triage("attach", str(job.pid)).stdout


def test_an_attach_that_is_interrupted_or_killed_never_harms_the_job(bench, launch):
    job, draw = launch(f"exec {PYTHON} job.py 3 > run.log"), random.Random(29)
    for turn, number in enumerate([signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL]):
        words = [*warm_command(), "attach", "--json", "--stall", "60", "--name", f"n{turn}", str(job.pid)]
        env = {**os.environ, **bench.env}
        with subprocess.Popen(words, cwd=bench.folder, env=env, stdout=subprocess.DEVNULL):
            (folder,) = until(lambda turn=turn: list(bench.folder.glob(f"sessions/*-n{turn}")))
            until((folder / "journal.jsonl").exists)
            session_when(folder, lambda now: now.trials)
            recorder = recorder_of(folder)
            time.sleep(draw.uniform(0, 0.5))
            with contextlib.suppress(psutil.Error):
                (draw.choice([recorder, *recorder.children()]) if turn == 3 else recorder).send_signal(number)
            assert bench.triage("stop", folder).returncode in (0, 2)
            until(lambda folder=folder: not recorder_alive(folder))
        assert job.status() == psutil.STATUS_SLEEPING or job.status() == psutil.STATUS_RUNNING


def test_the_job_that_holds_a_card_is_found(bench, launch, monkeypatch):
    (bench.folder / "card").touch()
    job = launch(f"exec {PYTHON} job.py 0 7< card")
    monkeypatch.setattr(jobs, "_DEVICE_NODE", re.compile(re.escape(str(bench.folder / "card"))))
    assert jobs.jobs_on_cards() == [job]


def test_a_containers_workload_is_explained_and_outlives_its_client(bench, launch):
    enter = "unshare --user --map-root-user --mount --pid --fork --mount-proc"
    if subprocess.run(f"{enter} true", shell=True).returncode:
        pytest.skip("it needs namespaces")
    # The script exists only among the daemon's own mounts.
    (bench.folder / "app").mkdir()
    os.mkfifo(bench.folder / "requests")
    inside = "mount -t tmpfs none app && cp job.py app/train.py && $0"
    launch(f"read -r line < requests; {enter} sh -c '{inside}' \"$line\" > answers", stuck=0)
    bench.tool("docker", 'shift 2; echo "$@" > requests; exec tail -F answers 2> /dev/null')
    command = ["docker", "exec", "box", sys.executable, "app/train.py", "4"]
    options = ("--stall", "1", "--startup", "60", "--teardown", "0.2", "--trials", "2")
    summary = bench.run(*options, command=command)
    (trial,) = summary["trials"]
    assert "at train.py:6 in fetch: `while not os.path" in trial["reason"]
    notes = " ".join([*summary["notes"], *trial["notes"]])
    assert "runs the end of its command" in notes and "outlived its client" in notes and "still held" in notes
    attached = bench.json("attach", str(trial["stalls"][0]["stacks"][0]["pid"]), "--stall", "0.5")
    assert "after iteration 3, at train.py:6 in fetch: `while not" in attached["conclusion"]["text"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["train.py"], "is no pid"),
        (["99999999"], "No process 99999999"),
        (["--slurm-job", "x"], "takes a job's id"),
    ],
)
def test_a_wrong_target_is_refused(bench, words, said):
    done = bench.triage("attach", *words)
    assert (done.returncode, said in done.stderr) == (2, True)
