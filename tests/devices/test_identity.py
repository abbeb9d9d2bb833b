"""The card that is locked, watched and reset is the one that the trial had."""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest
from fake_cards import BUSES, hold_card, nvidia_host, resets, tenstorrent_host
from workbench import Workbench, verdicts

from triage.devices.allotment import allot
from triage.model.plan import Arm, Plan
from triage.recorder.device.monitor import Cards, UnsureCard
from triage.text.errors import UserError

CRASH = ["sh", "-c", "kill -9 $$"]
CRASH_ONCE = ["sh", "-c", "[ {trial} != 0 ] || kill -9 $$"]
RESET = ("--reset", "tt-smi -r $TRIAGE_DEVICE")
NOTE_DEVICE = ("--reset", "echo $TRIAGE_DEVICE >> resets")


def locked(bench):
    return sorted(path.stem.split("-")[3] for path in bench.folder.glob("triage-device-*.lock"))


def notes(summary):
    return " ".join(summary["notes"])


@pytest.mark.parametrize("device", [(), ("--device", "2"), ("--device", "0")])
def test_the_only_visible_card_is_locked_watched_and_known_to_be_dirty(bench, device):
    tenstorrent_host(bench)
    summary = bench.run(*device, "--trials", "2", command=CRASH, TT_VISIBLE_DEVICES="2")
    assert (verdicts(summary), summary["ending"]["why"], locked(bench)) == (["crash"], "needs-reset", ["81"])
    assert "tt-smi -r /dev/tenstorrent/2" in summary["ending"]["text"]
    assert {poll["device"] for poll in summary["trials"][0]["telemetry"]} == {BUSES[2]}
    assert [(card["id"], card["bus"], card["failed"]) for card in summary["devices"]] == [("2", BUSES[2], 1)]
    assert ("--device 0 is taken to mean" in notes(summary)) == ("0" in device)


@pytest.mark.parametrize("version", ["6.8.0", "3.0.1"])
def test_the_reset_hits_the_locked_card_and_the_hook_keeps_its_environment(bench, version):
    tenstorrent_host(bench, version=version)
    hook = "echo $TT_VISIBLE_DEVICES > seen; tt-smi -r $TRIAGE_DEVICE"
    bench.run("--device", "1", "--reset", hook, command=CRASH, TT_VISIBLE_DEVICES="1,2")
    assert (locked(bench), resets(bench)) == (["41"], [BUSES[1]])
    assert (bench.folder / "seen").read_text() == "1,2\n"


def test_a_plain_id_stays_plain(bench):
    tenstorrent_host(bench)
    bench.run("--device", "2", *NOTE_DEVICE, command=CRASH)
    assert resets(bench) == ["2"]


def test_with_cards_as_arms_only_the_failed_trials_card_is_reset(bench):
    nvidia_host(bench)
    command = ["sh", "-c", "[ $CUDA_VISIBLE_DEVICES != 2 ] || kill -9 $$"]
    summary = bench.run("--vary-env", "CUDA_VISIBLE_DEVICES=0,1,2,3", *NOTE_DEVICE, command=command)
    assert resets(bench) == ["2"]
    assert [trial["device"] for trial in summary["trials"]] == ["0", "1", "2", "3"]
    assert [card["failed"] for card in summary["devices"]] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("hook", "warns"),
    [("tt-smi -r 0", True), ("tt-smi -r", True), ("tt-smi -r 9", True), ("tt-smi -r 2 2>&1", False)],
)
def test_a_reset_of_another_card_is_warned_of_before_the_first_trial(bench, hook, warns):
    tenstorrent_host(bench)
    said = bench.run("--device", "2", "--reset", hook, command=["true"])["stderr"]
    assert ("The reset hook resets" in said.partition("[1/1]")[0]) == warns


def test_a_variable_that_matches_no_card_gets_a_note_and_no_reset(bench):
    tenstorrent_host(bench)
    summary = bench.run(*RESET, "--trials", "2", command=CRASH, TT_VISIBLE_DEVICES="7")
    assert "TT_VISIBLE_DEVICES=7 matches no card" in summary["stderr"].partition("[1/2]")[0]
    assert (verdicts(summary), summary["ending"]["why"], resets(bench)) == (["crash"], "needs-reset", [])


