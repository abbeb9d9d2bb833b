"""The series of one or two streams, by the kind of line that they come from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triage.heartbeats.parse.counters import PERCENT
from triage.heartbeats.parse.reading import Reading
from triage.heartbeats.parse.schema import LINE_NUMBER
from triage.heartbeats.rows import DIGEST, MISMATCH, NO_COUNTER, Confidence, LineKind, Rows, in_stream_order
from triage.heartbeats.series.builder import SeriesBuilder
from triage.heartbeats.series.deduplicate import Deduplicator
from triage.heartbeats.series.running_total import RunningTotal
from triage.heartbeats.series.trend import Trend
from triage.model.heartbeats import OTHER_CASES, Series

MOST_SERIES = 1024

# A case and a rank.
_Name = tuple[str | None, str | None]
_WHOLE_IN_MILLIONTHS = 100_000_000


class KindIndex:
    """All lines of one kind. `streams` are in order of preference."""

    def __init__(self, kind: LineKind, streams: Sequence[str]) -> None:
        self.kind, self.streams = kind, list(streams)
        self.lines: Counter[str] = Counter()
        self.has_digests = self.is_decimal = False
        # False for a kind that cannot become the loop. Only its trends are then kept.
        self.keeps_rows = kind.confidence != Confidence.SIDE
        self.trends: dict[tuple[str, _Name], Trend] = {}
        self._copies: dict[_Name, Deduplicator] = {}
        # For each series, its most preferred stream and its turn in that stream.
        self._order: dict[_Name, tuple[int, int]] = {}
        self._builders_made = 0
        self._first_digests: dict[_Name, bytes] = {}

    @property
    def count(self) -> int:
        return max(self.lines.values(), default=0)

    @property
    def changes(self) -> int:
        """How often a counter has changed. A line without one is a change."""
        return sum(trend.rises + trend.falls + 1 for trend in self.trends.values()) or self.count

    @property
    def rises(self) -> int:
        return max((trend.rises for trend in self.trends.values()), default=0)

    @property
    def is_steady(self) -> bool:
        """A reading falls about as often as it rises. A counter falls only where it starts over."""
        if not self.kind.is_inferred:
            return True
        trends = self.trends.values()
        rises, falls = sum(each.rises for each in trends), sum(each.falls for each in trends)
        # srun's labels go up and start over too.
        if self.kind.label == LINE_NUMBER:
            return not falls
        is_short_loop = self.kind.confidence == Confidence.BAR or (
            self.kind.confidence == Confidence.STEP and 2 * sum(each.even_rises for each in trends) >= rises
        )
        return rises > 0 and rises >= falls * (1 if is_short_loop else 2)

    @property
    def is_over(self) -> bool:
        is_percent = self.kind.label == PERCENT
        is_bar = is_percent or self.kind.confidence == Confidence.BAR
        ends = [(each, _WHOLE_IN_MILLIONTHS if is_percent else each.end) for each in self.trends.values()]
        return bool(ends) and all(end and each.has_reached(end, is_bar) for each, end in ends)

    def add(self, stream: str, batch: dict[_Name, Rows], reading: Reading, growth: float) -> None:
        # With no duration or digest of its own, a line that repeats the number tells nothing new.
        is_bare = self.kind.confidence <= Confidence.ANNOUNCED
        for name, rows in self._within_limit(batch).items():
            self.lines[stream] += len(rows)
            self.is_decimal = reading.is_decimal
            if self.kind.confidence < Confidence.NATIVE and rows.i[0] != NO_COUNTER:
                changed = self.trends.setdefault((stream, name), Trend()).add(rows)
                rows = self._iterations_among(changed, reading) if is_bare else rows
            if self.keeps_rows and len(rows):
                self.has_digests = self.has_digests or bool(rows.texts)
                builder = self._builder(stream, name)
                # As opposed to tokens, say, of which each line reports many.
                counts_iterations = self.kind.confidence != Confidence.RISING
                builder.read_times_as(reading.timing, reading.tick_ms, counts_iterations)
                builder.add(rows, growth)
                if self.kind.confidence == Confidence.BAR and not reading.is_decimal:
                    builder.steps = self.trends[stream, name].distance

    def drop_rows(self) -> None:
        self.keeps_rows = False
        self._copies.clear()

    def series(self) -> tuple[Series, ...]:
        names = sorted(self._copies, key=self._order.__getitem__)
        return tuple(self._copies[name].series() for name in names if not self._is_untagged_copy(name))

    def totals(self) -> list[RunningTotal]:
        return [
            each.total for copies in self._copies.values() for each in copies.builders.values() if each.total
        ]

    def _iterations_among(self, changed: Rows, reading: Reading) -> Rows:
        # A bar at 0 has finished nothing.
        if self.kind.confidence == Confidence.BAR or self.kind.label == PERCENT:
            changed = changed.take(np.flatnonzero(changed.i))
        return replace(changed, i=np.full(len(changed), NO_COUNTER)) if reading.is_decimal else changed

    def _builder(self, stream: str, name: _Name) -> SeriesBuilder:
        side = self.streams.index(stream)
        copies = self._copies.get(name) or self._copies.setdefault(name, Deduplicator())
        if side not in copies.builders:
            copies.builders[side] = SeriesBuilder(*name, stream)
            self._builders_made += 1
            place = (side, self._builders_made)
            self._order[name] = min(self._order.get(name, place), place)
        return copies.builders[side]

    def _within_limit(self, batch: dict[_Name, Rows]) -> dict[_Name, Rows]:
        """Series past the limit share one. Their digests may rightly differ, so only a change is kept."""
        known = self._copies if self.keeps_rows else {name for _, name in self.trends}
        room = MOST_SERIES - len(known)
        if len(batch) <= room:
            return batch
        parts: dict[_Name, list[Rows]] = defaultdict(list)
        for name, rows in batch.items():
            room -= name not in known
            if name in known or room >= 0:
                parts[name].append(rows)
            else:
                texts = {key: column for key, column in rows.texts.items() if key == MISMATCH}
                if DIGEST in rows.texts and len(checked := np.flatnonzero(digests := rows.texts[DIGEST])):
                    first = self._first_digests.setdefault(name, digests[checked[0]])
                    changed = np.full(len(digests), None)
                    changed[checked[digests[checked] != first]] = first
                    texts.setdefault(MISMATCH, changed)
                parts[OTHER_CASES, None].append(replace(rows, texts=texts))
        return {name: in_stream_order(pieces) for name, pieces in parts.items()}

    def _is_untagged_copy(self, name: _Name) -> bool:
        """A launcher tags what ranks print, but not the same records as they write them to the file."""
        builders = self._copies[name].builders
        if name[1] is not None or list(builders) != [0] or not self.lines[self.streams[-1]]:
            return False
        return any(
            case == name[0]
            and list(copies.builders) == [1]
            and copies.builders[1].first_row == builders[0].first_row
            for (case, rank), copies in self._copies.items()
            if rank is not None
        )
