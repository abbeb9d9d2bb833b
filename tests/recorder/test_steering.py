"""The order of trials, and the user's changes to it."""

import signal
import sys

from workbench import FAULTY, iterating, session_when, until, verdicts, waiting

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.session.liveness import recorder_alive

# Two that overlap would both hold `device`.
EXCLUSIVE = """
    os.mkdir("device")
    try:
        iterate(3)
        await_file(f"go-{sys.argv[1]}")
    finally:
        time.sleep(0.2)
        os.rmdir("device")
"""


def arms_of(summary):
    return "".join(trial["arm"][-1] for trial in summary["trials"])


def test_rounds_are_balanced_and_placeholders_filled(bench):
    command = ["sh", "-c", 'echo "$0" >> order', "{x}{trial}{other}"]
    assert arms_of(bench.run("--vary", "x=a,b,c", "--trials", "3", command=command)) == "abccbaabc"
    assert (bench.folder / "order").read_text().split()[2:4] == ["c0{other}", "c1{other}"]


def test_a_toggle_lets_the_old_arm_close_before_the_other_starts(bench):
    process, folder = bench.start(
        "--vary", "x=a,b", "--stall", "60", command=[*bench.script(EXCLUSIVE), "{x}"]
    )
    iterating(folder)
    (bench.folder / "go-b").touch()
    submit(folder, Request("toggle"))
    summary = bench.finish(process)
    assert (arms_of(summary), verdicts(summary)) == ("ab", ["stopped", "pass"])
    assert summary["arms"][0]["stopped_iterations"] == 3


def test_a_stop_during_a_stall_is_a_hang(bench):
    process, folder = bench.start("--grace", "600", command=bench.script("iterate(2)\nawait_file('never')"))
    session_when(folder, lambda now: now.running and now.running.evidence)
    process.send_signal(signal.SIGINT)
    (trial,) = bench.finish(process)["trials"]
    assert trial["verdict"] == "hang"
    assert "ended by the user" in trial["reason"]


def test_a_second_stop_kills_a_child_that_ignores_the_first(bench):
    process, folder = bench.start(
        "--stall", "600", "--grace", "0", command=[sys.executable, FAULTY, "hang_in_loop"]
    )
    session_when(folder, lambda now: now.running and now.running.heartbeats.iterations == 150)
    submit(folder, Request("stop"))
    waiting(folder, "stopping")
    submit(folder, Request("stop"))
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"], trial["signal"]) == ("stopped", True, "SIGTERM")
    assert trial["dumps"][0]["stacks"]


def test_a_script_that_a_shell_started_in_the_background_gets_sigterm_at_once(bench):
    command = ["sh", "-c", '"$@" & wait', "sh", *bench.script("iterate(1)\nawait_file('never')")]
    process, folder = bench.start("--stall", "600", "--teardown", "600", command=command)
    iterating(folder)
    submit(folder, Request("stop"))
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"]) == ("stopped", True)


def test_a_worker_that_ignores_sigint_is_left_to_its_parent(bench):
    body = """
        worker = subprocess.Popen(["wc"], stdin=-1, preexec_fn=lambda: signal.signal(2, signal.SIG_IGN))
        try:
            iterate(1)
            await_file("never")
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            time.sleep(0.2)
            worker.communicate()
    """
    process, folder = bench.start("--stall", "600", command=bench.script(body))
    iterating(folder)
    submit(folder, Request("stop"))
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["dirty"]) == ("stopped", False)


def test_changes_of_course_are_followed_and_journaled(bench):
    command = [*bench.script("iterate(1)\nawait_file('go')"), "{x}"]
    process, folder = bench.start("--vary", "x=a", "--trials", "9", "--stall", "60", command=command)
    iterating(folder)
    for request in (Request("add-value", text="x=b"), Request("set-trials", number=2), Request("pause")):
        submit(folder, request)
    (bench.folder / "go").touch()
    assert len(waiting(folder, "pause").trials) == 1
    submit(folder, Request("resume"))
    summary = bench.finish(process)
    assert arms_of(summary) == "abba"
    assert [change["text"] for change in summary["changes"]][:2] == [
        "added x=b",
        "set the trials per arm to 2",
    ]
    assert summary["conclusion"]["test"] == "sequential"


def test_a_note_sets_nothing_running_and_added_trials_reach_the_bundle(bench):
    summary = bench.run("--until-fail", "--trials", "3", command=[sys.executable, FAULTY, "exception"])
    folder = bench.folder / summary["session"]
    submit(folder, Request("note", trial=1, text="the fan was off"))
    until(lambda: not recorder_alive(folder))
    (noted,) = bench.json("report", summary["bundle"])["trials"]
    assert "Note: the fan was off" in noted["notes"]
    bench.json("resume", folder)
    assert verdicts(bench.json("report", summary["bundle"])) == ["error", "error"]


def test_resume_adds_trials_and_says_that_the_script_changed(bench):
    summary = bench.run(command=bench.script("healthy()"))
    bench.script("healthy()  # edited")
    resumed = bench.json("resume", summary["session"], "--trials", "2")
    assert verdicts(resumed) == ["pass"] * 3
    assert any("repro.py changed before trial 2" in note for note in resumed["notes"])
    first, second = (bench.folder / summary["session"] / each["stored"] for each in resumed["inputs"])
    assert ("edited" in first.read_text(), "edited" in second.read_text()) == (False, True)