def test_no_hook_hands_tt_smi_an_empty_id(bench):
    tenstorrent_host(bench)
    trial = bench.trial("--vendor", "none", "--before", "tt-smi -r $TRIAGE_DEVICE", command=["true"])
    assert (trial["verdict"], resets(bench)) == ("setup", [])


def test_a_card_that_has_dropped_out_is_not_reset_by_its_old_number(bench):
    tenstorrent_host(bench)
    command = ["sh", "-c", "rm root/dev/tenstorrent/1; kill -9 $$"]
    summary = bench.run("--device", "1", *RESET, command=command)
    assert (summary["ending"]["why"], resets(bench)) == ("needs-reset", [])


def test_unlike_nvidia_cards_are_reset_only_when_their_order_is_known(bench):
    nvidia_host(bench, names=("T4", "H200"))
    unsure = bench.run(*NOTE_DEVICE, command=CRASH, CUDA_VISIBLE_DEVICES="0")
    assert ("CUDA_DEVICE_ORDER" in unsure["ending"]["text"], resets(bench)) == (True, [])
    bench.run(*NOTE_DEVICE, command=CRASH, CUDA_VISIBLE_DEVICES="1,7,0", CUDA_DEVICE_ORDER="PCI_BUS_ID")
    bench.run(*NOTE_DEVICE, command=CRASH, CUDA_VISIBLE_DEVICES="GPU-00")
    assert resets(bench) == ["1", "0"]


def test_a_container_has_only_its_own_card_and_names_a_holder_outside(bench):
    tenstorrent_host(bench, given=[2])
    hold_card(bench, 1, 0)
    summary = bench.run(*RESET, "--trials", "2", command=CRASH_ONCE)
    assert (verdicts(summary), locked(bench), resets(bench)) == (["crash", "pass"], ["81"], [BUSES[2]])
    hold_card(bench, 2, 0)
    assert "held by a process outside this container" in notes(bench.run(command=["true"]))


def test_a_daemon_is_named_before_the_first_trial_and_can_be_allowed(bench):
    tenstorrent_host(bench)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as daemon:
        hold_card(bench, 2, daemon.pid)
        said = bench.run("--device", "2", *RESET, command=["true"])["stderr"]
        assert f"--allow-holder {daemon.pid}" in said.partition("[1/1]")[0]
        summary = bench.run(
            "--device", "2", *RESET, "--allow-holder", "cat", "--trials", "2", command=CRASH_ONCE
        )
    assert (verdicts(summary), locked(bench), resets(bench)) == (["crash", "pass"], ["81"], [BUSES[2]])


def test_the_mps_server_is_no_holder(bench):
    nvidia_host(bench)
    command = ["sh", "-c", "echo '1, nvidia-cuda-mps-server' > holders"]
    summary = bench.run("--device", "0", "--trials", "2", "--teardown", "1", command=command)
    assert (verdicts(summary), summary["ending"]["why"]) == (["pass", "pass"], "finished")


def test_a_gpu_that_requires_a_reset_is_dirty_and_its_xid_is_shown(bench):
    nvidia_host(bench)
    bench.tool(
        "dmesg", "echo 'NVRM: Xid (PCI:0000:1b:00): 119, GSP timeout'; echo 'Xid (PCI:0000:2b:00): 13'"
    )
    command = ["sh", "-c", "[ {trial} != 0 ] || { touch faulted; exit 1; }"]
    summary = bench.run("--device", "0", "--trials", "2", "--reset", "rm faulted", command=command)
    assert [trial["dirty"] for trial in summary["trials"]] == [True, False]
    assert "Xid (PCI:0000:1b:00): 119" in " ".join(summary["trials"][0]["notes"])
    ending = bench.run("--device", "0", "--trials", "2", command=command)["ending"]
    assert (ending["why"], "[GPU requires reset]" in ending["text"]) == ("needs-reset", True)


