"""No trial starts on a device that an earlier one may have spoiled."""

import fcntl
import os
import subprocess
import sys

import pytest
from fake_cards import tenstorrent_card
from report.commands import assert_refused
from workbench import FAULTY, is_gone, iterating, session_when, verdicts, waiting

from triage.model.requests import Request
from triage.planning.build import make_plan
from triage.planning.settings import check_settings
from triage.recorder.client import start_session, submit

HANG = [sys.executable, FAULTY, "hang_in_loop"]
CRASH_THEN_PASS = [sys.executable, FAULTY, "killed,healthy", "{trial}"]


def test_the_reset_runs_after_every_dirty_ending_and_no_other(bench):
    command = [sys.executable, FAULTY, "hang_in_loop,exception,healthy,segfault", "{trial}"]
    bench.run("--trials", "4", "--reset", "echo {trial} >> resets", command=command)
    assert (bench.folder / "resets").read_text().split() == ["0", "3"]


@pytest.mark.parametrize(
    ("reset", "said"),
    [("echo no luck; exit 3", "failed with exit 3"), ("echo no luck; sleep 600", "timed out")],
)
def test_a_reset_that_fails_or_blocks_halts_the_plan(bench, reset, said):
    summary = bench.run("--trials", "2", "--reset", reset, "--hook-timeout", "1", command=CRASH_THEN_PASS)
    assert (verdicts(summary), summary["ending"]["why"]) == (["crash"], "halted")
    assert f"the reset hook {said}" in summary["ending"]["text"]
    assert (bench.folder / summary["session"] / "trials/0001/reset.log").read_text() == "no luck\n"


@pytest.mark.parametrize("damage", ["rm -r '{card}'", "echo 7 > '{card}/tt_heartbeat'"])
def test_a_reset_after_which_the_card_is_gone_or_dead_is_blamed(bench, damage):
    reset = damage.format(card=tenstorrent_card(bench))
    summary = bench.run("--trials", "2", "--reset", reset, "--hook-timeout", "1", command=CRASH_THEN_PASS)
    assert verdicts(summary) == ["crash"]
    assert summary["ending"]["text"].startswith("The reset exited 0, but the card did not come back")


def test_a_reset_after_which_the_runtime_finds_no_card_is_blamed(bench):
    command = [sys.executable, FAULTY, "killed,no_card,healthy", "{trial}"]
    summary = bench.run("--trials", "3", "--reset", "true", command=command)
    assert verdicts(summary) == ["crash", "setup"]
    assert "The reset exited 0" in summary["ending"]["text"]


def test_with_a_card_and_no_reset_a_headless_run_ends_until_it_is_resumed(bench):
    tenstorrent_card(bench)
    summary = bench.run("--trials", "2", command=CRASH_THEN_PASS)
    assert (verdicts(summary), summary["ending"]["why"]) == (["crash"], "needs-reset")
    assert "tt-smi -r 0" in summary["ending"]["text"]
    resumed = bench.json("resume", summary["session"])
    assert (verdicts(resumed), resumed["trials"][1]["after_dirty"]) == (["crash", "pass"], False)


def test_with_a_card_and_no_reset_an_attended_run_waits_for_the_user(bench, monkeypatch):
    tenstorrent_card(bench)
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    plan = make_plan(check_settings({"command": CRASH_THEN_PASS, "trials": 2}, "the test"))
    folder = start_session(plan, bench.folder / "sessions", attended=True)
    assert len(waiting(folder, "reset").trials) == 1
    assert bench.triage("release").returncode == 0
    assert session_when(folder, lambda now: now.ending).trials[1].verdict == "pass"


def test_no_reset_goes_on_and_marks_what_follows(bench):
    tenstorrent_card(bench)
    summary = bench.run("--trials", "2", "--no-reset", command=CRASH_THEN_PASS)
    assert [trial["after_dirty"] for trial in summary["trials"]] == [False, True]
    assert "may be tainted" in summary["conclusion"]["text"]


def test_a_held_hang_stays_alive_until_it_is_released(bench):
    process, folder = bench.start("--hold", "--reset", "touch was-reset", command=HANG)
    held = waiting(folder, "hold").running
    submit(folder, Request("dump"))
    session_when(folder, lambda now: len(now.trials[0].evidence) == 2)
    assert not is_gone(held.child.pid)
    assert not (bench.folder / "was-reset").exists()
    assert bench.triage("release").returncode == 0
    assert verdicts(bench.finish(process)) == ["hang"]
    assert (bench.folder / "was-reset").exists()
    assert_refused(bench.triage("release", folder), "holds no hang")


