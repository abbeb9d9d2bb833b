"""Holds back the many numbers of a log that never rise, so that they cost no series."""

from collections.abc import Sequence

import numpy as np

from triage.heartbeats.rows import Confidence, Iteration, Rows, SeriesKey, in_stream_order, rows_from

_MOST_ADMITTED = 2048
MOST_WAITING = 2048


class Admission:
    def __init__(self) -> None:
        self.admitted: set[SeriesKey] = set()
        # The latest row of each series that has not risen yet.
        self.waiting: dict[SeriesKey, Rows | tuple[int, Iteration]] = {}

    def admit(
        self, key: SeriesKey, parts: list[Rows], offsets: Sequence[int], iterations: Sequence[Iteration]
    ) -> Rows | None:
        """The series' new rows, from the one before its first rise on. They come as columns and singly."""
        is_open = key.kind.confidence >= Confidence.STEP or key in self.admitted
        earlier = self.waiting.pop(key, None)
        # Most are single lines of chatter, for which NumPy would be too slow.
        if not (is_open or parts or isinstance(earlier, Rows)):
            values = [each.i for each in ([earlier[1], *iterations] if earlier else iterations)]
            if values == sorted(values, reverse=True):
                self.waiting[key] = (offsets[-1], iterations[-1])
                return None
        if isinstance(earlier, tuple):
            earlier = rows_from(earlier[:1], earlier[1:])
        later = rows_from(offsets, iterations) if offsets else None
        rows = in_stream_order([part for part in (earlier, *parts, later) if part])
        if not is_open:
            rises = np.flatnonzero(np.diff(rows.i) > 0)
            if not len(rises) or len(self.admitted) >= _MOST_ADMITTED:
                self.waiting[key] = rows.take(np.array([-1]))
                return None
            rows = rows.take(slice(int(rises[0]), None))
            self.admitted.add(key)
        return rows
