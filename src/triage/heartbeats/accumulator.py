"""The bytes of a trial's streams into one set of heartbeats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from triage.heartbeats import notes
from triage.heartbeats.overrides import FIELDS, Overrides
from triage.heartbeats.parse.line import Reading
from triage.heartbeats.rows import Confidence
from triage.heartbeats.series.events import EventLog
from triage.heartbeats.series.index import SeriesIndex, highest_confidence
from triage.heartbeats.stream import Batch, StreamParser
from triage.model.heartbeats import Event, Heartbeats, Series

LAST_RESORT = "stderr"


class Accumulator:
    """`streams` are in order of preference: at most two, and then standard error."""

    def __init__(self, streams: Sequence[str], overrides: Overrides) -> None:
        self._overrides = overrides
        self._parsers = {stream: StreamParser(overrides) for stream in streams}
        self._main = SeriesIndex([stream for stream in streams if stream != LAST_RESORT])
        self._last_resort = SeriesIndex([stream for stream in streams if stream == LAST_RESORT])
        self._events = EventLog()
        self._ordered_events: tuple[object, tuple[Event, ...]] = (None, ())
        self._snapshot = Heartbeats()
        self._is_stale = False
        self._is_finished = False
        self._basis: object = None
        self._advances_carried = 0

    def wants(self, stream: str) -> bool:
        return stream != LAST_RESORT or not self._main_has_heartbeats()

    def feed(self, stream: str, data: bytes, growth: float) -> None:
        """`growth` is the stream's size over what has been fed of it."""
        lines = self._parsers[stream].lines
        malformed = lines.malformed
        self._add(stream, self._parsers[stream].feed(data), growth)
        self._is_stale |= lines.malformed != malformed

    def finish(self) -> None:
        for stream, parser in self._parsers.items():
            malformed = parser.lines.malformed
            if self.wants(stream):
                self._add(stream, parser.finish(), 1.0)
            self._is_stale |= parser.lines.malformed != malformed
        self._is_stale |= self._advances_carried > 0
        self._is_finished = True

    def snapshot(self) -> Heartbeats:
        if self._is_stale:
            self._is_stale = False
            self._snapshot = self._build()
        return self._snapshot

    def _main_has_heartbeats(self) -> bool:
        return self._main.confidence is not None or any(
            stream in self._events.streams_with_heartbeats for stream in self._main.streams
        )

    def _add(self, stream: str, batch: Batch, growth: float) -> None:
        index = self._last_resort if stream == LAST_RESORT else self._main
        if batch.found:
            self._add_events(stream, batch, index.counts[stream])
        readings = self._parsers[stream].lines.readings
        for key, rows in index.within_limit(batch.rows).items():
            index.add(stream, key, rows, readings[key.confidence].total, growth)
        self._is_stale |= bool(batch.rows or batch.found)

    def _add_events(self, stream: str, batch: Batch, earlier: Counter[Confidence]) -> None:
        positions = [found.position for found in batch.found]
        before = {confidence: np.full(len(positions), count) for confidence, count in earlier.items()}
        for key, rows in batch.rows.items():
            before[key.confidence] = before.get(key.confidence, 0) + np.searchsorted(rows.offset, positions)
        columns = {confidence: counts.tolist() for confidence, counts in before.items()}
        for index, found in enumerate(batch.found):
            counts = {confidence: column[index] for confidence, column in columns.items()}
            confidence = highest_confidence(counts)
            self._events.add(stream, found, 0 if confidence is None else counts[confidence])

    def _build(self) -> Heartbeats:
        uses_last_resort = not self._main_has_heartbeats()
        index = self._last_resort if uses_last_resort else self._main
        streams = list(self._parsers) if uses_last_resort else self._main.streams
        confidence = index.confidence
        series = self._never_going_back(index.series(confidence), (uses_last_resort, confidence))
        total = sum(each.count for each in series)
        reading = self._reading(index, confidence)
        events = self._events_of(streams, index, confidence, total)
        # A broken record that went to two streams is one broken record.
        noisiest = max((self._parsers[name].lines for name in streams), key=lambda each: each.malformed)
        warnings = [
            *reading.warnings,
            *notes.about_total(reading, index.totals(confidence)),
            *notes.about_unused(self._overrides, reading, confidence),
            *notes.about_set_aside(index.set_aside(confidence), total),
            *notes.about_table(0 if series else self._main.most[Confidence.TABULAR]),
            *notes.about_own_events(() if series else events),
            *notes.about_limits(
                series, self._events.dropped(streams, True), self._events.dropped(streams, False)
            ),
            *(limit for name in streams for limit in self._parsers[name].lines.limits_passed),
        ]
        return Heartbeats(
            series=series,
            events=events,
            stream=series[0].stream if series else None,
            mapping=self._mapping(reading, index, confidence) if series else {},
            warnings=tuple(dict.fromkeys(warnings)),
            malformed=noisiest.malformed,
            malformed_example=noisiest.malformed_example,
            results_dropped=self._events.dropped(streams, True),
        )

    def _reading(self, index: SeriesIndex, confidence: Confidence | None) -> Reading:
        readings = [self._parsers[stream].lines.readings for stream in index.streams]
        used = [each[confidence] for each in readings if confidence is not None and confidence in each]
        if used and used[0] == used[-1]:
            return used[0]
        mapping = {name: key for reading in reversed(used) for name, key in reading.mapping.items()}
        timed = next((reading for reading in used if reading.duration_key), Reading())
        return replace(timed, mapping=mapping, warnings=[text for each in used for text in each.warnings])

    @staticmethod
    def _mapping(reading: Reading, index: SeriesIndex, confidence: Confidence | None) -> dict[str, str]:
        mapping = {"i": "order of arrival"} | reading.mapping
        if any(total.is_total for total in index.totals(confidence)):
            mapping["ms"] = f"{reading.duration_key} ({reading.unit}, running total)"
        return {name: mapping[name] for name in FIELDS if name in mapping}

    def _events_of(
        self, streams: list[str], index: SeriesIndex, confidence: Confidence | None, total: int
    ) -> tuple[Event, ...]:
        key = (self._events.version, len(streams), confidence)
        if self._ordered_events[0] != key:
            self._ordered_events = (key, self._events.in_order(streams, confidence))
        events = self._ordered_events[1]
        if confidence is None:
            return events
        held = {stream: counts[confidence] for stream, counts in index.counts.items()}
        return _with_endings_last(events, held, total) if min(held.values()) < total else events

    def _never_going_back(self, series: tuple[Series, ...], basis: object) -> tuple[Series, ...]:
        """When a surer kind of line takes over in mid-trial, progress carries on from where it was."""
        shortfall = sum(each.advances for each in self._snapshot.series) - sum(
            each.advances for each in series
        )
        if basis != self._basis or shortfall > self._advances_carried:
            self._basis, self._advances_carried = basis, max(shortfall, 0)
        if self._is_finished:
            self._advances_carried = 0
        if not series or not self._advances_carried:
            return series
        return (replace(series[0], advances=series[0].advances + self._advances_carried), *series[1:])


def _with_endings_last(events: tuple[Event, ...], held: Mapping[str, int], total: int) -> tuple[Event, ...]:
    """An ending that follows every iteration of its own stream also follows those that only another holds."""
    return tuple(
        [
            replace(event, iterations_before=total)
            if event.kind in ("done", "closed") and event.iterations_before >= held.get(event.stream, 0)
            else event
            for event in events
        ]
    )
