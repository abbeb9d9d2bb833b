"""Tells a script that numbers its lines, as in `7: step 7`, from srun's labels, which look the same."""

from collections import defaultdict
from itertools import pairwise

from triage.heartbeats.rows import Confidence, LineKind, Rows, SeriesKey, in_stream_order

_LINES_TO_TELL = 3


class LineNumbers:
    def __init__(self, are_known: bool) -> None:
        self._are_known = are_known
        # The label and the counter of the first labelled lines of each kind.
        self._first: dict[LineKind, list[tuple[int, int]]] = defaultdict(list)
        # The first lines were then filed under ranks, so the streams must be read again.
        self.were_just_found = False

    def without_false_ranks(self, batch: dict[SeriesKey, Rows]) -> dict[SeriesKey, Rows]:
        if not self._are_known:
            self._look_at(batch)
            return batch
        parts: dict[SeriesKey, list[Rows]] = defaultdict(list)
        for key, rows in batch.items():
            parts[key._replace(rank=None)].append(rows)
        return {key: in_stream_order(pieces) for key, pieces in parts.items()}

    def _look_at(self, batch: dict[SeriesKey, Rows]) -> None:
        """Ranks repeat each other's counters. Here the label goes up by one just as the counter rises."""
        labelled = []
        for (kind, _, rank), rows in batch.items():
            is_label = rank and rank.isdecimal() and len(rank) < 6 and kind.confidence >= Confidence.STEP
            if rank and is_label and len(self._first[kind]) < _LINES_TO_TELL:
                for row in range(min(len(rows), _LINES_TO_TELL)):
                    labelled.append((int(rows.offset[row]), kind, int(rank), int(rows.i[row])))
        for _, kind, label, counter in sorted(labelled):
            first = self._first[kind]
            first.append((label, counter))
            if len(first) == _LINES_TO_TELL:
                self.were_just_found |= all(b[0] == a[0] + 1 and b[1] > a[1] for a, b in pairwise(first))
