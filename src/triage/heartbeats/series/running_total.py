"""Durations from a time that only rises: a running total such as `elapsed`, or the time of day."""

import math

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.rows import Timing
from triage.heartbeats.series.columns import GrowingArray

# By chance, durations rise this many times in a row once in 40,320 runs.
_CONVINCING_RISES = 7
_FEWEST_RISES = 2
# A script may set its total back once, after a warm-up.
_RISES_PER_FALL = 15
# A coarse clock is read only this many ticks apart, which bounds its error.
_TICKS = 4


class RunningTotal:
    """Keeps the steps between the values. With `per_counter`, each is divided by the counter's step."""

    def __init__(self, timing: Timing, untimed_rows: int, tick_ms: float, per_counter: bool) -> None:
        self.timing = timing
        self._window, self._per_counter = _TICKS * tick_ms, per_counter
        self._rises = self._repeats = self._falls = 0
        # Each a counter and a value: the first row, the latest, and the latest that ended a step.
        self._first = self._last = self._mark = (math.nan, math.nan)
        self._steps = GrowingArray(np.float64)
        self._steps.extend(np.full(untimed_rows, np.nan))

    @property
    def is_certain(self) -> bool:
        return self.timing >= Timing.TOTAL

    @property
    def is_possible(self) -> bool:
        return self._rises >= _RISES_PER_FALL * self._falls and (
            self._rises > self._repeats or self._rises >= _CONVINCING_RISES
        )

    @property
    def is_total(self) -> bool:
        if self.is_certain or not self.is_possible:
            return self.is_certain
        (first_i, first), (last_i, last) = self._first, self._last
        has_doubled = last >= 2 * first or self._falls > 0
        if self.timing == Timing.TOTAL_IF_RISING:
            return self._rises >= (_FEWEST_RISES if has_doubled else _CONVINCING_RISES)
        # A log that starts in mid-run: the total is then about the counter times the step.
        is_proportional = 3 * (last - first) * last_i >= last * (last_i - first_i) > 0
        return self._rises >= 2 * _FEWEST_RISES and (has_doubled or is_proportional)

    def durations(self) -> NDArray[np.float64]:
        return self._steps.view()

    def add(self, values: NDArray[np.float64], i: NDArray[np.int64], growth: float) -> None:
        is_timed = ~np.isnan(values)
        if is_timed.all():
            steps = self._steps_between(values, i)
        else:
            steps = np.full(len(values), np.nan)
            if is_timed.any():
                steps[is_timed] = self._steps_between(values[is_timed], i[is_timed])
        self._steps.extend(steps, growth)

    def _steps_between(self, values: NDArray[np.float64], i: NDArray[np.int64]) -> NDArray[np.float64]:
        is_clock = self.timing >= Timing.CLOCK
        with np.errstate(all="ignore"):
            before = np.concatenate(([self._last[1]], values[:-1]))
            if not self.is_certain:
                self._count(values - before, i)
            marks = np.flatnonzero(self._ticks(values) != self._ticks(before))
            at, counters = values[marks], i[marks]
            elapsed, spans = np.diff(at, prepend=self._mark[1]), np.diff(counters, prepend=self._mark[0])
            # A total that starts anew is one iteration's time only at the start of a loop.
            fresh = np.where((counters <= 1) & (not is_clock), at, np.nan)
            divisors = np.where(spans > 0, spans, np.nan if is_clock else 1) if self._per_counter else 1
            steps = np.full(len(values), np.nan)
            steps[marks] = np.where(elapsed >= 0, elapsed / divisors, fresh)
        self._first = (float(i[0]), float(values[0])) if math.isnan(self._first[1]) else self._first
        self._last = (float(i[-1]), float(values[-1]))
        self._mark = (float(counters[-1]), float(at[-1])) if len(marks) else self._mark
        return steps

    def _ticks(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.floor(values / self._window) if self._window else values

    def _count(self, changes: NDArray[np.float64], i: NDArray[np.int64]) -> None:
        starts_over = np.diff(i, prepend=self._last[0]) < 0
        self._falls += int(np.count_nonzero((changes < 0) & ~starts_over))
        self._rises += int(np.count_nonzero(changes > 0))
        self._repeats += int(np.count_nonzero(changes == 0))
