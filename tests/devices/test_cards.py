"""Facts and telemetry, from stand-ins for the drivers' files and tools."""

import sys

from fake_cards import nvidia_cards, tenstorrent_card, tt_smi
from workbench import FAULTY, verdicts

HANG = [sys.executable, FAULTY, "hang_in_loop"]


def test_a_card_with_two_numbers_is_recorded_by_its_bus_address(bench):
    tenstorrent_card(bench, node=0, bus="0000:01:00.0")
    tenstorrent_card(bench, node=1, bus="0000:c1:00.0")
    tt_smi(bench, "0000:c1:00.0", "0000:01:00.0")
    summary = bench.run("--device", "0", "--trials", "2", "--no-reset", command=HANG)
    (card,) = summary["environment"]["devices"]
    assert (card["bus"], card["id"], card["node"]) == ("0000:c1:00.0", "0", "/dev/tenstorrent/1")
    assert (card["name"], card["details"]["board_type"]) == ("wormhole n300", "n300 L")
    report = bench.triage("report", summary["session"]).stdout
    assert all(text in report for text in ("0000:c1:00.0", "/dev/tenstorrent/1"))
    readings = summary["trials"][0]["telemetry"][-1]["readings"]
    assert [readings[name] for name in ("temperature", "power", "clock", "voltage")] == [
        62.501,
        35,
        1000,
        None,
    ]
    assert (bench.folder / "tt-smi-calls").read_text() == "-s\n"


def test_tt_smi_is_not_run_while_any_card_is_in_use(bench):
    tenstorrent_card(bench)
    tt_smi(bench, "0000:01:00.0")
    (bench.folder / "root/proc/driver/tenstorrent/0/pids").write_text("1\n1\n")
    summary = bench.run(command=["true"])
    assert not (bench.folder / "tt-smi-calls").exists()
    assert any("already held by pid 1" in note for note in summary["notes"])


def test_the_visibility_variable_picks_the_card_and_polls_are_sparse_and_timed(bench):
    nvidia_cards(bench)
    summary = bench.run(command=HANG, CUDA_VISIBLE_DEVICES="1", NCCL_DEBUG="WARN", TORCH_HUB_TOKEN="secret")
    assert [card["bus"] for card in summary["environment"]["devices"]] == ["0000:43:00.0"]
    variables = summary["environment"]["variables"]
    assert (variables["NCCL_DEBUG"], "TORCH_HUB_TOKEN" in variables) == ("WARN", False)
    polls = summary["trials"][0]["telemetry"]
    assert 1 <= len(polls) == len((bench.folder / "polls").read_text().splitlines()) <= 3
    assert (polls[-1]["readings"]["power"], polls[-1]["readings"]["ecc errors"]) == (124.06, None)
    assert polls[-1]["t"] >= summary["trials"][0]["started"]
    assert polls[-1]["seconds"] > 0


def test_telemetry_can_be_off(bench):
    nvidia_cards(bench)
    assert bench.trial("--no-telemetry", command=HANG)["telemetry"] == []
    assert not (bench.folder / "polls").exists()


def test_a_query_tool_that_never_returns_times_out_and_all_else_goes_on(bench):
    nvidia_cards(bench, before_answering="exec sleep 600")
    summary = bench.run("--device", "0", "--trials", "2", command=HANG)
    assert verdicts(summary) == ["hang", "hang"]
    assert summary["trials"][0]["telemetry"][0]["problem"] == "nvidia-smi timed out after 4 s"
    assert summary["trials"][0]["stalls"][0]["stacks"]


def test_a_device_that_the_machine_lacks_is_refused_with_those_that_it_has(bench):
    nvidia_cards(bench)
    summary = bench.run("--device", "7", command=["true"])
    assert (summary["trials"], summary["status"]) == ([], 125)
    assert "no device 7" in summary["ending"]["text"]
    assert "0000:1b:00.0" in summary["ending"]["text"]


def test_the_doctor_names_holders_and_variables_with_their_remedies(bench):
    nvidia_cards(bench)
    (bench.folder / "holders").write_text("1\n")
    done = bench.triage("doctor", "--python", sys.executable, TT_METAL_WATCHER="0")
    assert done.returncode == 0
    for text in (
        "held by pid 1",
        "--vary-env TT_METAL_WATCHER=0,unset",
        "the agent dumped a stack",
        "numpy",
        "--ops hashed a torch op",
    ):
        assert text in done.stdout