@pytest.mark.parametrize("said", ["Timed out waiting for ETH heartbeat", "Read unexpected run_mailbox value"])
def test_a_wedged_card_is_reset_and_not_counted_against_the_arm(bench, said):
    tenstorrent_host(bench)
    command = bench.script(f"if not os.path.exists('resets'):\n    raise RuntimeError({said!r})\nhealthy()")
    summary = bench.run("--device", "2", "--trials", "2", *RESET, command=command)
    assert (verdicts(summary), resets(bench)) == (["setup", "pass"], [BUSES[2]])
    assert summary["arms"][0]["failed"] == 0


def test_checks_that_the_driver_is_too_old_for_are_named(bench):
    tenstorrent_host(bench)
    (bench.folder / "root/proc/driver/tenstorrent/0/pids").unlink()
    # It has no torch for the doctor to import.
    bench.tool("bare-python", f'exec {sys.executable} -S "$@"')
    for text in (
        notes(bench.run(command=["true"])),
        bench.triage("doctor", "--python", "bare-python").stdout,
    ):
        assert "holds a card cannot be checked" in text
        assert "heartbeat cannot be checked" in text


def random_host(draw, bench):
    """Returns the bus addresses that a process there can open, by node."""
    nodes = draw.sample(range(4), 4) if draw.random() < 0.5 else list(range(4))
    given = draw.sample(range(4), draw.randint(1, 4))
    tenstorrent_host(bench, given=given, nodes=nodes, version=draw.choice(["6.8.0", "6.8.0", "3.0.1"]))
    return {node: bus for node, bus in zip(nodes, BUSES, strict=True) if node in given}


def random_names(draw, count):
    forms = [*map(str, range(5)), *map(str, range(2)), *BUSES, "41:00.0", "/dev/tenstorrent/2"]
    return ",".join(draw.sample(forms, count))


def buses_seen(value, present):
    """As the runtime counts."""
    words = [word for word in (value or "").split(",") if word]
    return set(present) if value is None else {word if ":" in word else present[int(word)] for word in words}


def test_no_visible_set_missing_node_or_device_form_resets_a_card_that_the_trial_lacked(
    tmp_path, monkeypatch
):
    outcomes = Counter()
    for seed in range(48):
        draw = random.Random(seed)
        (tmp_path / str(seed)).mkdir()
        bench = Workbench(tmp_path / str(seed))
        present = sorted(random_host(draw, bench).values())
        names = [draw.choice([str(at), bus]) for at, bus in enumerate(present)] + ["4"] * (seed % 9 == 0)
        value = ",".join(draw.sample(names, draw.randint(1, len(names)))) if draw.random() < 0.7 else None
        placing = draw.choice(
            [{}, {"device": random_names(draw, 1)}, {"devices": "all"}, {"devices": random_names(draw, 2)}]
        )
        in_arm = value is not None and "devices" not in placing and draw.random() < 0.3
        arm = Arm("default", env={"TT_VISIBLE_DEVICES": value} if in_arm else {})
        plan = Plan("x", (), (arm,), **placing)
        with monkeypatch.context() as patch:
            for name, each in {
                **bench.env,
                **({"TT_VISIBLE_DEVICES": value} if value and not in_arm else {}),
            }.items():
                patch.setenv(name, each)
            try:
                allotment = draw.choice(allot(plan))
                ids = Cards(plan, allotment, "host").tool_ids(arm)
            except (UserError, UnsureCard):
                outcomes["refused"] += 1
                continue
            subprocess.run(["tt-smi", "-r", ids], env=arm.environment(os.environ), check=True)
        had = buses_seen(allotment.env.get("TT_VISIBLE_DEVICES", value), present)
        hit = set(resets(bench)[0].split())
        assert hit <= had <= buses_seen(value, present), seed
        assert hit == {card.bus for card in allotment.cards}, seed
        assert "device" in placing or hit == had, seed
        outcomes["reset"] += 1
    assert outcomes["reset"] > 20
    assert outcomes["refused"] > 4
