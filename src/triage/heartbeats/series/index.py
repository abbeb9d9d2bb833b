"""The series of one or two streams, and which of them are the trial's iterations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from triage.heartbeats.rows import FEWEST_LINES, MISMATCH, Confidence, Rows, SeriesKey, Total, in_stream_order
from triage.heartbeats.series.builder import SeriesBuilder
from triage.heartbeats.series.deduplicate import Deduplicator
from triage.heartbeats.series.running_total import RunningTotal
from triage.model.heartbeats import Series

MOST_SERIES = 1024
OTHER_CASES = "(other cases)"


def highest_confidence(counts: Mapping[Confidence, int]) -> Confidence | None:
    """A single line of a surer kind, such as a closing summary, does not overrule a loop."""
    seen = [confidence for confidence, count in counts.items() if count >= FEWEST_LINES.get(confidence, 1)]
    return max(
        seen,
        key=lambda confidence: (confidence >= Confidence.NATIVE or counts[confidence] > 1, confidence),
        default=None,
    )


class SeriesIndex:
    def __init__(self, streams: Sequence[str]) -> None:
        self.streams = list(streams)
        self.counts: dict[str, Counter[Confidence]] = {stream: Counter() for stream in streams}
        # The lines of each confidence in the stream that has most of them.
        self.most: Counter[Confidence] = Counter()
        # The confidence whose lines are the iterations.
        self.confidence: Confidence | None = None
        self._copies: dict[SeriesKey, Deduplicator] = {}
        # For each series, its most preferred stream and its turn in that stream.
        self._order: dict[SeriesKey, tuple[int, int]] = {}
        self._builders_made = 0

    def within_limit(self, batch: dict[SeriesKey, Rows]) -> dict[SeriesKey, Rows]:
        """Series past the limit share one. Their digests may rightly differ, so those are left out."""
        room = MOST_SERIES - len(self._copies)
        if len(batch) <= room:
            return batch
        parts: dict[SeriesKey, list[Rows]] = defaultdict(list)
        for key, rows in batch.items():
            room -= key not in self._copies
            if key in self._copies or room >= 0:
                parts[key].append(rows)
            else:
                texts = {name: column for name, column in rows.texts.items() if name == MISMATCH}
                parts[SeriesKey(key.confidence, OTHER_CASES, None)].append(replace(rows, texts=texts))
        return {key: in_stream_order(pieces) for key, pieces in parts.items()}

    def add(self, stream: str, key: SeriesKey, rows: Rows, total: Total, growth: float) -> None:
        side = self.streams.index(stream)
        copies = self._copies.get(key) or self._copies.setdefault(key, Deduplicator())
        if side not in copies.builders:
            copies.builders[side] = SeriesBuilder(key.case, key.rank, stream)
            self._builders_made += 1
            place = (side, self._builders_made)
            self._order[key] = min(self._order.get(key, place), place)
        copies.builders[side].add(rows, total, growth)
        self.counts[stream][key.confidence] += len(rows)
        self.most[key.confidence] = max(self.most[key.confidence], self.counts[stream][key.confidence])
        if key.confidence != self.confidence:
            self.confidence = highest_confidence(self.most)

    def set_aside(self, confidence: Confidence | None) -> int:
        """The most lines of any other confidence that could well be a loop."""
        counts = self.most
        return max(
            (counts[other] for other in counts if other != confidence and other > Confidence.TABULAR),
            default=0,
        )

    def series(self, confidence: Confidence | None) -> tuple[Series, ...]:
        index = sorted(
            (key for key in self._copies if key.confidence == confidence), key=self._order.__getitem__
        )
        return tuple(self._copies[key].series() for key in index if not self._is_untagged_copy(key))

    def totals(self, confidence: Confidence | None) -> list[RunningTotal]:
        chosen = (copies for key, copies in self._copies.items() if key.confidence == confidence)
        return [builder.total for copies in chosen for builder in copies.builders.values() if builder.total]

    def _is_untagged_copy(self, key: SeriesKey) -> bool:
        """A launcher tags what ranks print, but not the same records as they write them to the file."""
        builders = self._copies[key].builders
        if key.rank is not None or list(builders) != [0] or not self.counts[self.streams[-1]][key.confidence]:
            return False
        return any(
            other[:2] == key[:2]
            and list(copies.builders) == [1]
            and copies.builders[1].first_row == builders[0].first_row
            for other, copies in self._copies.items()
            if other.rank is not None
        )
