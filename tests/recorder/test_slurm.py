"""Workers on a real Slurm: two nodes on loopback, with two stand-in GPUs each."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import zipfile

import pytest
from workbench import FIXTURES, functions_of, recorder_of, session_when, until, verdicts

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.session.liveness import recorder_alive

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 or not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))),
    reason="it needs root, Slurm and munge",
)
GPU = ("--sbatch", "--gres=gpu:1")
PATIENT = "iterate(2)\nawait_file('go')"


@pytest.fixture(scope="module")
def cluster():
    script = ["bash", FIXTURES / "slurm-cluster.sh"]
    with contextlib.ExitStack() as stack:
        ports = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)
        ]
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            subprocess.run([*script, "start", folder, *map(str, ports)], check=True)
            yield f"{folder}/slurm.conf"
        finally:
            subprocess.run([*script, "stop", folder], check=True)


@pytest.fixture
def slurm(bench, cluster, monkeypatch):
    """Runs one of Slurm's commands, and returns the words that it prints."""
    for name, value in {**bench.env, "SLURM_CONF": cluster}.items():
        monkeypatch.setenv(name, value)

    def run(*words):
        return subprocess.check_output(words, text=True).split()

    return run


def iterating(folder, count):
    return session_when(
        folder, lambda now: sum(each.heartbeats.iterations > 0 for each in now.running_trials) == count
    )


def test_an_ab_over_both_nodes_catches_hangs_survives_scancel_and_leaves_no_job(bench, slurm):
    body = """
        while not os.path.exists("go"):
            print("waiting")
            time.sleep(0.05)
        iterate(2)
        if sys.argv[1] == "bad":
            block()
    """
    options = ("--slurm", "4", *GPU, "--vary", "x=bad,good", "--trials", "6")
    viewer, folder = bench.start(*options, command=[*bench.script(body), "{x}"])
    session = session_when(folder, lambda now: sum(bool(trial.child) for trial in now.trials) == 4)
    slurm("scancel", session.workers[session.trials[0].start.worker].queued.job)
    session_when(folder, lambda now: now.trials[0].end)
    (bench.folder / "go").touch()
    summary = bench.finish(viewer)
    lost, *others = summary["trials"]
    assert (lost["verdict"], "Slurm" in lost["reason"]) == ("interrupted", True)
    assert [(arm["valid"], arm["failed"]) for arm in summary["arms"]] == [(6, 6), (6, 0)]
    assert summary["conclusion"]["kind"] in ("differ", "inconclusive")
    assert all(
        "block" in functions_of(each["stalls"][0]["stacks"][0]) for each in others if each["arm"] == "x=bad"
    )
    cards = [(card["host"], card["id"]) for card in summary["devices"]]
    assert cards == [(node, card) for node in ("node1", "node2") for card in "01"]
    assert slurm("squeue", "--noheader") == []
    bundle = bench.folder / summary["bundle"]
    assert len({card["host"] for card in bench.json("report", bundle)["devices"]}) == 2
    with zipfile.ZipFile(bundle) as archive:
        assert not [name for name in archive.namelist() if b"node1" in archive.read(name)]


def test_queued_workers_show_stop_cancels_only_ours_and_resume_submits_again(bench, slurm):
    (other,) = slurm("sbatch", "--parsable", "--gres=gpu:2", "--output=/dev/null", "--wrap=sleep 600")
    options = ("--slurm", "3", *GPU, "--trials", "3", "--stall", "60")
    viewer, folder = bench.start(*options, command=bench.script(PATIENT))
    iterating(folder, 2)
    workers = bench.json("report", folder)["workers"]
    assert sorted(worker["state"] for worker in workers) == ["queued", "running", "running"]
    assert bench.triage("stop").returncode == 0
    assert verdicts(bench.finish(viewer)) == ["stopped"] * 2
    assert slurm("squeue", "--noheader", "--format=%i") == [other]
    slurm("scancel", other)
    (bench.folder / "go").touch()
    assert verdicts(bench.json("resume", folder))[2:] == ["pass"] * 3


RANKS = """
    def load():
        while not os.path.exists("go"): time.sleep(0.05)
    def barrier():
        while not os.path.exists("go"): time.sleep(0.05)
    rank = os.environ["SLURM_PROCID"]
    iterate(3)
    open(f"ready-{rank}", "w").close()
    load() if rank == "3" else barrier()
"""


