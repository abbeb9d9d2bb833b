"""This card or every card, on simulated sessions. benchmarks/power.py runs more of them."""

import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest
import scipy
from simulated_sessions import simulate_cards

from triage.analysis.answer.summary import summarise
from triage.analysis.arms.latency import Sample, estimate_ratio
from triage.analysis.stats.proportions import Rate
from triage.analysis.stats.stratified import excess_p, stratified_p
from triage.model.trial_stats import Latency


def summaries(count, rates, **settings):
    draw = random.Random(1)
    return [summarise(simulate_cards(draw, rates, **settings)) for _ in range(count)]


def odd(summary):
    return [card.id for card in summary.cards.cards if card.odd]


def test_the_stratified_test_counts_every_way_that_the_failures_could_fall():
    tables = [(Rate(3, 4), Rate(1, 5)), (Rate(2, 3), Rate(0, 3)), (Rate(0, 2), Rate(0, 0))]
    laws = [scipy.stats.hypergeom(a.valid + b.valid, a.failed + b.failed, a.valid) for a, b in tables]
    chances = Counter()
    for one, two in itertools.product(range(5), range(3)):
        chances[one + two] += laws[0].pmf(one) * laws[1].pmf(two)
    assert excess_p(tables) == pytest.approx(chances[5] + chances[6])
    assert stratified_p(tables) == pytest.approx(sum(p for p in chances.values() if p <= chances[5] + 1e-12))


@pytest.mark.parametrize(("cards", "trials"), [(4, 8), (4, 10), (8, 3), (3, 1)])
def test_every_card_runs_whole_rounds_however_slow_it_is(cards, trials):
    (summary,) = summaries(1, [1] + [0] * (cards - 1), arms=("a", "b", "c"), trials=trials)
    rounds = [
        {Counter(trial.arm for trial in card.trials)[arm] for arm in "abc"} for card in summary.cards.cards
    ]
    assert all(len(each) == 1 for each in rounds)
    counts = [min(each) for each in rounds]
    assert (sum(counts), max(counts) - min(counts) <= 1) == (trials, True)


def test_equal_cards_seldom_give_an_odd_one_and_a_bad_one_is_found():
    assert sum(bool(odd(each)) for each in summaries(100, [0.3] * 8, arms=("a",), trials=64)) <= 5
    assert sum(odd(each) == ["0"] for each in summaries(40, [0.5] + [0] * 7, arms=("a",), trials=120)) >= 36


def test_a_bad_card_that_ran_only_one_arm_makes_no_winner_and_a_bad_arm_no_odd_card():
    (whole,) = summaries(1, [1, 0, 0, 0], trials=60)
    trials = tuple(trial for trial in whole.session.trials if (trial.card, trial.arm) != (1, "b"))
    lopsided = summarise(replace(whole.session, trials=trials))
    assert (lopsided.conclusion.kind, odd(lopsided)) == ("inconclusive", ["0"])
    (whole,) = summaries(1, [{"a": 1, "b": 0}] * 4, trials=60)
    trials = tuple(trial for trial in whole.session.trials if (trial.card, trial.arm) != (1, "b"))
    lopsided = summarise(replace(whole.session, trials=trials))
    assert (lopsided.conclusion.worse, odd(lopsided)) == ("a", [])
    assert "it failed on 4 of 4 cards, and none stands out" in lopsided.conclusion.text


def test_a_slow_card_does_not_show_in_the_ratio_of_two_arms():
    def samples(arm, factor):
        for card, index in itertools.product((1, 2), range(4)):
            ms, earlier = factor * 10**card, 2 * index + (arm + index) % 2
            yield Sample(10 * earlier + card, index, Latency(ms, ms, ms, 0, ms, ms), card, earlier)

    ratio, interval = estimate_ratio(list(samples(0, 1)), list(samples(1, 1.1)), 2, 0.05)
    assert (ratio, *interval) == pytest.approx((1.1, 1.1, 1.1))
