"""The rule over several factors, such as "batch ≥ 24 and --fused", that best tells failures from passes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from triage.analysis.stats.proportions import ALPHA, Rate, log_likelihood
from triage.analysis.stats.stratified import excess_p

# For each factor, the positions of some of its values. None of them means that the factor plays no part.
Conditions = tuple[frozenset[int], ...]

# The share of the weight for rules that say "or".
_ANY_OF = 0.2


@dataclass(frozen=True)
class FactorLevels:
    name: str
    # By size if they are numbers.
    values: tuple[str, ...]
    is_numeric: bool


@dataclass(frozen=True)
class Rule:
    values: Conditions
    is_any_of: bool
    # Fixed before any trial. The weights of all rules add up to at most 1, and simple rules have most.
    weight: float

    def matches(self, setting: Sequence[int]) -> bool:
        met = (at in values for at, values in zip(setting, self.values, strict=True) if values)
        return any(met) if self.is_any_of else all(met)


@lru_cache(maxsize=8)
def best_rule(
    factors: tuple[FactorLevels, ...], settings: tuple[tuple[int, ...], ...], rates: tuple[Rate, ...]
) -> Rule | None:
    """`settings` holds the positions of each arm's values, and `rates` its trials."""
    failed, valid = np.array([(rate.failed, rate.valid) for rate in rates]).T
    found = []
    failing = _Fit(factors, np.array(settings), failed, valid)
    for conditions in failing.candidates():
        weight = (1 - _ANY_OF) * math.exp(failing.log_weight(conditions))
        found.append((failing.score(conditions) + math.log(1 - _ANY_OF), Rule(conditions, False, weight)))
    # To fail with a or b is to pass with neither.
    passing = _Fit(factors, np.array(settings), valid - failed, valid)
    for conditions in passing.candidates():
        others = tuple(
            frozenset(range(len(factor.values))) - values if values else values
            for factor, values in zip(factors, conditions, strict=True)
        )
        weight = _ANY_OF * math.exp(passing.log_weight(conditions))
        found.append((passing.score(conditions) + math.log(_ANY_OF), Rule(others, True, weight)))
    return max(found, key=lambda each: each[0])[1] if found else None


class _Fit:
    """Looks for conditions under all of which the hits are more frequent, one factor at a time."""

    def __init__(
        self,
        factors: Sequence[FactorLevels],
        settings: NDArray[np.int64],
        hits: NDArray[np.int64],
        valid: NDArray[np.int64],
    ) -> None:
        self._factors, self._columns, self._hits, self._valid = factors, settings.T, hits, valid
        self._all = Rate(int(hits.sum()), int(valid.sum()))
        # The weight of a factor playing no part.
        self._free = max(0.5, 1 - 1.5 / len(factors))

    def candidates(self) -> Iterator[Conditions]:
        nothing: Conditions = (frozenset(),) * len(self._factors)
        with_hits = (frozenset(column[self._hits > 0].tolist()) for column in self._columns)
        tightest = tuple(
            values if len(values) < len(factor.values) else frozenset()
            for factor, values in zip(self._factors, with_hits, strict=True)
        )
        for start in dict.fromkeys([nothing, tightest]):
            conditions = self._pruned(self._climbed(start))
            if self.score(conditions) > -math.inf:
                yield conditions

    def score(self, conditions: Conditions) -> float:
        return self._fit(self._rate(self._arms(conditions))) + self.log_weight(conditions)

    def log_weight(self, conditions: Conditions) -> float:
        each = sum(self._log_weight(factor, values) for factor, values in enumerate(conditions))
        return each - math.log1p(-(self._free ** len(conditions)))

    def _log_weight(self, factor: int, values: frozenset[int]) -> float:
        """Shared among single values, thresholds if the values are numbers, and any sets."""
        if not values:
            return math.log(self._free)
        size, is_numeric = len(self._factors[factor].values), self._factors[factor].is_numeric
        weight = 0.4 / size if len(values) == 1 else 0.0
        if is_numeric and (max(values) == len(values) - 1 or min(values) == size - len(values)):
            weight += 0.4 / (2 * (size - 1))
        weight += (0.2 if is_numeric else 0.6) * (1 / ((size - 1) * math.comb(size, len(values))))
        return math.log((1 - self._free) * weight) if weight else -math.inf

    def _fit(self, inside: Rate) -> float:
        hits, valid = self._all.failed - inside.failed, self._all.valid - inside.valid
        if inside.failed * valid <= hits * inside.valid:
            return -math.inf
        return log_likelihood(inside.failed, inside.valid) + log_likelihood(hits, valid)

    def _climbed(self, conditions: Conditions) -> Conditions:
        score = self.score(conditions)
        while True:
            steps = (step for factor in range(len(conditions)) for step in self._steps(conditions, factor))
            better_score, better = max(steps, key=lambda step: step[0])
            if better_score <= score + 1e-9:
                return conditions
            score, conditions = better_score, better

    def _steps(self, conditions: Conditions, factor: int) -> Iterator[tuple[float, Conditions]]:
        """Other conditions on this factor, with their scores: none, its worst values, and thresholds."""
        without = _with(conditions, factor, frozenset())
        arms, size = self._arms(without), len(self._factors[factor].values)
        hits, valid = (
            np.bincount(self._columns[factor], counts * arms, size).astype(int).tolist()
            for counts in (self._hits, self._valid)
        )
        log_weight = self.log_weight(without)
        yield self._fit(Rate(sum(hits), sum(valid))) + log_weight, without
        log_weight -= self._log_weight(factor, frozenset())
        orders: list[Sequence[int]] = [sorted(range(size), key=lambda at: -hits[at] / max(valid[at], 1))]
        if self._factors[factor].is_numeric:
            orders += [range(size), range(size)[::-1]]
        for order in orders:
            inside = Rate(0, 0)
            for count, at in enumerate(order[:-1], 1):
                inside = Rate(inside.failed + hits[at], inside.valid + valid[at])
                values = frozenset(order[:count])
                score = self._fit(inside) + log_weight + self._log_weight(factor, values)
                yield score, _with(conditions, factor, values)

    def _pruned(self, conditions: Conditions) -> Conditions:
        """Without conditions that the trials do not support, where the other conditions hold."""
        while any(conditions):
            p, weakest = max(
                (self._p(conditions, factor), factor) for factor, v in enumerate(conditions) if v
            )
            if p <= ALPHA * 1.001:
                break
            conditions = _with(conditions, weakest, frozenset())
        return conditions

    def _p(self, conditions: Conditions, factor: int) -> float:
        inside, wider = self._arms(conditions), self._arms(_with(conditions, factor, frozenset()))
        return excess_p([(self._rate(inside), self._rate(wider & ~inside))])

    def _arms(self, conditions: Conditions) -> NDArray[np.bool_]:
        arms = np.ones(len(self._hits), bool)
        for factor, column, values in zip(self._factors, self._columns, conditions, strict=True):
            if values:
                arms &= np.array([at in values for at in range(len(factor.values))])[column]
        return arms

    def _rate(self, arms: NDArray[np.bool_]) -> Rate:
        return Rate(int(self._hits @ arms), int(self._valid @ arms))


def _with(conditions: Conditions, factor: int, values: frozenset[int]) -> Conditions:
    return (*conditions[:factor], values, *conditions[factor + 1 :])
