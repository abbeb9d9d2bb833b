"""The smallest setting that still fails."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from triage.model.search import Factor, SearchState
from triage.searches.engine import MOST_CLEAN_TRIALS, Count, Engine, Outcome
from triage.searches.shrink.grid import LIST_SIZE
from triage.searches.shrink.multiples import is_unlike, sizes_of
from triage.searches.shrink.progress import ShrinkProgress, is_rarer, looks_rarer
from triage.searches.shrink.standing import Point, Standing, Trials, moved

# The values as text, in the order of the factors.
Values = tuple[str, ...]

# Failures that are waited for at the original and at the answer, and how many if their rates seem to differ.
_ORIGINAL_FAILURES, _FAILURES, _FAILURES_TO_COMPARE = 2, 3, 6
# From this probability on, the answer is confirmed, and a factor is tried with the others at their largest.
_LIKELY = 0.8
# At the end, so many of a range's roundest lower values get a trial. Those of a list all get several.
_RANGE_SAMPLES = 2


class Shrink(Engine[Values]):
    """It moves only to settings that it has seen fail, so whatever it gives is one of those."""

    def __init__(self, factors: Sequence[Factor], confidence: float = 0.95) -> None:
        self.factors = tuple(factors)
        self._original = tuple(factor.size - 1 for factor in factors)
        super().__init__(self._values(self._original), confidence)
        self._smallest = self._original
        self._points: dict[Values, Point] = {}
        self._cached: Standing | None = None

    def _start_name(self) -> str:
        return "The original setting"

    def _values(self, point: Point) -> Values:
        return tuple(map(Factor.value, self.factors, point))

    def _point(self, values: Values) -> Point:
        return self._points.get(values) or tuple(map(Factor.level, self.factors, values))

    def _count_at(self, point: Point) -> Count:
        return self.count(self._values(point))

    def _can_run(self, point: Point) -> bool:
        return not self.is_passed_over(self._values(point))

    def _learn(self, setting: Values, outcome: Outcome) -> None:
        point = self._points[setting] = self._point(setting)
        if outcome == "failed" and all(new <= old for new, old in zip(point, self._smallest, strict=True)):
            self._smallest = point
        self._cached = None

    def _standing(self) -> Standing:
        if self._cached is None:
            counts, by_point = self._counts.values(), self._by_point()
            points, spared = np.array(list(self._points.values())), dict[int, int]()
            passed = np.array([count.passed for count in counts])
            for factor in range(len(self.factors)):
                sizes = sizes_of(self.factors, factor, self._smallest, by_point)
                if sizes and (rule := sizes.spared_multiple()):
                    spared[factor] = rule[0]
                    # These passes say nothing of the boundary or the rate.
                    levels = points[:, factor]
                    passed[((levels + sizes.numbers.first) % rule[0] == 0) & (levels > 0)] = 0
            failed = np.array([count.failed for count in counts])
            passed_over = [count.lost > 0 and not self._can_run(point) for point, count in by_point.items()]
            trials = Trials(points, failed, passed, np.array(passed_over))
            self._cached = Standing(self.factors, self._smallest, trials, spared)
        return self._cached

    def _is_settled(self) -> bool:
        return self._standing().posterior.smallest_probability >= min(self.confidence, 1 - 1e-9)

    def _choose(self, running: Sequence[Values], built: Values | None) -> Values | None:
        points = [self._point(setting) for setting in running]
        if self._lacks_failures(self._original, _ORIGINAL_FAILURES):
            return self.start
        if self._is_settled():
            chosen = min(self._checks(), key=points.count, default=None)
        elif self._is_worth_confirming() and self._smallest not in points:
            chosen = self._smallest
        else:
            chosen = self._step(points)
        return None if chosen is None else self._values(chosen)

    def _is_worth_confirming(self) -> bool:
        """Failures that are owed anyway come early, since a known rate makes each pass count for more."""
        is_likely = self._standing().posterior.smallest_probability >= _LIKELY
        return is_likely and self._lacks_failures(self._smallest, _FAILURES)

    def _step(self, running: Sequence[Point]) -> Point:
        standing = self._standing()
        base = self._combined(standing) or standing.base
        if base != standing.base and running.count(base) < 1 / standing.posterior.rate - 0.5:
            return base
        if running or base != standing.base:
            # Counted as passes, their likeliest outcome, so that the next worker asks something else.
            others = [point for point in running if point != base]
            trials = standing.trials.with_passes(others) if others else standing.trials
            standing = Standing(self.factors, base, trials, standing.spared)
        step = standing.best_step(self._trial_seconds())
        if step is None:
            return base
        axis, level = step
        alone = moved(base, standing.open[axis], level)
        wide = moved(self._original, standing.open[axis], level)
        is_likely_needed = standing.posterior.probabilities(axis)[-1] >= _LIKELY
        if is_likely_needed and self._count_at(alone).valid and self._is_open(wide):
            return wide
        return alone

    def _combined(self, standing: Standing) -> Point | None:
        """Workers lower different factors at once. What each of them found is then tried together."""

        def is_promising(point: Point) -> bool:
            passes = standing.trials.total(standing.trials.at_or_above(point) & ~standing.can_fail).passed
            return passes * standing.posterior.rate < 2 and self._can_run(point)

        lowered = (
            np.minimum(other, standing.base) for other in standing.trials.failures_beside(standing.base)
        )
        promising = [point for point in lowered if is_promising(tuple(point.tolist()))]
        if not promising:
            return None
        combined = tuple(np.min(promising, axis=0).tolist())
        return combined if is_promising(combined) else None

    def _is_open(self, point: Point) -> bool:
        return not self._count_at(point).failed and self._can_run(point)

    def _lacks_failures(self, point: Point, failures: int) -> bool:
        count = self._count_at(point)
        return count.failed < failures and count.valid < MOST_CLEAN_TRIALS and self._can_run(point)

    def _checks(self) -> Iterator[Point]:
        """The trials that are still owed to confirm the answer, and to test what the posterior assumes."""
        standing, answer = self._standing(), self._smallest
        original, own = self.count(self.start), self._count_at(answer)
        is_unclear = looks_rarer(own, original) and not is_rarer(own, original)
        for point, failures in ((answer, _FAILURES), (self._original, _ORIGINAL_FAILURES)):
            if self._lacks_failures(point, _FAILURES_TO_COMPARE if is_unclear else failures):
                yield point
        for axis, factor in enumerate(standing.open):
            yield from self._untried_below(standing, axis)
            yield from self._owed_to_multiples(standing, factor)
            # A failure here shows that larger values of the other factors can stand in for this one.
            if (below := standing.next_below(axis)) is not None:
                wide = moved(self._original, factor, below)
                if self._is_open(wide) and self._count_at(wide).valid * standing.posterior.rate < 0.7:
                    yield wide
            # Only passes here show that the failure is not monotone.
            above = moved(answer, factor, min(answer[factor] + 1, self._original[factor]))
            if self._lacks_failures(above, 1) and not is_unlike(self._count_at(above), own):
                yield above

    def _untried_below(self, standing: Standing, axis: int) -> Iterator[Point]:
        """These may fail though a larger value passed, or run now that the other factors are smaller."""
        factor, grid = standing.open[axis], standing.grids[axis]
        is_list = self.factors[factor].size <= LIST_SIZE
        roundest = np.argsort(-grid.preference[:-1], kind="stable")[: None if is_list else _RANGE_SAMPLES]
        trials = max(round(2 / standing.posterior.rate) - 1, 1) if is_list else 1
        for level in sorted({0, int(grid.levels[-2]), *grid.levels[roundest].tolist()}):
            point = moved(standing.base, factor, level)
            if standing.valid_at(axis, level) < trials and self._can_run(point):
                yield point

    def _owed_to_multiples(self, standing: Standing, factor: int) -> Iterator[Point]:
        sizes = sizes_of(self.factors, factor, standing.base, self._by_point())
        if sizes is None:
            return
        for level, passes in sizes.owed_below(standing.posterior.rate):
            point = moved(standing.base, factor, level)
            if sizes.counts.get(level, Count()).valid < passes and self._may_run(point):
                yield point
        if (spared := sizes.spared_multiple()) and spared[1] is not None:
            point = moved(standing.base, factor, spared[1])
            if self._can_run(point):
                yield point

    def _may_run(self, point: Point) -> bool:
        """A spot check is not worth the trials that prove a setting unable to run."""
        count = self._count_at(point)
        return not count.never_ran and count.lost_in_a_row < (4 if count.valid else 2)

    def _by_point(self) -> dict[Point, Count]:
        return {self._points[setting]: count for setting, count in self._counts.items()}

    def _state(self) -> SearchState:
        standing = self._standing()
        posterior = standing.posterior
        progress = ShrinkProgress(self.factors, self._original, self._by_point(), standing)
        if self._is_settled():
            checks = len(list(self._checks()))
            return progress.state("confirming" if checks else "found", math.ceil(checks / posterior.rate))
        checks = _FAILURES + min(len(standing.open), 2)
        return progress.state(
            "searching", math.ceil(posterior.trials_left(self.confidence) + checks / posterior.rate)
        )
