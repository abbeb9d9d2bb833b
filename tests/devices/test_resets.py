"""No reset harms another trial."""

import fcntl
import subprocess
import sys

import pytest
from fake_cards import BUSES, hold_card, nvidia_host, resets, tenstorrent_host
from workbench import session_when, verdicts

from triage.devices.allotment import allot
from triage.devices.resets import is_reset_shared
from triage.model.plan import Arm, Plan
from triage.model.requests import Request
from triage.recorder.client import submit

CRASH = ["sh", "-c", "kill -9 $$"]
OWN = "tt-smi -r $TRIAGE_DEVICE"


def waits_for(folder, words, count=1):
    return session_when(folder, lambda now: sum(words in wait.text for wait in now.waits.values()) == count)


def is_shared(bench, monkeypatch, reset, **variables):
    for name, value in {**bench.env, **variables}.items():
        monkeypatch.setenv(name, value)
    plan = Plan("x", (), (Arm("default"),), devices="all", reset=reset, no_telemetry=True)
    return is_reset_shared(plan, allot(plan)[-1], plan.arms[0])


def test_only_a_reset_that_names_its_card_and_no_other_runs_beside_trials(bench, monkeypatch):
    tenstorrent_host(bench)
    own = [OWN, 'sudo tt-smi --no_reinit -r "${TRIAGE_DEVICE}" 2>&1', "./reset.sh {device}"]
    wide = ["./reset.sh", "tt-smi --no_reinit -r 3", "tt-smi -r $CARD", "tt-smi -r 0,$TRIAGE_DEVICE"]
    wide += [f"{OWN} || tt-smi -glx_reset_auto", f"{OWN} || tt-smi -r", "tt-smi -r $TRIAGE_DEVICES"]
    assert [reset for reset in own + wide if is_shared(bench, monkeypatch, reset)] == wide


def test_the_reset_of_a_mig_instance_reaches_the_whole_card(bench, monkeypatch):
    nvidia_host(bench, names=("H200",))
    reset = "nvidia-smi --gpu-reset -i $TRIAGE_DEVICE"
    assert not is_shared(bench, monkeypatch, reset)
    assert is_shared(bench, monkeypatch, reset, CUDA_VISIBLE_DEVICES="MIG-1")


@pytest.mark.parametrize(
    ("kind", "reset", "hit"),
    [("n150", "reset-card", BUSES[:2]), ("n300", OWN, BUSES)],
    ids=["script", "cabled"],
)
def test_a_shared_reset_waits_for_the_running_trial_and_runs_once(bench, kind, reset, hit):
    tenstorrent_host(bench, kind=kind)
    bench.tool("reset-card", OWN)
    wait = "until [ -e {} ]; do sleep .02; done".format
    crash = f"[ {{device}} = 2 ] || {{ {wait('began')}; kill -9 $$; }}"
    body = f"[ -e resets ] && exit; {crash}; touch began; {wait('go')}"
    options = ("--devices", "0,1,2", "--trials", "6", "--reset", reset)
    viewer, folder = bench.start(*options, command=["sh", "-c", body])
    waits_for(folder, "waits for the running trials", 2)
    assert resets(bench) == []
    (bench.folder / "go").touch()
    summary = bench.finish(viewer)
    assert sorted(verdicts(summary)) == ["crash"] * 2 + ["pass"] * 4
    assert [sorted(line.split()) for line in resets(bench)] == [list(hit)]
    assert not any(trial["after_dirty"] for trial in summary["trials"])


