import random

import pytest
from simulated_searches import divisible_once, flags, shrink_once, simulate

from triage.model.search import Factor
from triage.searches.shrink.engine import Shrink

BATCH = Factor("batch", ("1..64",))


def shrunk(factors, behaviour, seed=1, **options):
    """Whatever happens, the answer must be a setting that was seen to fail."""
    run = simulate(Shrink(factors), lambda values: behaviour(*values), random.Random(seed), **options)
    assert not run.state.values or (tuple(run.state.values.values()), "failed") in run.trials
    return run


def test_finds_a_threshold_and_a_flag_and_gives_both_rates():
    state = shrunk([BATCH, *flags(2)], lambda batch, a, b: int(batch) >= 24 and b != "").state
    assert (state.status, state.values) == ("found", {"batch": "24", "f0": "", "f1": "--f1"})
    assert state.text.startswith("The smallest setting that fails is batch=24, --f1, without --f0 (prob")
    assert state.text.endswith("and the original in 2 of 2.")
    assert state.confidence >= 0.95
    assert state.beliefs[0].labels[23] == "24"
    assert state.beliefs[0].probabilities[23] >= 0.95


def test_a_failure_that_comes_one_time_in_two():
    draw = random.Random(1)
    runs = [shrink_once(draw, 0.5) for _ in range(8)]
    assert sum(is_right for _, is_right in runs) >= 7
    assert sum(len(run.trials) for run, _ in runs) / 8 < 85


def test_twenty_factors_and_a_range_of_a_billion():
    run, is_right = shrink_once(random.Random(1), 1, sizes=(10**9,), flag_count=19)
    assert is_right
    assert len(run.trials) < 80


def test_workers_ask_different_things_and_finish_sooner():
    alone, together = (shrink_once(random.Random(1), 1, flag_count=12, workers=count) for count in (1, 4))
    assert together[1]
    assert len(together[0].trials) / 4 < 0.6 * len(alone[0].trials)


def test_a_replay_goes_on_the_same_way():
    factors = [BATCH, *flags(2)]
    trials = shrunk(factors, lambda batch, a, b: 0.5 * (int(batch) > 9)).trials
    resumed = Shrink(factors)
    for setting, outcome in trials[:20]:
        resumed.observe(setting, outcome, 1.0)
    assert resumed.choose() == trials[20][0]


@pytest.mark.parametrize(("multiple", "answer"), [(10, "340"), (64, "384"), (3, "333")])
def test_sizes_that_cannot_run_are_passed_over(multiple, answer):
    size = Factor("size", ("1..960",))
    state = shrunk([size], lambda size: "cannot-run" if int(size) % multiple else int(size) >= 333).state
    assert state.values == {"size": answer}
    assert state.notes[0].startswith("Passed over")


def test_another_failure_below_a_size_is_not_followed():
    run = shrunk([Factor("size", ("1..1000000",))], lambda size: "other" if int(size) < 1000 else 1)
    assert (run.state.status, run.state.values) == ("found", {"size": "1000"})
    assert len(run.trials) < 80


def test_another_failure_now_and_then_changes_nothing():
    draw = random.Random(2)
    state = shrunk([BATCH], lambda batch: "other" if draw.random() < 0.4 else int(batch) >= 37).state
    assert (state.values, state.notes) == ({"batch": "37"}, ())


def test_a_flag_that_another_needs_is_dropped_after_it():
    state = shrunk(flags(3), lambda a, b, c: "cannot-run" if b and not a else c != "").state
    assert state.values == {"f0": "", "f1": "", "f2": "--f2"}


@pytest.mark.parametrize(
    ("factors", "behaviour", "words"),
    [
        ([BATCH], lambda batch: int(batch) % 8 == 0, "not monotone"),
        ([Factor("n", ("1", "2", "4", "8", "16"))], lambda n: n in ("2", "16"), "not monotone"),
        (flags(3), lambda a, b, c: bool(a or c), "not the only way"),
        ([BATCH, Factor("n", ("1..99",))], lambda batch, n: int(batch) * int(n) >= 999, "not the only way"),
        ([BATCH], lambda batch: 1 if batch == "64" else 0.25 * (int(batch) >= 8), "grows rarer"),
    ],
)
def test_says_what_contradicts_its_model(factors, behaviour, words):
    state = shrunk(factors, behaviour).state
    assert (state.status, state.confidence) == ("found", None)
    assert state.text.startswith("The smallest setting seen to fail")
    assert words in state.text


@pytest.mark.parametrize(("multiple", "rate"), [(8, 1), (32, 1), (2, 1), (8, 0.5)])
def test_names_a_rule_of_divisibility(multiple, rate):
    size = Factor("n", ("1..1001",))
    state = shrunk([size], lambda n: rate * (int(n) > multiple and int(n) % multiple > 0)).state
    assert (state.values, state.confidence) == ({"n": str(multiple + 1)}, None)
    assert state.text.endswith(f"it fails only if n is not a multiple of {multiple}.")


def test_offers_steps_if_only_multiples_fail():
    state = shrunk([BATCH], lambda batch: int(batch) % 8 == 0).state
    assert state.notes[0].endswith("Every batch that failed is a multiple of 8: try batch=8..64:8.")


@pytest.mark.parametrize("fails_on_multiples", [True, False])
def test_is_not_sure_and_wrong_where_sizes_fail_by_divisibility(fails_on_multiples):
    draw = random.Random(1)
    runs = [divisible_once(draw, 1, fails_on_multiples) for _ in range(8)]
    assert all(is_right or run.state.confidence is None for run, is_right in runs)


def test_a_range_in_steps_tries_only_its_own_values():
    run = shrunk([Factor("h", ("32..1024:32",))], lambda height: int(height) >= 650)
    assert run.state.values == {"h": "672"}
    assert run.state.confidence >= 0.95
    assert all(int(height) % 32 == 0 for (height,), _ in run.trials)


def test_an_original_that_never_fails_rules_out_a_rate():
    run = shrunk([BATCH], lambda batch: 0)
    assert (run.state.status, run.state.values, len(run.trials)) == ("none", {}, 149)
    assert "rules out a failure rate above 2%" in run.state.text


@pytest.mark.parametrize("outcome", ["cannot-run", "other"])
def test_an_original_that_cannot_run(outcome):
    run = shrunk([BATCH], lambda batch: outcome)
    assert run.state.status == "cannot-run"
    assert len(run.trials) <= 10


def test_the_cap_gives_what_is_known():
    state = shrunk([BATCH], lambda batch: int(batch) > 20, cap=6).state
    assert state.status == "capped"
    assert state.text.startswith("The search stopped at its cap of 6 trials. The smallest setting seen")
    assert 20 < int(state.values["batch"]) < 64


def test_many_open_ranges_do_not_make_the_failure_seem_rare():
    sizes = [Factor(f"n{number}", ("1..1000000",)) for number in range(4)]
    run = shrunk(sizes, lambda *values: min(map(int, values)) >= 1000)
    assert set(run.state.values.values()) == {"1000"}
    assert len(run.trials) < 130
