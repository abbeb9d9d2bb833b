"""The evidence outlives the viewer, the recorder and the disk."""

import os
import signal
import subprocess
import sys

import pytest
from report.commands import TRIAGE
from workbench import FAULTY, is_gone, iterating, recorder_of, session_when, until, verdicts, waiting

from triage.session.liveness import recorder_alive

SECOND_WAITS = "iterate(3)\nif sys.argv[1] == '1':\n    await_file('go')\nsend('done')"


@pytest.mark.parametrize("fate", [signal.SIGHUP, signal.SIGKILL, signal.SIGSTOP])
def test_trials_and_stall_detection_go_on_without_the_viewer(bench, fate):
    command = bench.script("await_file('go')\niterate(3)\nblock()")
    viewer, folder = bench.start(command=command, is_warm=False)
    viewer.send_signal(fate)
    (bench.folder / "go").touch()
    until(lambda: not recorder_alive(folder))
    assert verdicts(bench.json("report", f"{folder}.zip")) == ["hang"]


def test_a_killed_recorder_leaves_a_session_that_names_its_child_and_resumes(bench):
    viewer, folder = bench.start(
        "--trials", "3", "--stall", "60", command=[*bench.script(SECOND_WAITS), "{trial}"]
    )
    orphan = iterating(folder, 2).running.child.pid
    recorder_of(folder).kill()
    summary = bench.finish(viewer)
    assert (summary["state"], verdicts(summary)) == ("interrupted", ["pass", "interrupted"])
    assert summary["trials"][1]["iterations"] == 3
    assert any(f"still running, unwatched, as pid {orphan}" in note for note in summary["notes"])
    assert "interrupted" in bench.triage("list").stdout
    resumed = bench.json("resume", folder)
    assert verdicts(resumed) == ["pass", "interrupted", "pass", "pass"]
    assert is_gone(orphan)


def test_stop_ends_what_a_killed_recorder_left_running(bench):
    _, folder = bench.start(
        "--trials", "3", "--stall", "60", command=[*bench.script(SECOND_WAITS), "{trial}"]
    )
    orphan = iterating(folder, 2).running.child.pid
    recorder_of(folder).kill()
    until(lambda: not recorder_alive(folder))
    assert bench.triage("stop", folder).returncode == 0
    assert is_gone(orphan)
    assert verdicts(bench.json("report", folder)) == ["pass", "interrupted"]


def test_a_power_cut_in_a_hook_leaves_half_a_record_and_loses_no_other(bench):
    reset = "[ -e hook ] || { echo $$ > hook; exec sleep 600; }"
    command = [sys.executable, FAULTY, "killed,healthy", "{trial}"]
    viewer, folder = bench.start("--trials", "2", "--reset", reset, command=command)
    waiting(folder, "hook")
    hook = int(until(lambda: (bench.folder / "hook").exists() and (bench.folder / "hook").read_text()))
    recorder_of(folder).kill()
    os.kill(hook, signal.SIGKILL)
    bench.finish(viewer)
    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('{"ev": "hook-ran", "t": 17')
    assert bench.triage("bundle", folder).returncode == 0
    bundled = bench.json("report", f"{folder}.zip")
    assert (bundled["state"], verdicts(bundled)) == ("interrupted", ["crash"])
    resumed = bench.json("resume", folder)
    assert verdicts(resumed) == ["crash", "pass"]
    assert [hook["exit_code"] for hook in resumed["trials"][0]["hooks"]] == [0]


def test_a_before_hook_that_outlived_its_recorder_is_ended_before_it_runs_again(bench):
    before = "[ -e hook ] || { echo $$ > hook; exec sleep 600; }"
    viewer, folder = bench.start("--before", before, command=["true"])
    hook = int(until(lambda: (bench.folder / "hook").exists() and (bench.folder / "hook").read_text()))
    recorder_of(folder).kill()
    bench.finish(viewer)
    assert verdicts(bench.json("resume", folder)) == ["interrupted", "pass"]
    assert is_gone(hook)


def test_a_child_can_be_interrupted_although_triage_was_started_ignoring_that(bench):
    body = "try:\n    iterate(1)\n    await_file('never')\nfinally:\n    send('closed')"
    deaf = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    viewer, folder = bench.start("--stall", "60", command=bench.script(body), launcher=deaf)
    iterating(folder)
    bench.triage("stop")
    (trial,) = bench.finish(viewer)["trials"]
    assert (trial["verdict"], trial["dirty"]) == ("stopped", False)


def test_a_recorder_that_is_told_to_terminate_stops_its_trial_first(bench):
    viewer, folder = bench.start("--stall", "60", command=bench.script("iterate(1)\nawait_file('never')"))
    child = iterating(folder).running.child.pid
    recorder_of(folder).terminate()
    assert verdicts(bench.finish(viewer)) == ["stopped"]
    assert is_gone(child)
    assert session_when(folder, lambda now: now.ending).ending.why == "stopped"


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [("os.kill(os.getpid(), signal.SIGKILL)", "crash"), ("block()", "interrupted"), ("", "interrupted")],
)
def test_a_full_disk_stops_the_plan_and_the_session_still_opens(bench, ending, verdict):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run(
        [*private, "mount", "-t", "tmpfs", "none", bench.folder], capture_output=True
    ).returncode:
        pytest.skip("no small file system can be mounted here")
    (bench.folder / "small").mkdir()
    body = f"iterate(2)\nsubprocess.run('cat /dev/zero > small/core', shell=True)\n{ending}"
    run = [*TRIAGE, "run", "--trials", "3", "--sessions", "small", "--", *bench.script(body)]
    inside = 'mount -t tmpfs -o size=8m none small && { "$@"; rm small/core; cp -r small copy; }'
    env = {**os.environ, **bench.env}
    subprocess.run([*private, "sh", "-c", inside, "sh", *run], cwd=bench.folder, env=env, capture_output=True)
    (journal,) = bench.folder.glob("copy/*/journal.jsonl")
    summary = bench.json("report", journal.parent)
    assert (verdicts(summary), summary["ending"]["why"]) == ([verdict], "halted")
    assert summary["ending"]["text"].startswith("The disk is full")


def test_a_command_that_the_locale_cannot_encode_is_a_failed_setup(bench):
    (bench.folder / "plan.toml").write_bytes('command = "echo café"\n'.encode())
    summary = bench.json("run", "plan.toml", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    (trial,) = summary["trials"]
    assert (trial["verdict"], "LC_ALL=C.UTF-8" in trial["reason"]) == ("setup", True)
