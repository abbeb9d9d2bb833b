"""The statistics against SciPy, and their error rates in simulated sessions."""

import random
from dataclasses import replace

import numpy as np
import pytest
import scipy
from simulated_sessions import conclusion_of, simulate

from triage.analysis.answer.summary import summarise
from triage.analysis.arms.latency import Sample, latency_ratios
from triage.analysis.stats.distributions import t_critical
from triage.analysis.stats.proportions import ALPHA, Rate, clean_trials_needed, fisher_p, sequential_p
from triage.model.plan import Arm, Plan
from triage.model.trial_stats import Latency

SESSIONS, MOST_FALSE_WINNERS = 2000, 131


def random_rates(count):
    draw = random.Random(5)
    sizes = [draw.choice([1, 2, 3, 10, 29, 100, 1000]) for _ in range(count)]
    return [
        Rate(draw.choice([0, valid, draw.randint(0, valid), draw.randint(0, valid)]), valid)
        for valid in sizes
    ]


def test_intervals_agree_with_scipy():
    for rate in random_rates(300):
        passed = rate.valid - rate.failed
        low = scipy.stats.beta.ppf(0.025, rate.failed, passed + 1) if rate.failed else 0
        high = scipy.stats.beta.ppf(0.975, rate.failed + 1, passed) if passed else 1
        assert rate.interval == pytest.approx((low, high), abs=1e-9)


def test_p_values_agree_with_scipy():
    rates = random_rates(400)
    for one, other in zip(rates[::2], rates[1::2], strict=True):
        table = [[each.failed, each.valid - each.failed] for each in (one, other)]
        assert fisher_p(one, other) == pytest.approx(scipy.stats.fisher_exact(table).pvalue, abs=1e-9)


@pytest.mark.parametrize("degrees", [1, 2, 5, 30, 400])
def test_t_quantiles_agree_with_scipy(degrees):
    assert t_critical(0.05, degrees) == pytest.approx(scipy.stats.t.ppf(0.975, degrees), rel=1e-9)


def test_seven_of_ten_against_none_differ():
    conclusion = conclusion_of({"eth": 7, "worker": 0}, 10)
    assert (conclusion.kind, round(conclusion.p, 4), conclusion.worse) == ("differ", 0.0031, "eth")
    assert conclusion.text.startswith("eth hung in 7 of 10 trials, worker in 0 of 10")


def test_three_of_ten_against_none_is_inconclusive_and_says_what_it_would_take():
    conclusion = conclusion_of({"eth": 3, "worker": 0}, 10)
    assert conclusion.kind == "inconclusive"
    assert f"about {conclusion.trials_needed} trials per arm" in conclusion.text


def test_no_failures_rule_out_a_rate_and_prove_nothing_fixed():
    assert "a failure rate above 10%" in conclusion_of({"a": 0}, clean_trials_needed(0.1)).text


def test_more_arms_are_corrected_for():
    two, four = conclusion_of({"a": 5, "b": 0}, 10), conclusion_of({"a": 5, "b": 0, "c": 1, "d": 2}, 10)
    assert (two.kind, four.kind, four.p) == ("differ", "inconclusive", pytest.approx(6 * two.p))


def test_a_plan_that_was_changed_gets_only_the_sequential_test():
    session = simulate(lambda arm, index: arm == "a" and index < 5, trials=10)
    changed = summarise(replace(session, schedule=replace(session.schedule, altered=True))).conclusion
    assert (summarise(session).conclusion.kind, changed.kind, changed.test) == (
        "differ",
        "inconclusive",
        "sequential",
    )


def test_always_against_never_is_decided_within_twelve_trials_each():
    session = simulate(lambda arm, _: arm == "a", trials=100, until_decided=True)
    assert summarise(session).conclusion.kind == "differ"
    assert len(session.trials) <= 24


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.9])
def test_equal_arms_seldom_get_a_winner(rate):
    outcomes = (np.random.default_rng(1).random((SESSIONS, 2, 50)) < rate).tolist()
    fixed = sum(fisher_p(Rate(sum(a), 50), Rate(sum(b), 50)) <= ALPHA for a, b in outcomes)
    looks = sum(any(sequential_p(a[:n], b[:n]) <= ALPHA for n in range(1, 51)) for a, b in outcomes)
    assert max(fixed, looks) <= MOST_FALSE_WINNERS


def latency_winner(steady_by_trial):
    samples = {"a": [], "b": []}
    for trial, steady in enumerate(steady_by_trial):
        latency = Latency(steady, steady, steady, 0, steady, steady)
        samples["abba"[trial % 4]].append(Sample(trial + 1, trial // 2, latency))
    (ratio,) = latency_ratios({"": samples}, Plan("", (), (Arm("a"), Arm("b"))), fixed_count=True)
    return ratio.winner


@pytest.mark.parametrize("rounds", [5, 10])
@pytest.mark.parametrize(
    "drift", [lambda n: 1 + 0 * n, lambda n: 1 + 0.05 * n, lambda n: 1.1**n, lambda n: 2 - 0.7**n]
)
def test_a_drifting_machine_seldom_makes_a_winner(drift, rounds):
    noise = np.random.default_rng(2).normal(1, 0.01, (SESSIONS, 2 * rounds))
    sessions = (10 * drift(np.arange(2 * rounds)) * noise).tolist()
    assert sum(latency_winner(each) is not None for each in sessions) <= MOST_FALSE_WINNERS


def test_a_slower_arm_is_found_through_the_drift():
    assert latency_winner([(1 + 0.01 * n) * (1.2 if "abba"[n % 4] == "b" else 1) for n in range(20)]) == "a"
