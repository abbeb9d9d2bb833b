"""Several workers at once: their shares, their own cards, their deaths and the user's steering."""

import fcntl
import signal
import sys
from collections import Counter

import psutil
import pytest
from fake_cards import BUSES, nvidia_host, resets, tenstorrent_host
from report.commands import assert_refused
from workbench import is_gone, recorder_of, session_when, until, verdicts, waiting

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.session.liveness import recorder_alive

RESET = ("--reset", "tt-smi -r $TRIAGE_DEVICE")
PATIENT = "iterate(2)\nawait_file('go')"


def shares(summary):
    return Counter((trial["device"], trial["arm"]) for trial in summary["trials"])


def running(folder, count):
    def is_so(session):
        return sum(trial.heartbeats.iterations > 0 for trial in session.running_trials) == count

    return session_when(folder, is_so).running_trials


def test_each_card_gets_its_share_of_each_arm_and_a_bad_one_is_named_and_alone_reset(bench):
    tenstorrent_host(bench)
    command = [
        "sh",
        "-c",
        "echo $TT_VISIBLE_DEVICES > {trial_dir}/seen; [ {device} != 2 ] || kill -9 $$",
        "{x}",
    ]
    summary = bench.run("--devices", "all", "--vary", "x=a,b", "--trials", "8", *RESET, command=command)
    assert shares(summary) == {(card, arm): 2 for card in "0123" for arm in ("x=a", "x=b")}
    for trial in summary["trials"]:
        seen = bench.folder / summary["session"] / f"trials/{trial['number']:04}/seen"
        assert seen.read_text().strip() == BUSES[int(trial["device"])]
    assert resets(bench) == [BUSES[2]] * 4
    found = [(card["id"], card["bus"], card["failed"], card["odd"]) for card in summary["devices"]]
    assert found == [(str(n), bus, 4 if n == 2 else 0, n == 2) for n, bus in enumerate(BUSES)]
    assert summary["conclusion"]["kind"] == "inconclusive"
    assert "card 2 fails more than the rest" in summary["conclusion"]["text"]
    assert bench.json("report", summary["bundle"])["devices"][2]["odd"]
    (row,) = (
        line for line in bench.triage("report", summary["bundle"]).stdout.split("\n") if "odd one" in line
    )
    assert BUSES[2] in row
    assert "4 of 4" in row


def test_an_nvidia_trial_sees_its_card_by_uuid(bench):
    nvidia_host(bench)
    summary = bench.run("--devices", "3,1", "--trials", "2", command=["true"])
    seen = {trial["device"]: trial["env"]["CUDA_VISIBLE_DEVICES"] for trial in summary["trials"]}
    assert seen == {"1": "GPU-111", "3": "GPU-333"}


@pytest.mark.parametrize(("flag", "status"), [((), 0), (("--same-digests",), 1)])
def test_a_card_that_alone_gives_other_bits_is_named(bench, flag, status):
    tenstorrent_host(bench)
    command = [
        *bench.script("for i in range(3):\n    send('iter', i=i, digest='ab'[sys.argv[1] == '1'] * 8)"),
        "{device}",
    ]
    summary = bench.run("--devices", "all", "--trials", "4", *flag, command=command)
    assert "card 1 alone gives other bits" in summary["conclusion"]["text"]
    assert [card["odd"] for card in summary["devices"]] == [False, True, False, False]
    assert (summary["status"], summary["conclusion"]["kind"] == "digests-vary") == (status, bool(status))


def test_a_card_that_does_not_come_back_is_retired_and_the_others_keep_their_identity(bench):
    tenstorrent_host(bench)
    reset = "tt-smi -r $TRIAGE_DEVICE; [ {device} != /dev/tenstorrent/1 ] || rm root/dev/tenstorrent/1"
    wait = "while [ -e root/dev/tenstorrent/1 ]; do sleep 0.02; done"
    command = ["sh", "-c", f"case {{device}} in 1) kill -9 $$;; 2) {wait}; kill -9 $$;; esac"]
    options = ("--devices", "all", "--trials", "10", "--reset", reset, "--hook-timeout", "2")
    summary = bench.run(*options, command=command)
    assert (summary["ending"]["why"], summary["arms"][0]["valid"]) == ("finished", 10)
    assert [card["valid"] for card in summary["devices"]] == [3, 1, 3, 3]
    assert [bool(card["retired"]) for card in summary["devices"]] == [False, True, False, False]
    assert "did not come back" in summary["devices"][1]["retired"]
    assert resets(bench) == [BUSES[1], *[BUSES[2]] * 3]


