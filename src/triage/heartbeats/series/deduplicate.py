"""One lane as two streams tell it. An iteration that both hold counts once."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.rows import NO_COUNTER, Rows, joined, text_column
from triage.heartbeats.series.builder import SeriesBuilder, rows_of, series_from
from triage.model.heartbeats import Series

Counters = NDArray[np.int64]


class _Unmatched:
    """The latest counters of one stream that the other has not shown yet."""

    def __init__(self) -> None:
        self.highest_forgotten = NO_COUNTER
        self.length = 0
        self._pieces: deque[Counters] = deque()

    def extend(self, counters: Counters, window: int) -> None:
        self._pieces.append(counters)
        self.length += len(counters)
        if len(self._pieces) > 64 or self.length > 2 * window:
            kept = self.take()
            if len(kept) > window:
                self.highest_forgotten = max(self.highest_forgotten, int(kept[:-window].max()))
            self._pieces.append(kept[-window:].copy())
            self.length = len(self._pieces[0])

    def is_just(self, counters: Counters) -> bool:
        """The usual case, told cheaply: one poll brought the same lines in both streams."""
        is_one_piece = len(self._pieces) == 1 and self.highest_forgotten == NO_COUNTER
        return is_one_piece and self._pieces[0].tobytes() == counters.tobytes()

    def take(self) -> Counters:
        counters = np.concatenate(self._pieces) if self._pieces else np.empty(0, np.int64)
        self.clear()
        return counters

    def clear(self) -> None:
        self._pieces.clear()
        self.length = 0


class Deduplicator:
    """Counts, as rows arrive and in bounded memory, how many advances the two tracks share."""

    def __init__(self, keep_rows: bool) -> None:
        self.builders: dict[int, SeriesBuilder] = {}
        self._keep_rows = keep_rows
        self._unmatched = (_Unmatched(), _Unmatched())
        self._shared = 0
        self._series: Series | None = None

    def note(self, side: int, advancing: Counters, window: int) -> None:
        """Side 0 is the preferred stream. `window` is how far one may lead the other."""
        self._series = None
        mine, theirs = self._unmatched[side], self._unmatched[1 - side]
        if theirs.is_just(advancing):
            self._shared += len(advancing)
            mine.clear()
            theirs.clear()
            return
        fresh = advancing
        if not self._keep_rows and not mine.length and theirs.highest_forgotten != NO_COUNTER:
            # With no rows to look back on, whatever lags this far is taken for a copy.
            is_late = fresh <= theirs.highest_forgotten
            self._shared += min(int(is_late.sum()), self.builders[1 - side].advances - self._shared)
            fresh = fresh[~is_late]
        if theirs.length and len(fresh):
            fresh = self._cancel(fresh, side, window)
        if len(fresh):
            mine.extend(fresh, window)

    def series(self) -> Series:
        if len(self.builders) == 1:
            return next(iter(self.builders.values())).series()
        if self._series is None:
            self._series = self._merge(self.builders[0], self.builders[1])
        return self._series

    def _cancel(self, counters: Counters, side: int, window: int) -> Counters:
        """Both streams keep their order, so whatever precedes a match can never be matched later."""
        theirs = self._unmatched[1 - side]
        waiting = theirs.take()
        mine_at, theirs_at = _matches(counters, waiting)
        self._shared += len(mine_at)
        if len(mine_at):
            self._unmatched[side].clear()
            counters, waiting = counters[mine_at.max() + 1 :], waiting[theirs_at.max() + 1 :]
            if not len(waiting):
                theirs.highest_forgotten = NO_COUNTER
        if len(waiting):
            theirs.extend(waiting, window)
        return counters

    def _merge(self, preferred: SeriesBuilder, other: SeriesBuilder) -> Series:
        for whole, part in ((preferred, other), (other, preferred)):
            if part.advances == self._shared and whole.tells_as_much_as(part):
                return whole.series()
        base, extra = sorted((preferred.series(), other.series()), key=lambda series: -series.count)
        return _merge_rows(base, extra) if self._keep_rows else self._merge_totals(base, extra)

    def _merge_totals(self, base: Series, extra: Series) -> Series:
        advances = base.advances + extra.advances - self._shared
        known = {group.value for group in base.digests}
        return replace(
            base,
            count=advances + max(base.count - base.advances, extra.count - extra.advances),
            advances=advances,
            last=base.last if extra.advances == self._shared else max(base.last, extra.last),
            digests=base.digests + tuple(group for group in extra.digests if group.value not in known),
            mismatch=base.mismatch or extra.mismatch,
            other_hashes={**extra.other_hashes, **base.other_hashes},
        )


def _merge_rows(base: Series, extra: Series) -> Series:
    ours, theirs = rows_of(base), rows_of(extra)
    ours_at, theirs_at = _matches(ours.i, theirs.i)
    only_theirs = theirs.take(np.setdiff1d(np.arange(len(theirs)), theirs_at, assume_unique=True))
    # Offsets point into one stream, so a row from the other takes that of the row before it.
    only_theirs = replace(only_theirs, offset=np.zeros(len(only_theirs), np.int64))
    rows = joined([_filled(ours, ours_at, theirs.take(theirs_at)), only_theirs])
    if all((np.diff(side.i) >= 0).all() for side in (ours, theirs)):
        rows = rows.take(np.argsort(rows.i, kind="stable"))
    elif len(only_theirs) and not np.isnan(rows.t).any():
        rows = rows.take(np.argsort(rows.t, kind="stable"))
    merged = series_from(replace(rows, offset=np.maximum.accumulate(rows.offset)), base)
    shared = len(_matches(_advancing(ours.i), _advancing(theirs.i))[0])
    return replace(merged, advances=base.advances + extra.advances - shared)


def _filled(rows: Rows, at: NDArray[np.intp], copies: Rows) -> Rows:
    """The rows, with what they lack taken from their copies."""
    ms, t = rows.ms.copy(), rows.t.copy()
    ms[at] = np.where(np.isnan(ms[at]), copies.ms, ms[at])
    t[at] = np.where(np.isnan(t[at]), copies.t, t[at])
    texts = dict(rows.texts)
    for key, theirs in copies.texts.items():
        ours = texts[key] = text_column(rows, key)
        ours[at] = np.where(ours[at].astype(bool), ours[at], theirs)
    return Rows(rows.offset, rows.i, ms, t, texts)


def _advancing(i: Counters) -> Counters:
    advancing: Counters = i[np.concatenate(([True], i[1:] != i[:-1]))]
    return advancing


def _matches(ours: Counters, theirs: Counters) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs the k-th occurrence of each counter on one side with the k-th on the other."""
    shorter = min(len(ours), len(theirs))
    if np.array_equal(ours[:shorter], theirs[:shorter]):
        return np.arange(shorter), np.arange(shorter)
    our_order, their_order = np.argsort(ours, kind="stable"), np.argsort(theirs, kind="stable")
    ours, theirs = ours[our_order], theirs[their_order]
    occurrence = np.arange(len(ours)) - np.searchsorted(ours, ours)
    partner = np.searchsorted(theirs, ours) + occurrence
    is_paired = partner < np.searchsorted(theirs, ours, side="right")
    return our_order[is_paired], their_order[partner[is_paired]]
