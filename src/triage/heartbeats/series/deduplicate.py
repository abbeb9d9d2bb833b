"""One series as two streams tell it. An iteration that both hold counts once."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.rows import DIGEST, Rows, joined, text_column
from triage.heartbeats.series.builder import SeriesBuilder, rows_of, series_from
from triage.model.heartbeats import Series

Counters = NDArray[np.int64]


class Deduplicator:
    def __init__(self) -> None:
        # By side: 0 is the preferred stream.
        self.builders: dict[int, SeriesBuilder] = {}
        # For each side, how many of its rows the other is known to hold, and within how many of its own.
        self._found = {0: (0, 0), 1: (0, 0)}
        self._merged: tuple[list[Series], Series] | None = None

    def series(self) -> Series:
        if len(self.builders) == 1:
            return next(iter(self.builders.values())).series()
        for side in (1, 0):
            if self._is_copy(side):
                return self.builders[1 - side].series()
        both = sorted((self.builders[side].series() for side in (0, 1)), key=lambda series: -series.count)
        if self._merged is None or self._merged[0] != both:
            self._merged = (both, merged(*both))
        return self._merged[1]

    def _is_copy(self, side: int) -> bool:
        """The usual case, in which one stream adds nothing. Only rows that are new are compared."""
        part, whole = self.builders[side], self.builders[1 - side]
        if not whole.tells_as_much_as(part):
            return False
        found, within = self._found[side]
        fresh = part.series().columns.i[found:]
        places = _matches(fresh, whole.series().columns.i[within:])[1]
        if 0 < len(fresh) == len(places):
            self._found[side] = (part.count, within + int(places.max()) + 1)
        return len(fresh) == len(places)


def merged(base: Series, extra: Series) -> Series:
    """Rows with the same counter become one, unless that would hide a digest that differs."""
    ours, theirs = rows_of(base), rows_of(extra)
    ours_at, theirs_at = _matches(ours.i, theirs.i)
    mine, other = text_column(ours, DIGEST)[ours_at], text_column(theirs, DIGEST)[theirs_at]
    is_copy = (mine == other) | ~mine.astype(bool) | ~other.astype(bool)
    ours_at, theirs_at = ours_at[is_copy], theirs_at[is_copy]
    only_theirs = theirs.take(np.setdiff1d(np.arange(len(theirs)), theirs_at, assume_unique=True))
    # Offsets point into one stream, so a row from the other takes that of the row before it.
    only_theirs = replace(only_theirs, offset=np.zeros(len(only_theirs), np.int64))
    rows = joined([_filled(ours, ours_at, theirs.take(theirs_at)), only_theirs])
    if all((np.diff(side.i) >= 0).all() for side in (ours, theirs)):
        rows = rows.take(np.argsort(rows.i, kind="stable"))
    elif len(only_theirs) and not np.isnan(rows.t).any():
        rows = rows.take(np.argsort(rows.t, kind="stable"))
    both = series_from(replace(rows, offset=np.maximum.accumulate(rows.offset)), base)
    shared = len(_matches(_advancing(ours.i), _advancing(theirs.i))[0])
    return replace(both, advances=base.advances + extra.advances - shared)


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