def test_when_every_card_needs_a_reset_the_plan_halts_until_it_is_resumed(bench):
    tenstorrent_host(bench)
    command = ["sh", "-c", "[ {trial} -gt 1 ] || kill -9 $$"]
    summary = bench.run("--devices", "0,3", "--trials", "4", command=command)
    assert (verdicts(summary), summary["ending"]["why"]) == (["crash"] * 2, "needs-reset")
    resumed = bench.json("resume", summary["session"])
    assert [(card["valid"], card["retired"]) for card in resumed["devices"]] == [(2, None)] * 2


def test_a_card_that_another_session_has_is_not_waited_for(bench):
    tenstorrent_host(bench)
    with (bench.folder / "triage-device-0000-41-00.0.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        summary = bench.run("--devices", "0,1", "--trials", "4", command=["true"])
    assert [card["valid"] for card in summary["devices"]] == [4, 0]
    assert "Waiting for card 1" in summary["stderr"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_dies_loses_only_its_running_trial(bench, fate):
    tenstorrent_host(bench)
    options = ("--devices", "0,1", "--trials", "4", "--stall", "60", *RESET)
    viewer, folder = bench.start(*options, command=bench.script(PATIENT))
    lost, _ = running(folder, 2)
    psutil.Process(lost.child.pid).parent().send_signal(fate)
    session_when(folder, lambda now: now.trial(3))
    assert is_gone(lost.child.pid)
    (bench.folder / "go").touch()
    summary = bench.finish(viewer)
    assert verdicts(summary) == ["interrupted", *["pass"] * 4]
    assert resets(bench) == [BUSES[int(lost.start.device)]]


def test_a_worker_that_dies_every_time_is_not_started_for_ever(bench):
    summary = bench.run(command=["sh", "-c", "kill -9 $PPID"])
    assert (verdicts(summary), summary["ending"]["why"]) == (["interrupted"] * 3, "halted")


def test_a_killed_recorder_takes_its_workers_along_and_resume_keeps_what_they_finished(bench):
    command = [*bench.script("iterate(2)\nawait_file('go' + sys.argv[1])"), "{trial}"]
    viewer, folder = bench.start("--jobs", "3", "--trials", "3", "--stall", "60", command=command)
    children = [psutil.Process(trial.child.pid) for trial in running(folder, 3)]
    workers = [child.parent().pid for child in children]
    recorder_of(folder).suspend()
    (bench.folder / "go0").touch()
    until(
        lambda: any(
            "TrialEnded" in file.read_text() for file in folder.glob("private/workers/*/reports.jsonl")
        )
    )
    recorder_of(folder).kill()
    assert sum("still running, unwatched" in note for note in bench.finish(viewer)["notes"]) == 2
    until(lambda: all(map(is_gone, workers)) and not recorder_alive(folder))
    for index in (3, 4):
        (bench.folder / f"go{index}").touch()
    assert verdicts(bench.json("resume", folder)) == ["pass", "interrupted", "interrupted", "pass", "pass"]
    assert all(is_gone(child.pid) for child in children)


def test_until_fail_stops_the_other_trials_and_blames_none_of_them(bench):
    body = "iterate(2)\nif sys.argv[1] == '2':\n    await_file('go')\n    sys.exit(3)\nawait_file('never')"
    options = ("--jobs", "3", "--trials", "9", "--until-fail", "--stall", "60")
    viewer, folder = bench.start(*options, command=[*bench.script(body), "{trial}"])
    running(folder, 3)
    (bench.folder / "go").touch()
    summary = bench.finish(viewer)
    assert verdicts(summary) == ["stopped", "stopped", "error"]
    assert "user" not in summary["trials"][0]["reason"]


def test_until_decided_decides_within_cards(bench):
    tenstorrent_host(bench)
    options = ("--devices", "all", "--vary", "x=true,false", "--trials", "80", "--until-decided")
    summary = bench.run(*options, command=["{x}"])
    assert (summary["conclusion"]["worse"], len(summary["trials"]) < 40) == ("x=false", True)


def test_one_held_hang_is_released_and_the_other_stays(bench):
    tenstorrent_host(bench)
    options = ("--devices", "1,2", "--trials", "2", "--hold", *RESET)
    viewer, folder = bench.start(*options, command=bench.script("iterate(2)\nblock()"))
    held = session_when(folder, lambda now: len(now.waits_for_user) == 2).running_trials
    assert_refused(bench.triage("release", "--device", "0"), "on card 0")
    assert bench.triage("release", "--device", "2").returncode == 0
    assert until(lambda: resets(bench)) == [BUSES[2]]
    assert [is_gone(trial.child.pid) for trial in held] == [trial.start.device == "2" for trial in held]
    assert bench.triage("release").returncode == 0
    summary = bench.finish(viewer)
    assert verdicts(summary) == ["hang", "hang"]
    assert [trial["stalls"][0]["stacks"][0]["pid"] for trial in summary["trials"]] == [
        t.child.pid for t in held
    ]


def test_dump_toggle_pause_and_stop_reach_the_right_trials(bench):
    options = ("--jobs", "2", "--vary", "x=a,b", "--trials", "9", "--stall", "60")
    viewer, folder = bench.start(
        *options, command=[*bench.script("iterate(2)\nawait_file('go' + sys.argv[1])"), "{trial}", "{x}"]
    )
    _, second = running(folder, 2)
    submit(folder, Request("dump", worker=second.start.worker))
    assert not session_when(folder, lambda now: now.trial(2).dumps).trial(1).dumps
    submit(folder, Request("toggle", arm="x=b"))
    session_when(folder, lambda now: [trial.number for trial in now.running_trials] == [3, 4])
    submit(folder, Request("pause"))
    session_when(folder, lambda now: now.schedule.paused)
    for index in (1, 2):
        (bench.folder / f"go{index}").touch()
    assert len(waiting(folder, "pause").trials) == 4
    submit(folder, Request("resume"))
    running(folder, 2)
    submit(folder, Request("stop"))
    summary = bench.finish(viewer)
    assert verdicts(summary) == ["stopped"] * 2 + ["pass"] * 2 + ["stopped"] * 2
    assert {trial["arm"] for trial in summary["trials"][2:]} == {"x=b"}


def test_a_session_of_many_cards_reruns_on_one(bench):
    tenstorrent_host(bench)
    first = bench.run("--devices", "all", "--trials", "4", command=[*bench.script("healthy()"), "{device}"])
    again = bench.json("rerun", first["bundle"], "--yes", "--device", "3", "--python", sys.executable)
    assert [(trial["device"], trial["command"][-1]) for trial in again["trials"]] == [("3", "3")] * 4


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--devices", "all", "--jobs", "2"), "Give only one"),
        (("--devices", "all", "--vary-env", "TT_VISIBLE_DEVICES=0,1"), "no arm may set TT_VISIBLE_DEVICES"),
        (("--devices", ","), "names no card"),
        (("--sbatch", "--gres=gpu:1"), "without --slurm"),
        (("--slurm", "2", "--sbatch", "--array=1-9"), "Take --array=1-9 out"),
    ],
)
def test_options_that_contradict_each_other_are_refused(bench, options, said):
    assert_refused(bench.triage("run", *options, "--", "true"), said)


def test_devices_on_a_machine_with_no_card_points_to_jobs(bench):
    summary = bench.run("--devices", "all", command=["true"])
    assert (summary["status"], "--jobs N" in summary["ending"]["text"]) == (125, True)