def test_a_shared_reset_waits_for_another_sessions_lock_until_it_is_stopped(bench):
    tenstorrent_host(bench)
    with (bench.folder / "triage-device-0000-41-00.0.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        viewer, folder = bench.start("--device", "0", "--reset", "tt-smi -r", command=CRASH)
        waits_for(folder, "locked by")
        submit(folder, Request("stop"))
        assert (bench.finish(viewer)["ending"]["why"], resets(bench)) == ("needs-reset", [])


def test_two_sessions_that_both_need_a_shared_reset_take_turns(bench):
    tenstorrent_host(bench)
    patient = ["sh", "-c", "until [ -e go ]; do sleep .02; done; kill -9 $$"]
    first, folder = bench.start("--device", "0", "--reset", "tt-smi -r", command=patient)
    session_when(folder, lambda now: now.trials)
    second, folder = bench.start("--device", "1", "--reset", "tt-smi -r", command=CRASH)
    waits_for(folder, "locked by session")
    assert resets(bench) == []
    (bench.folder / "go").touch()
    assert [bench.finish(viewer)["ending"]["why"] for viewer in (first, second)] == ["finished"] * 2
    assert len(resets(bench)) == 2


def test_a_process_on_another_card_stops_a_shared_reset(bench):
    tenstorrent_host(bench)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as colleague:
        hold_card(bench, 3, colleague.pid)
        summary = bench.run("--device", "0", "--teardown", "0.1", "--reset", "tt-smi -r", command=CRASH)
    assert (f"pid {colleague.pid} (cat)" in summary["ending"]["text"], resets(bench)) == (True, [])


def test_a_card_that_a_literal_reset_misses_is_not_called_clean(bench):
    tenstorrent_host(bench)
    command = ["sh", "-c", "[ {device} = 0 ] || kill -9 $$"]
    summary = bench.run("--devices", "0,2", "--trials", "4", "--reset", "tt-smi -r 0", command=command)
    assert "The reset hook resets" in summary["stderr"].partition("[1/4]")[0]
    assert "does not reset card 2" in summary["devices"][1]["retired"]
    assert sorted(verdicts(summary)) == ["crash", "pass", "pass", "pass"]


@pytest.mark.parametrize(("kind", "hook"), [("n150", "tt-smi -r 0"), ("galaxy-wormhole", OWN)])
def test_a_reset_before_each_trial_is_refused_where_it_would_hit_another_worker(bench, kind, hook):
    tenstorrent_host(bench, kind=kind)
    summary = bench.run("--devices", "all", "--trials", "4", "--before", hook, command=CRASH)
    assert (summary["trials"], resets(bench), summary["status"]) == ([], [], 125)


def test_an_unset_variable_is_warned_of_and_fails_the_hook(bench):
    tenstorrent_host(bench)
    summary = bench.run("--reset", "tt-smi -r $NO_SUCH_CARD", command=CRASH)
    assert "uses $NO_SUCH_CARD, which is not set" in summary["stderr"]
    assert ("NO_SUCH_CARD" in summary["ending"]["text"], resets(bench)) == (True, [])


def test_half_a_p300_gets_a_descriptor_and_a_hook_sees_only_its_own_card(bench):
    tenstorrent_host(bench, kind="p300c")
    descriptor = bench.folder / "tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"
    descriptor.parent.mkdir(parents=True)
    descriptor.touch()
    options = ("--devices", "1", "--python", sys.executable, "--before", "echo $TT_VISIBLE_DEVICES > seen")
    assert bench.trial(*options, command=["true"])["env"]["TT_MESH_GRAPH_DESC_PATH"] == str(descriptor)
    assert (bench.folder / "seen").read_text().strip() == BUSES[1]


def test_without_that_descriptor_a_worker_has_a_whole_p300(bench):
    tenstorrent_host(bench, kind="p300c")
    for node in range(4):
        (bench.folder / f"root/sys/class/tenstorrent/tenstorrent!{node}/tt_serial").write_text(
            f"board{node // 2}"
        )
    summary = bench.run("--devices", "all", "--trials", "2", "--python", sys.executable, command=["true"])
    seen = sorted(trial["env"]["TT_VISIBLE_DEVICES"] for trial in summary["trials"])
    assert seen == [",".join(BUSES[:2]), ",".join(BUSES[2:])]


def test_a_bad_card_is_dropped_once_that_is_known_and_the_commands_pin_it(bench):
    tenstorrent_host(bench)
    command = ["sh", "-c", "[ {device} != 2 ] || { sleep .2; kill -9 $$; }", "{x}"]
    summary = bench.run(
        "--devices", "all", "--vary", "x=a,b", "--trials", "24", "--reset", OWN, command=command
    )
    valid = [card["valid"] for card in summary["devices"]]
    assert (sum(valid), 4 <= valid[2] < 12) == (48, True)
    assert "Suspect that card" in summary["conclusion"]["text"]
    report = bench.triage("report", summary["bundle"]).stdout
    assert "--devices 2 " in report
    assert "trials per arm would tell" not in report
    assert [bus for bus in BUSES if f"TT_VISIBLE_DEVICES={bus}" in report] == [BUSES[2]]
