"""How a number has changed from line to line, which tells a counter from a reading."""

from dataclasses import dataclass

import numpy as np

from triage.heartbeats.rows import NO_COUNTER, Rows


@dataclass
class Trend:
    first: int = NO_COUNTER
    last: int = NO_COUNTER
    rises: int = 0
    falls: int = 0
    # How far it has counted, over all its restarts.
    distance: int = 0
    last_rise: int = 0
    # Rises that are as large as the one before.
    even_rises: int = 0
    end: int | None = None
    # Offsets in its stream.
    first_seen: int = 0
    last_seen: int = 0

    def add(self, rows: Rows) -> Rows:
        """Returns the rows whose number differs from the one before."""
        is_first = self.last == NO_COUNTER
        if is_first:
            self.first, self.first_seen = int(rows.i[0]), int(rows.offset[0])
        changes = np.diff(rows.i, prepend=self.first if is_first else self.last)
        rises, is_fall = changes[changes > 0], changes < 0
        self.rises += len(rises)
        self.distance += int(rises.sum())
        self.even_rises += int(np.count_nonzero(np.diff(rises, prepend=self.last_rise) == 0))
        self.last_rise = int(rises[-1]) if len(rises) else self.last_rise
        self.last, self.last_seen, self.end = int(rows.i[-1]), int(rows.offset[-1]), rows.end
        if len(rises) + is_first == len(rows):
            return rows
        self.falls += int(np.count_nonzero(is_fall))
        self.distance += int(rows.i[is_fall].clip(0).sum())
        changes[0] |= is_first
        return rows.take(np.flatnonzero(changes))

    def has_reached(self, end: int, counts_each_step: bool) -> bool:
        """A loop that prints every tenth step, or counts from 0, never prints its total. A bar does."""
        if counts_each_step or not self.rises:
            return self.last >= end
        return self.last + self.last_rise > end or (self.first == 0 and self.last + self.last_rise == end)
