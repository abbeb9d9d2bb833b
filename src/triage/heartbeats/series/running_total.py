"""A time such as `elapsed`, which is a duration in one script and a running total in another."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.series.columns import GrowingArray

# By chance, durations rise this many times in a row once in 40,320 runs.
_CONVINCING_RISES = 7
_FEWEST_RISES = 2


class RunningTotal:
    """Keeps the steps between the values for as long as they never fall."""

    def __init__(self, is_certain: bool, untimed_rows: int) -> None:
        self.is_certain = is_certain
        self._has_fallen = False
        self._rises = self._repeats = 0
        self._first = self._last = math.nan
        self._steps = GrowingArray(np.float64)
        self._steps.extend(np.full(untimed_rows, np.nan))

    @property
    def is_possible(self) -> bool:
        return not self._has_fallen and self._rises > self._repeats

    @property
    def is_total(self) -> bool:
        has_doubled = self._rises >= _FEWEST_RISES and self._last >= 2 * self._first
        return self.is_certain or (self.is_possible and (has_doubled or self._rises >= _CONVINCING_RISES))

    def durations(self) -> NDArray[np.float64]:
        return self._steps.view()

    def add(self, values: NDArray[np.float64], starts_over: NDArray[np.bool_], growth: float) -> None:
        if self._has_fallen:
            return
        timed = np.flatnonzero(~np.isnan(values))
        steps = np.full(len(values), np.nan)
        if len(timed):
            steps[timed] = self._steps_between(values[timed], starts_over[timed])
        self._steps.extend(steps, growth)

    def _steps_between(
        self, values: NDArray[np.float64], starts_over: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        with np.errstate(over="ignore"):
            steps = np.diff(values, prepend=self._last)
        falls = steps < 0
        self._has_fallen = not self.is_certain and bool((falls & ~starts_over).any())
        self._rises += int(np.count_nonzero(steps > 0))
        self._repeats += int(np.count_nonzero(steps == 0))
        self._first = float(values[0]) if math.isnan(self._first) else self._first
        self._last = float(values[-1])
        return np.where(falls | np.isnan(steps), values, steps)
