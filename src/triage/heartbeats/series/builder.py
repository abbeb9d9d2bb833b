"""The rows of one case and rank in one stream, growing into a Series."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.rows import DIGEST, MISMATCH, NO_COUNTER, Rows, Timing
from triage.heartbeats.series.columns import GrowingArray, HashTally
from triage.heartbeats.series.running_total import RunningTotal
from triage.model.heartbeats import Columns, Mismatch, Series, TextColumn

MOST_DIGESTS = 4096
_OTHER_HASHES_SHOWN = 4
_NO_TEXT = TextColumn(np.empty(0, np.int64), np.empty(0, np.int32), ())

_MOST_HASH_KEYS = 32
_FEW_ROWS = 64
# No time in seconds is this large, so such a one is in milliseconds, or finer.
_YEAR_5000 = 1e11


class SeriesBuilder:
    def __init__(self, case: str | None, rank: str | None, stream: str | None) -> None:
        self.count = self.advances = 0
        self.last = NO_COUNTER
        self.steps: int | None = None
        # The first row's counter, duration and time, which tell a copy of this series under another name.
        self.first_row = b""
        self.total: RunningTotal | None = None
        self._case, self._rank, self._stream = case, rank, stream
        self._is_timed = False
        self._mismatch: Mismatch | None = None
        self._hashes: dict[str, HashTally] = {}
        self._i, self._offset = GrowingArray(np.int64), GrowingArray(np.int64)
        self._ms, self._t = GrowingArray(np.float64), GrowingArray(np.float64)
        self._series: Series | None = None

    def add(self, rows: Rows, growth: float = 1.0) -> None:
        """`growth` is the factor by which the series is expected to grow yet."""
        i, advancing = (rows.i, rows.i) if self._counts_on(rows.i) else self._numbered(rows.i)
        if not self.count:
            self.first_row = i[:1].tobytes() + rows.ms[:1].tobytes() + rows.t[:1].tobytes()
        self._is_timed = self._is_timed or not np.isnan(rows.ms).all()
        self._add_hashes(rows, i, growth)
        self._add_columns(replace(rows, i=i), growth)
        self.count += len(i)
        self.advances += len(advancing)
        self.last = int(i[-1])
        self._series = None

    def read_times_as(self, timing: Timing, tick_ms: float, per_counter: bool) -> None:
        """A real duration, once some line has one, ends the use of timestamps."""
        if timing != (self.total.timing if self.total else Timing.DURATION):
            is_duration = timing == Timing.DURATION
            self.total = None if is_duration else RunningTotal(timing, self.count, tick_ms, per_counter)

    def tells_as_much_as(self, other: SeriesBuilder) -> bool:
        """Whether a copy of some of these iterations could add nothing to them."""
        return (
            self.count >= other.count
            and self._is_timed >= other._is_timed
            and all(
                key in self._hashes and self._hashes[key].has_every_value_of(tally)
                for key, tally in other._hashes.items()
            )
        )

    def series(self) -> Series:
        if self._series is None:
            self._series = Series(
                case=self._case,
                rank=self._rank,
                count=self.count,
                last=self.last,
                advances=self.advances,
                digests=tuple(self._hashes[DIGEST].groups) if DIGEST in self._hashes else (),
                mismatch=self._mismatch,
                other_hashes={
                    key: tuple(group.value for group in tally.groups[:_OTHER_HASHES_SHOWN])
                    for key, tally in self._hashes.items()
                    if key not in (DIGEST, MISMATCH)
                },
                columns=self._columns(),
                stream=self._stream,
                steps=self.steps,
            )
        return self._series

    def _columns(self) -> Columns:
        texts = {key: tally.column() for key, tally in self._hashes.items()}
        digests = texts.get(DIGEST, _NO_TEXT)
        ms = self.total.durations() if self.total and self.total.is_total else self._ms.view()
        return Columns(
            self._i.view(), ms, self._t.view(), self._offset.view(), digests.rows, digests.codes, texts
        )

    def _counts_on(self, i: NDArray[np.int64]) -> bool:
        """The usual case in a live trial, told without NumPy, whose calls cost more than a few rows do."""
        return len(i) <= _FEW_ROWS and i.tolist() == list(range(self.last + 1, self.last + 1 + len(i)))

    def _numbered(self, i: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """A counter for every row, and those that differ from the one before."""
        if i.min() == NO_COUNTER:
            i = np.where(i == NO_COUNTER, np.arange(self.count, self.count + len(i)), i)
        return i, i[i != np.concatenate(([self.last], i[:-1]))]

    def _add_columns(self, rows: Rows, growth: float) -> None:
        ms, t = np.where(np.isinf(rows.ms), np.nan, rows.ms), _in_seconds(rows.t)
        if self.total:
            self.total.add(1000 * t if self.total.timing == Timing.TIMESTAMP else ms, rows.i, growth)
        self._i.extend(rows.i, growth)
        self._ms.extend(ms, growth)
        self._t.extend(t, growth)
        self._offset.extend(rows.offset, growth)

    def _add_hashes(self, rows: Rows, i: NDArray[np.int64], growth: float) -> None:
        for key, column in rows.texts.items():
            where = np.flatnonzero(column)
            has_room = key in self._hashes or key in (DIGEST, MISMATCH) or len(self._hashes) < _MOST_HASH_KEYS
            if not len(where) or not has_room:
                continue
            if key not in self._hashes:
                self._hashes[key] = HashTally(MOST_DIGESTS)
            self._hashes[key].add(column[where].tolist(), where + self.count, i[where], growth)
            if key == MISMATCH and self._mismatch is None:
                digest = rows.texts[DIGEST][where[0]] if DIGEST in rows.texts else None
                self._mismatch = Mismatch(
                    int(i[where[0]]), column[where[0]].decode(), digest and digest.decode()
                )


def rows_of(series: Series, start: int = 0, stop: int | None = None) -> Rows:
    """Rows from which a builder would build that part of the series again."""
    columns = series.columns
    rows = Rows(columns.offset, columns.i, columns.ms, columns.t, {}).take(slice(start, stop))
    texts = {key: np.empty(len(rows), object) for key in columns.texts}
    for key, text in columns.texts.items():
        inside = slice(*np.searchsorted(text.rows, (start, start + len(rows))))
        values = np.array([value.encode() for value in text.values], object)
        texts[key][text.rows[inside] - start] = values[text.codes[inside]]
    return replace(rows, texts=texts)


def series_from(rows: Rows, like: Series) -> Series:
    builder = SeriesBuilder(like.case, like.rank, like.stream)
    builder.add(rows)
    return builder.series()


def _in_seconds(t: NDArray[np.float64]) -> NDArray[np.float64]:
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if not (is_finer := t > _YEAR_5000).any():
            break
        t = np.where(is_finer, t / 1000, t)
    return t
