"""The first line gives the answer first, and the repro's own finding never hides a failure."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from made_evidence import FETCHING, TORCH, examined, own, process, ranks
from made_evidence import WORKER as WORKER_LOOP
from made_op_logs import stopped_in
from report.made_sessions import ETH, START, WORKER, MadeSession
from report.test_stacks import LOADING, REDUCE, hung
from simulated_sessions import simulate_cards

from triage.analysis.answer.summary import summarise
from triage.cli.outcome import print_outcome
from triage.logs.open_any import read_summary
from triage.model.environment import Device, Environment
from triage.model.ops import Op, OpsInFlight
from triage.model.plan import Arm
from triage.model.stacks import Frame
from triage.report.summary_json import summary_json

EXAMPLES = Path(__file__).parents[2] / "sessions"
ONE_ARM = (Arm("default"),)


def finding(text, **fields):
    return {"ev": "finding", "text": text, **fields}


def conclusion(made):
    return read_summary(made.end()).conclusion


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("demo", "Simulated: eth failed in 5 of 6 trials, worker in 0 of 6: stuck at simulated.py:78 in"),
        ("h200-divergence", "Both arms gave a mismatch in 1 of 1 trial: size 512: up to 2966 of 3072 coord"),
        ("h200-kernel", "It hung in 1 of 1 trial: the card was running `wait_for_peer_flag` at ker"),
        ("h200-stall", "It hung in 1 of 1 trial: stuck at long_kernel.py:14, waiting for the card."),
    ],
)
def test_bundles_from_before_findings_are_headed_by_their_cause(name, start):
    assert read_summary(EXAMPLES / f"example-{name}.zip").conclusion.headline.startswith(start)


def test_a_hang_among_ranks_names_the_culprit_and_what_the_others_wait_in(tmp_path):
    text = hung(tmp_path, examined(*ranks(REDUCE, LOADING, REDUCE))).summary.conclusion.headline
    assert ": rank 1 is stuck at " in text and text.endswith("while ranks 0 and 2 wait in `all_reduce`.")


@pytest.mark.parametrize(
    ("frames", "is_lock"),
    [
        ((Frame("filelock/_api.py", 1, "acquire"), own("load", "snapshot_download(name)")), True),
        ((Frame(f"{TORCH}utils/file_baton.py", 1, "wait"), own("build", "load(name, sources)")), True),
        ((own("acquire_cache_lock", "time.sleep(0.1)"),), True),
        ((own("run_block", "time.sleep(0.1)"),), False),
    ],
)
def test_a_process_that_polls_for_a_lock_is_said_to_wait_for_it(tmp_path, frames, is_lock):
    headline = hung(tmp_path, examined(process(2, frames))).summary.conclusion.headline
    assert ("it waits for a lock at " in headline) == is_lock


def test_a_worker_that_waits_for_a_lock_is_named_and_no_card_is_suspected(tmp_path):
    waiting = process(4, (own("evict", "lock.acquire()"), *WORKER_LOOP), parent=2, in_shared_wait=True)
    summary = hung(tmp_path, examined(process(2, FETCHING), waiting)).summary
    assert ": a DataLoader worker waits for a lock at " in summary.conclusion.headline

    cards = tuple(Device("nvidia", str(number)) for number in range(4))
    session = replace(summary.session, environment=Environment(devices=cards))
    assert [step.command for step in summarise(session).next_steps] == ["suspects"]


def test_the_op_in_flight_comes_before_the_error_that_a_later_call_raised(tmp_path):
    made, said = MadeSession(tmp_path, arms=ONE_ARM), "the card had not finished `embedding`"
    number = made.trial("default", "error", reason=f"exit 1 after iteration 4: CUDA error; {said}")
    made.record(stopped_in(OpsInFlight(Op("embedding"), text=said), number, START))
    summary = read_summary(made.end())
    assert summary.conclusion.text == f"It failed in 1 of 1 trial: {said}; CUDA error."
    assert summary_json(summary)["trials"][0]["op_in_flight"]["op"] == "embedding"


def test_a_long_message_keeps_the_line_that_it_came_from(tmp_path):
    made = MadeSession(tmp_path, arms=ONE_ARM)
    made.trial("default", "error", reason=f"exit 1: ValueError: {'x' * 300}, at train.py:5 in step")
    assert conclusion(made).text.endswith("x…, at train.py:5 in `step`.")


def test_a_finding_is_the_trials_last_and_one_bounded_line(tmp_path):
    made = MadeSession(tmp_path, arms=ONE_ARM)
    made.trial("default", beats=[finding("early"), finding("2 ms\n\x1b[31ma call " + "x" * 999), finding(7)])
    found = conclusion(made)
    assert found.headline.startswith("2 ms a call xxx") and len(found.headline) == 201
    assert (found.kind, found.text.removeprefix(found.headline)) == (
        "no-failures",
        " No failures in 1 trial.",
    )


def test_arms_that_found_the_same_share_a_finding_and_trials_that_differ_are_named(tmp_path):
    made = MadeSession(tmp_path, arms=tuple(map(Arm, "abc")), trials=2)
    for arm, text in zip("abcabc", ["exact", "exact", "3 ms", "exact", "exact", "4 ms"], strict=True):
        made.trial(arm, beats=[finding(text)])
    assert conclusion(made).headline == "exact (a and b); 4 ms, in trial 6 (c)."


@pytest.mark.parametrize("verdict", ["mismatch", "crash"])
def test_a_failure_and_its_reason_come_before_a_finding_that_sounds_well(tmp_path, verdict):
    made = MadeSession(tmp_path)
    made.trial(ETH, verdict, [finding("all is well")], reason="the reason")
    made.trial(WORKER, beats=[finding("all is well")])
    assert " in 1 of 1 trial, worker in 0 of 1: the reason. all is well. " in conclusion(made).text


def test_a_finding_that_is_not_ok_fails_the_trial_whatever_follows_it(bench):
    body = "send('finding', text='3 of 8 values differ', ok=False)\nsend('finding', text='fine')"
    summary = bench.run(command=bench.script(body))
    assert summary["conclusion"]["text"] == "It gave a mismatch in 1 of 1 trial: 3 of 8 values differ."
    assert (summary["status"], summary["trials"][0]["finding"]["ok"]) == (1, False)


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        ([{"table": "stages", "stage": "mlp", "drift": True}], "`mlp` is the first of 1 stage to drift."),
        ([{"pairs": 190, "exact_pairs": 190}] * 4, "760 of 760 pairs of runs gave the same bits."),
        ([{"table": "benchmark", "ms": 0.673}], "0.673 ms in the last row of benchmark."),
    ],
)
def test_without_a_finding_the_results_give_one(tmp_path, rows, headline):
    made = MadeSession(tmp_path, arms=ONE_ARM)
    made.trial("default", beats=[{"ev": "result", **row} for row in rows])
    assert conclusion(made).headline == headline


def test_of_64_cards_the_bad_one_heads_the_line_and_the_terminal(capsys):
    session = simulate_cards(random.Random(1), [0] * 40 + [1] + [0] * 23, arms=("a",), trials=256)
    print_outcome(summarise(session), as_json=False)
    first, second, *rest = capsys.readouterr().out.splitlines()
    assert first.startswith("One card stands out: card 40 fails more than the rest (4 of 4 against 0 of 252")
    assert second.startswith("  card 40  4/4 failed")
    assert "  and 56 more cards, of which none failed" in rest
    assert sum(line.startswith("  card ") for line in rest) == 7


@pytest.mark.parametrize(("ms", "is_noted"), [(0.01, False), (50.0, True)])
def test_drift_and_spikes_are_noted_only_where_they_are_more_than_noise(tmp_path, ms, is_noted):
    beats = [{"ev": "iter", "i": i, "ms": ms * (1 + i / 20) * (30 if i == 50 else 1)} for i in range(100)]
    made = MadeSession(tmp_path, arms=ONE_ARM)
    made.trial("default", beats=beats)
    data = summary_json(read_summary(made.end()))
    assert any("drifts within" in note for note in data["notes"]) == is_noted
    assert any("latency spike" in note for note in data["trials"][0]["notes"]) == is_noted
