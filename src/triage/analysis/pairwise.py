"""Do the arms' failure rates differ?"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from triage.analysis.stats.proportions import ALPHA, fisher_p, sequential_p
from triage.analysis.tally import Tally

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
    entrants = [(tally, tally.outcomes, tally.rate) for tally in tallies if tally.outcomes]
    ranked = []
    for (one, first, one_rate), (other, second, other_rate) in itertools.combinations(entrants, 2):
        gap = one_rate.fraction - other_rate.fraction
        p = fisher_p(one_rate, other_rate) if test == "fisher" else sequential_p(first, second)
        # The sequential test sees paired trials only, so they say which way it points.
        lead = sum(first[: len(second)]) - sum(second[: len(first)])
        worse, better = (
            (one, other) if (lead if test == "sequential" and p < 1 else gap) >= 0 else (other, one)
        )
        ranked.append(((p, -abs(gap)), PairwiseTest(worse, better, test, min(p * pairs, 1.0), pairs)))
    return min(ranked, key=lambda entry: entry[0])[1] if ranked else None
