"""Do the arms' failure rates differ? They are compared only within a card, so a bad card favours none."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from triage.analysis.arms.tally import Tally
from triage.analysis.stats.proportions import ALPHA, sequential_p
from triage.analysis.stats.stratified import excess, stratified_p

Test = Literal["fisher", "sequential"]


@dataclass(frozen=True)
class PairwiseTest:
    """The two arms that are furthest apart."""

    worse: Tally
    better: Tally
    test: Test
    # With Bonferroni's correction for the number of pairs.
    p: float
    pairs: int

    @property
    def decided(self) -> bool:
        return self.p <= ALPHA


def widest_pair(tallies: Sequence[Tally], test: Test) -> PairwiseTest | None:
    """Arms with no valid trial sit out, but still count in the correction, as they may yet join."""
    pairs = len(tallies) * (len(tallies) - 1) // 2
    ranked = []
    for one, other in itertools.combinations(_distinct(tallies, test), 2):
        gap = one.rate.fraction - other.rate.fraction
        p, lead = _fixed_count(one, other) if test == "fisher" else _sequential(one, other)
        # Only what the test has seen says which way it points.
        worse, better = (one, other) if (lead if p < 1 else gap) >= 0 else (other, one)
        ranked.append(((p, -abs(gap)), PairwiseTest(worse, better, test, min(p * pairs, 1.0), pairs)))
    return min(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _distinct(tallies: Sequence[Tally], test: Test) -> Iterator[Tally]:
    """Arms with the same outcomes test alike, so two of each kind are enough: of hundreds, few are left."""
    seen: Counter[object] = Counter()
    for tally in tallies:
        by_card = tally.outcomes_by_card.items()
        kind = frozenset((card, tuple(sorted(each) if test == "fisher" else each)) for card, each in by_card)
        seen[kind] += 1
        if kind and seen[kind] <= 2:
            yield tally


def _fixed_count(one: Tally, other: Tally) -> tuple[float, float]:
    theirs = other.rates_by_card
    tables = [(rate, theirs[card]) for card, rate in one.rates_by_card.items() if card in theirs]
    return stratified_p(tables), excess(tables)


def _sequential(one: Tally, other: Tally) -> tuple[float, float]:
    first: list[bool] = []
    second: list[bool] = []
    for card, ours in one.outcomes_by_card.items():
        theirs = other.outcomes_by_card.get(card, [])
        first += ours[: len(theirs)]
        second += theirs[: len(ours)]
    return sequential_p(first, second), sum(first) - sum(second)