def test_a_grandchild_that_detached_and_ignores_sigterm_is_gone(bench):
    trial = bench.trial(command=[sys.executable, FAULTY, "hang_with_a_stubborn_grandchild"])
    assert trial["verdict"] == "hang"
    assert is_gone(trial["open"]["grandchild"])


def test_what_a_passing_trial_leaves_running_is_ended_and_named(bench):
    trial = bench.trial(command=bench.script("send('open', left=subprocess.Popen(['sleep', '600']).pid)"))
    assert trial["verdict"] == "pass"
    assert is_gone(trial["open"]["left"])
    assert any(f"pid {trial['open']['left']} (sleep)" in note for note in trial["notes"])


def test_a_server_that_a_hook_started_is_left_alone(bench):
    bench.run("--before", "setsid sleep 600 & echo $! > server", command=HANG)
    server = int((bench.folder / "server").read_text())
    assert not is_gone(server)
    os.kill(server, 9)


def test_a_process_that_survives_the_kill_is_named_and_halts_the_plan(bench):
    # Uninterruptible sleep cannot be had on demand, so the recorder's signals are made to do nothing.
    (bench.folder / "site").mkdir()
    deaf = "import psutil\npsutil.Process.send_signal = lambda *_: None\n"
    (bench.folder / "site/sitecustomize.py").write_text(deaf)
    options = ("--trials", "2", "--reset", "touch was-reset")
    summary = bench.run(*options, command=HANG, PYTHONPATH=str(bench.folder / "site"))
    (trial,) = summary["trials"]
    assert trial["verdict"] == "hang"
    assert f"pid {trial['pid']} (" in summary["ending"]["text"]
    assert "survived SIGKILL" in summary["ending"]["text"]
    assert not (bench.folder / "was-reset").exists()


def test_a_workload_that_outlives_its_client_blocks_the_reset_and_is_not_killed(bench):
    tenstorrent_card(bench)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as workload:
        body = (
            f"open('root/proc/driver/tenstorrent/0/pids', 'w').write('{workload.pid}')\niterate(2)\nblock()"
        )
        options = ("--trials", "2", "--teardown", "1", "--reset", "touch was-reset")
        summary = bench.run(*options, command=bench.script(body))
        assert workload.poll() is None
    assert verdicts(summary) == ["hang"]
    assert f"still held by pid {workload.pid} (cat)" in summary["ending"]["text"]
    assert not (bench.folder / "was-reset").exists()


def test_two_sessions_take_turns_on_one_device_and_share_two(bench):
    patient = bench.script("iterate(1)\nawait_file('go')")
    first, first_folder = bench.start("--device", "0", "--stall", "60", command=patient)
    iterating(first_folder)
    second, second_folder = bench.start("--device", "0", command=["true"])
    assert first_folder.name in waiting(second_folder, "device").waiting.text
    assert verdicts(bench.run("--device", "1", command=["true"])) == ["pass"]
    assert verdicts(bench.run("--device", "0", "--no-lock", command=["true"])) == ["pass"]
    (bench.folder / "go").touch()
    assert bench.finish(first)["trials"][0]["ended"] <= bench.finish(second)["trials"][0]["started"]


def test_another_tools_lock_file_is_waited_for(bench):
    with (bench.folder / "tt-device.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process, folder = bench.start("--lock-file", "tt-device.lock", command=["true"])
        assert not waiting(folder, "device").trials
    assert verdicts(bench.finish(process)) == ["pass"]


def test_cold_and_warm_caches_can_be_arms(bench):
    command = bench.script("iterate(2)\nif os.path.exists('cache'):\n    block()")
    before = "if [ {cache} = warm ]; then touch cache; else rm -f cache; fi"
    assert verdicts(bench.run("--vary", "cache=cold,warm", "--before", before, command=command)) == [
        "pass",
        "hang",
    ]


def test_a_before_hook_that_fails_is_setup(bench):
    trial = bench.trial("--before", "echo no build; exit 2", command=["touch", "ran"])
    assert (trial["verdict"], (bench.folder / "ran").exists()) == ("setup", False)
    assert "no build" in trial["reason"]


def test_only_files_that_the_trial_wrote_are_collected(bench):
    (bench.folder / "old.log").write_text("older")
    summary = bench.run(
        "--collect", "**/*.log", command=["sh", "-c", "mkdir deep; echo fresh > deep/new.log"]
    )
    collected = bench.folder / summary["session"] / "trials/0001/collected"
    assert [str(path.relative_to(collected)) for path in collected.rglob("*.log")] == ["deep/new.log"]
