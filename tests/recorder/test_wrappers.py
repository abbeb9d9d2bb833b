"""Trials that are launched through wrappers, as on a shared device box."""

import fcntl
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from workbench import FAULTY, functions_of, iterating, session_when, until, waiting

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.recorder.trial.shims import through_wrappers

DEVRUN = 'export PYTHONPATH=$PWD/lib; seconds=$1; shift; exec flock box.lock timeout -k 0.1 "$seconds" "$@"'
OURS = {"PYTHONPATH": "/the agent:/inherited", "TRIAGE_ARM": "it's", "OF_THE_ARM": "1"}
FREEZES = """
def frozen():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    time.sleep(60)
for i in range(3):
    print('{"ev": "iter", "i": %d, "ms": 1}' % i)
frozen()
"""


def script(folder, body):
    (folder / "wrap").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "wrap").chmod(0o755)
    return str(folder / "wrap")


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("WRAP -t 9 -- PYTEST x", "/the agent:/own"),
        ("env -i PYTEST x", "/the agent"),
        ("env PYTHONPATH=/own timeout 9 PYTEST x", "/the agent:/own"),
        ("sh -c 'export PYTHONPATH=/own; : python x && A=1 \"PYTEST\" x | cat'", "/the agent:/own"),
        ("WRAP -t 9 -- bash -c 'cd / && PYTHONPATH=/other exec PYTEST x'", "/the agent:/other"),
    ],
)
def test_our_variables_are_put_back_after_the_wrapper(tmp_path, line, path):
    program = tmp_path / "pytest"
    program.write_text('#!/bin/sh\necho "$PYTHONPATH|$TRIAGE_ARM|$OF_THE_ARM|$*"\n')
    program.chmod(0o755)
    wrapper = script(tmp_path, 'export PYTHONPATH=/own; shift 3; exec "$@"')
    words = shlex.split(line.replace("WRAP", wrapper).replace("PYTEST", str(program)))
    command = through_wrappers(words, OURS, tmp_path / "our shims")
    done = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True, check=True)
    assert done.stdout == f"{path}|it's||x\n"


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("python -m pytest x", ""),
        ("timeout 9 python x.py", ""),
        ("uv run --python python3.11 x.py", ""),
        ("sudo docker run image python x.py", ""),
        ("sudo -u other python x.py", ""),
        ("ssh box sh -c 'python x.py'", ""),
        ("sh -c 'echo python x; pip install pytest; which python'", ""),
        ("WRAP python x.py", 'docker run image "$@"'),
        ("WRAP pytest x", 'case $1 in pytest) shift; run "$@";; esac'),
        ("WRAP python x.py", 'echo "$1" > "$2"'),
    ],
)
def test_a_command_that_needs_no_shim_or_could_break_is_left_alone(tmp_path, line, body):
    words = shlex.split(line.replace("WRAP", script(tmp_path, body)))
    assert through_wrappers(words, OURS, tmp_path / "shims") == words


def test_a_silence_that_a_time_limit_ends_is_a_hang_although_the_wrapper_exits_0(bench):
    bench.tool("devrun", DEVRUN)
    line = f"devrun 4 {shlex.join(bench.script(FREEZES))} | cat; echo finished > /dev/stdout"
    trial = bench.trial("--stall", "60", command=["sh", "-c", line])
    assert (trial["verdict"], trial["dirty"], trial["exit_code"]) == ("hang", True, 0)
    assert "time limit" in trial["reason"]
    (stack,) = trial["stalls"][0]["stacks"]
    assert (functions_of(stack)[0], stack["method"]) == ("frozen", "agent")
    (log,) = bench.folder.glob("sessions/*/trials/0001/stdout")
    assert log.read_text().count('"iter"') == 3