def test_a_stuck_rank_on_the_second_node_is_named_in_a_trial_and_by_attach(bench, slurm):
    srun = ["srun", "--nodes=2", "--ntasks=4", "--ntasks-per-node=2", *bench.script(RANKS)]
    trial = bench.trial("--stall", "2", "--startup", "60", command=srun)
    assert trial["culprit"]["text"].startswith("rank 3 on node2 is in `load`; ranks 0, 1 and 2 wait")
    until(lambda: not slurm("squeue", "--noheader"))
    for ready in bench.folder.glob("ready-*"):
        ready.unlink()
    options = ("--nodes=2", "--ntasks=4", f"--chdir={bench.folder}", "--export=ALL,PYTHONUNBUFFERED=1")
    (job,) = slurm("sbatch", "--parsable", *options, f"--wrap={' '.join(srun)} && touch ended")
    until(lambda: len(list(bench.folder.glob("ready-*"))) == 4)
    summary = bench.json("attach", "--slurm-job", job, "--stall", "0.5")
    assert (summary["status"], summary["trials"][0]["last_iteration"]) == (1, 2)
    assert "rank 3 on node2 is in `load`" in summary["conclusion"]["text"]
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as archive:
        assert not [name for name in archive.namelist() if b"node2" in archive.read(name)]
    (bench.folder / "go").touch()
    until((bench.folder / "ended").exists)


def test_a_lost_node_or_recorder_is_no_failure_and_its_jobs_do_not_stay(bench, slurm):
    viewer, folder = bench.start("--slurm", "1", *GPU, "--stall", "60", command=bench.script(PATIENT))
    node = iterating(folder, 1).running.start.host
    slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    summary = bench.finish(viewer)
    # It may have come back by itself.
    slurm("sh", "-c", f"scontrol update NodeName={node} State=RESUME || true")
    assert (verdicts(summary), summary["ending"]["why"]) == (["interrupted"], "halted")
    assert "triage resume" in summary["ending"]["text"]
    submit(folder, Request("resume"))
    iterating(folder, 1)
    recorder_of(folder).kill()
    until(lambda: not recorder_alive(folder))
    assert bench.triage("stop", folder).returncode == 0
    assert verdicts(bench.json("report", folder)) == ["interrupted"] * 2
    assert slurm("squeue", "--noheader") == []


def test_a_script_that_exits_1_at_slurms_signal_has_not_failed(bench, slurm):
    body = f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))\n{PATIENT}"
    viewer, folder = bench.start("--slurm", "1", "--stall", "60", command=bench.script(body))
    slurm("scancel", iterating(folder, 1).workers[1].queued.job)
    summary = bench.finish(viewer)
    assert (verdicts(summary), viewer.returncode, summary["devices"]) == (["interrupted"], 125, [])
    assert "CANCELLED" in summary["ending"]["text"]


def test_a_refusal_comes_in_slurms_own_words(bench, slurm):
    summary = bench.run("--slurm", "2", "--sbatch", "--partition=none", command=["true"])
    assert (summary["status"], summary["trials"]) == (125, [])
    assert "invalid partition specified: none" in summary["ending"]["text"]


def test_a_folder_that_the_nodes_cannot_see_is_named_with_the_remedy(bench, slurm):
    # The nodes share this machine's files, so the job is sent to a folder that is not there.
    redirected = 'for word; do shift; set -- "$@" "$(echo "$word" | sed s,/sessions/,/unseen/,g)"; done'
    bench.tool("sbatch", f'{redirected}; exec {shutil.which("sbatch")} "$@"')
    ending = bench.run("--slurm", "1", command=["true"])["ending"]["text"]
    assert all(text in ending for text in ("No worker started", "Slurm's job", "--sessions a shared folder"))


def test_jobs_on_another_cluster_are_followed_there(bench, slurm):
    # -M needs an accounting database, so the tools only pretend that this cluster is another.
    drop = 'for w; do shift; case $w in -Mother|--clusters=other) there=1;; *) set -- "$@" "$w";; esac; done'
    for tool, then in (("sbatch", " | sed 's/$/;other/'"), ("squeue", ""), ("scancel", "")):
        bench.tool(tool, f'{drop}\n[ -z "$there" ] || {shutil.which(tool)} "$@"{then}')
    viewer, folder = bench.start(
        "--slurm", "1", "--sbatch=-Mother", "--stall", "60", command=bench.script(PATIENT)
    )
    iterating(folder, 1)
    submit(folder, Request("stop"))
    assert verdicts(bench.finish(viewer)) == ["stopped"]
    assert slurm("squeue", "--clusters=other", "-h") == []
