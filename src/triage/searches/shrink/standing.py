"""What the trials of a `shrink` say about the settings below one that fails."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from triage.model.search import Factor
from triage.searches.engine import Count
from triage.searches.posterior import Axis, Floats, Integers, Posterior, chance_to_run
from triage.searches.shrink.grid import grid

# A setting, as the level of each factor.
Point = tuple[int, ...]

# A factor with many values matters more often than a flag does.
_SIZE_IS_NEEDLESS = 0.25
# How much likelier a level is to fail, if it has failed while other factors were larger.
_FAILED_BESIDE = 8.0


def moved(point: Point, factor: int, level: int) -> Point:
    return (*point[:factor], level, *point[factor + 1 :])


@dataclass(frozen=True)
class Trials:
    """One row for each setting that was tried."""

    points: Integers
    failed: Integers
    passed: Integers
    passed_over: NDArray[np.bool_]

    def at_or_above(self, point: Point | Integers) -> NDArray[np.bool_]:
        return np.asarray((self.points >= point).all(axis=1))

    def failures_beside(self, point: Point) -> Integers:
        """Settings that failed though some factor was lower than at `point`."""
        return self.points[(self.failed > 0) & ~self.at_or_above(point)]

    def total(self, rows: NDArray[np.bool_]) -> Count:
        return Count(int(self.failed @ rows), int(self.passed @ rows))

    def with_passes(self, points: Sequence[Point]) -> Trials:
        none = np.zeros(len(points), np.int64)
        return Trials(
            np.concatenate([self.points, points]),
            np.append(self.failed, none),
            np.append(self.passed, none + 1),
            np.append(self.passed_over, none > 0),
        )


class Standing:
    """The posterior over the settings up to `base`, from the trials that lower just one of its factors.

    Lowering several at once would tell little more while failures are rare, and this way it is exact.
    """

    def __init__(
        self, factors: Sequence[Factor], base: Point, trials: Trials, spared: Mapping[int, int]
    ) -> None:
        """`spared` has, by factor, a number whose multiples seem never to fail."""
        self.base, self.trials, self.spared = base, trials, spared
        self.open = [factor for factor, level in enumerate(base) if level]
        self.grids = [grid(factors[factor], base[factor], spared.get(factor)) for factor in self.open]
        self._lower = trials.points < base
        lowered = self._lower.sum(axis=1)
        self._at_base_otherwise = ~(trials.points > base).any(axis=1)
        # At or above a setting that failed, a pass is chance, and says nothing about a boundary.
        self.can_fail = lowered == 0
        self._sizes = [factor.size for factor in factors]
        self._beside = trials.failures_beside(base)
        for point in self._beside:
            self.can_fail |= trials.at_or_above(point)
        self._lowers_one = (lowered == 1) & ~self.can_fail
        own = self._at_base_otherwise & (lowered == 0)
        # The more factors have proved needless, the likelier the next is too (Laplace's rule of succession).
        self._needless_odds = max((len(base) - len(self.open) + 1) / max(len(self.open), 1), 1.0)
        self.chances_to_run = [self._chance_to_run(axis) for axis in range(len(self.open))]
        axes = [self._axis(axis) for axis in range(len(self.open))]
        self.posterior = Posterior(axes, trials.total(own), trials.total(self.can_fail & ~own))

    def best_step(self, seconds: tuple[float, float]) -> tuple[int, int] | None:
        """The axis to lower, and to which level. None if the base itself tells most, through the rate."""
        best, best_score = None, 0.0
        for axis, axis_grid in enumerate(self.grids):
            bits, cost = self.posterior.gains(axis, seconds)
            scores = bits / cost * axis_grid.preference * np.sqrt(self.chances_to_run[axis])
            at = int(scores.argmax())
            if scores[at] > best_score:
                best = (axis, int(axis_grid.levels[at])) if at < len(scores) - 1 else None
                best_score = scores[at]
        return best

    def next_below(self, axis: int) -> int | None:
        """The highest level below the base's that is known to pass."""
        factor = self.open[axis]
        rows = self._lower[:, factor] & self._lowers_one & (self.trials.passed > 0)
        tried = self.trials.points[rows, factor]
        return int(tried.max()) if len(tried) else None

    def passed_over(self, axis: int) -> list[int]:
        factor, trials = self.open[axis], self.trials
        rows = self._lower[:, factor] & self._lowers_one & trials.passed_over
        if not rows.any():
            return []
        # A value that has run counts as one that can, unless it cannot with the others as they are now.
        levels = trials.points[:, factor]
        blocked = set(levels[rows].tolist()) - self.ran(axis)
        return sorted(blocked | set(levels[rows & self._at_base_otherwise].tolist()))

    def valid_at(self, axis: int, level: int) -> int:
        return self.trials.total(self.trials.points[:, self.open[axis]] == level).valid

    def ran(self, axis: int) -> set[int]:
        trials = self.trials
        return set(trials.points[trials.failed + trials.passed > 0, self.open[axis]].tolist())

    def _chance_to_run(self, axis: int) -> Floats:
        axis_grid, passed_over = self.grids[axis], self.passed_over(axis)
        if not passed_over:
            return np.ones(len(axis_grid.levels))
        ran = sorted((self.ran(axis) | {int(axis_grid.levels[-1])}) - set(passed_over))
        chances = chance_to_run(axis_grid.levels, ran, passed_over)
        if axis_grid.first is None:
            return chances
        # A size must often be a multiple of something, which divides every size that ran.
        common = math.gcd(*(axis_grid.first + level for level in ran))
        divisors = np.gcd(axis_grid.levels + axis_grid.first, common)
        refuted = np.gcd(np.array(passed_over) + axis_grid.first, common)
        may_run = (refuted % np.maximum(divisors, 1)[:, None] > 0).all(axis=1)
        return np.where(may_run, np.maximum(chances, 0.5), chances)

    def _axis(self, axis: int) -> Axis:
        factor, axis_grid = self.open[axis], self.grids[axis]
        rows = self._lower[:, factor] & self._lowers_one
        passes = (self.trials.points[rows, factor] >= axis_grid.levels[:, None]) @ self.trials.passed[rows]
        prior = axis_grid.prior.copy()
        prior[0] = self._needless_odds * (_SIZE_IS_NEEDLESS if self._sizes[factor] > 2 else 1.0)
        if len(self._beside):
            prior[axis_grid.levels <= self._beside[:, factor].min()] *= _FAILED_BESIDE
        # The answer is a setting that runs.
        return Axis(prior * self.chances_to_run[axis], passes, len(prior) - 1)