@pytest.mark.parametrize(("action", "remark"), [("stop", "was killed"), ("hung", "called it hung")])
def test_a_silent_trial_that_the_user_gives_up_on_is_a_hang(bench, action, remark):
    process, folder = bench.start("--stall", "60", "--teardown", "0.2", command=bench.script(FREEZES))
    session_when(folder, lambda now: now.trials and now.trials[0].silent_since and now.trials[0].dumps)
    submit(folder, Request(action))
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"]) == ("hang", True)
    assert remark in trial["reason"]
    assert functions_of(trial["stalls"][0]["stacks"][0])[0] == "frozen"


def test_a_colleagues_lock_stops_the_clocks_and_a_stop_leaves_time_to_close(bench):
    bench.tool("devrun", DEVRUN)
    command = bench.script("""
        try:
            for i in range(6000):
                print('{"ev": "iter", "i": %d, "ms": 1}' % i)
                time.sleep(0.01)
        finally:
            time.sleep(0.7)
            print("closed")
    """)
    with (bench.folder / "box.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        line = f"devrun 900 {shlex.join(command)} | tee log"
        process, folder = bench.start("--stall", "60", command=["sh", "-c", line])
        assert f"box.lock, held by pid {os.getpid()}" in waiting(folder, "device").waiting.text
    iterating(folder)
    submit(folder, Request("stop"))
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"], trial["stalls"]) == ("stopped", False, [])
    assert "closed" in (folder / "trials/0001/stdout").read_text()


@pytest.mark.parametrize("reset", ["./is_locked", "devrun 9 ./is_locked"])
def test_a_reset_waits_for_the_colleague_who_got_the_wrappers_lock(bench, reset):
    bench.tool("devrun", DEVRUN)
    (bench.folder / "is_locked").write_text("#!/bin/sh\n! flock -n box.lock true && touch was_reset\n")
    (bench.folder / "is_locked").chmod(0o755)
    command = ["devrun", "900", *bench.script("iterate(3)\ntime.sleep(600)")]
    process, folder = bench.start(
        "--stall", "0.3", "--grace", "0", "--hold", "--reset", reset, command=command
    )
    waiting(folder, "hold")
    with subprocess.Popen(["flock", "box.lock", "cat"], cwd=bench.folder, stdin=subprocess.PIPE) as colleague:
        until(lambda: f"-> FLOCK  ADVISORY  WRITE {colleague.pid} " in Path("/proc/locks").read_text())
        submit(folder, Request("release"))
        assert "The reset waits for" in waiting(folder, "device").waiting.text
        assert not (bench.folder / "was_reset").exists()
    assert bench.finish(process)["trials"][0]["verdict"] == "hang"
    assert (bench.folder / "was_reset").exists()


def test_a_wrapper_that_gives_up_on_a_lock_is_no_failure(bench):
    with (bench.folder / "box.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        trial = bench.trial("--startup", "0.3", command=["flock", "-w", "1.5", "box.lock", "true"])
    assert (trial["verdict"], trial["dirty"], trial["stalls"]) == ("setup", False, [])


def test_a_lock_that_the_trial_holds_itself_is_a_hang(bench):
    command = ["flock", "box.lock", "flock", "box.lock", "true"]
    assert bench.trial("--startup", "0.5", command=command)["verdict"] == "hang"


@pytest.mark.parametrize("body", [DEVRUN, 'name=box; exec flock "$name.lock" true'])
def test_a_lock_file_that_the_wrapper_takes_too_is_refused(bench, body):
    bench.tool("devrun", body)
    summary = bench.run("--lock-file", "box.lock", command=["devrun", "9", "true"])
    assert summary["status"] == 125
    assert "Leave out --lock-file" in json.dumps(summary)


def test_a_python_without_the_agent_is_told_of_while_it_runs(bench):
    _, folder = bench.start("--stall", "60", command=[sys.executable, "-I", FAULTY, "hang_in_loop"])
    session_when(folder, lambda now: any("did not reach" in note.text for note in now.notices))
    submit(folder, Request("hung"))
