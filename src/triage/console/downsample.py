"""A series cut down to a chart's columns. Each keeps its least and greatest value, so no spike is lost."""

from __future__ import annotations

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from triage.model.heartbeats import Series

Floats = NDArray[np.float64]

NARROWEST_WINDOW = 8
# Beyond this a float cannot tell one iteration from the next.
_LARGEST_COUNTER = 2**52
_POSITIONS: WeakKeyDictionary[Series, NDArray[np.int64]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Window:
    """Iterations, both ends included."""

    first: int
    last: int

    @property
    def length(self) -> int:
        return max(self.last - self.first, 1)

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2

    def holds(self, position: int) -> bool:
        return self.first <= position <= self.last

    def column(self, position: int, columns: int) -> int:
        return min((position - self.first) * columns // self.length, columns - 1)

    def part(self, middle: int, length: int) -> Window | None:
        """So much of it, as near that middle as it can be. None for all of it."""
        length = max(length, NARROWEST_WINDOW)
        first = max(min(middle - length // 2, self.last - length), self.first)
        return Window(first, first + length) if length < self.length else None


def positions(series: Series) -> NDArray[np.int64]:
    """The counter, or the row where the counter goes back."""
    if series not in _POSITIONS:
        i = series.columns.i
        rises = not len(i) or (
            i[0] > -_LARGEST_COUNTER and i[-1] < _LARGEST_COUNTER and (i[1:] >= i[:-1]).all()
        )
        _POSITIONS[series] = i if rises else np.arange(len(i))
    return _POSITIONS[series]


def extent(all_series: list[Series], growing: bool) -> Window:
    """A growing one ends at a round number, so that the curve does not shift with each snapshot."""
    ends = [(int(x[0]), int(x[-1])) for x in map(positions, all_series) if len(x)] or [(0, 1)]
    first, last = min(first for first, _ in ends), max(last for _, last in ends)
    if growing:
        step = round_step((last - first) / 5)
        last = (last // step + 1) * step
    return Window(first, max(last, first + 1))


def round_step(at_least: float) -> int:
    """1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(max(at_least, 1)))
    return int(next(step * power for step in (1, 2, 5, 10) if step * power >= at_least))


def times_in(series: Series, window: Window) -> Floats:
    first, stop = np.searchsorted(positions(series), (window.first, window.last + 1))
    ms = series.columns.ms[first:stop]
    return ms[np.isfinite(ms)]


def envelope(series: Series, window: Window, columns: int) -> tuple[Floats, Floats]:
    """The least and the greatest time in each column, NaN where it has none."""
    starts = [window.first - (-column * window.length // columns) for column in range(columns)]
    edges = np.searchsorted(positions(series), [*starts, window.last + 1])
    filled = edges[1:] > edges[:-1]
    low, high = np.full((2, columns), np.nan)
    if filled.any():
        ms = series.columns.ms[: edges[-1]]
        low[filled] = np.fmin.reduceat(ms, edges[:-1][filled])
        high[filled] = np.fmax.reduceat(ms, edges[:-1][filled])
    unusable = ~(np.isfinite(low) & np.isfinite(high))
    low[unusable] = high[unusable] = np.nan
    return low, high


def joined(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """With a line through the empty columns between two points, and no break from a column to the next."""
    known = np.flatnonzero(~np.isnan(low))
    if not len(known):
        return low, high
    every = np.arange(len(low))
    low, high = (np.interp(every, known, each[known], np.nan, np.nan) for each in (low, high))
    # The higher of two neighbours reaches down, so a spike is one column wide.
    lowest_neighbour = np.fmin(np.append(high[1:], np.nan), np.append(np.nan, high[:-1]))
    return np.where(np.isnan(low), np.nan, np.fmin(low, lowest_neighbour)), high
