"""The bytes of a trial's streams into one set of heartbeats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from triage.heartbeats import notes
from triage.heartbeats.overrides import FIELDS, Overrides
from triage.heartbeats.parse.line import Reading
from triage.heartbeats.parse.stream import Batch, StreamParser
from triage.heartbeats.rows import Tier
from triage.heartbeats.series.events import EventLog
from triage.heartbeats.series.index import Lanes, surest_tier
from triage.model.heartbeats import Event, Heartbeats, Series

LAST_RESORT = "stderr"


class Collector:
    """`streams` are in order of preference: at most two, and then standard error."""

    def __init__(self, streams: Sequence[str], overrides: Overrides, keep_rows: bool) -> None:
        self._overrides = overrides
        self._keep_rows = keep_rows
        self._parsers = {stream: StreamParser(overrides) for stream in streams}
        self._main = Lanes([stream for stream in streams if stream != LAST_RESORT], keep_rows)
        self._last_resort = Lanes([stream for stream in streams if stream == LAST_RESORT], keep_rows)
        self._events = EventLog(keep_rows)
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
        return self._main.tier is not None or any(
            stream in self._events.streams_with_heartbeats for stream in self._main.streams
        )

    def _add(self, stream: str, batch: Batch, growth: float) -> None:
        lanes = self._last_resort if stream == LAST_RESORT else self._main
        if batch.found:
            self._add_events(stream, batch, lanes.counts[stream])
        readings = self._parsers[stream].lines.readings
        for lane, rows in lanes.within_limit(batch.rows).items():
            lanes.add(stream, lane, rows, readings[lane.tier].total, growth)
        self._is_stale |= bool(batch.rows or batch.found)

    def _add_events(self, stream: str, batch: Batch, earlier: Counter[Tier]) -> None:
        positions = [found.position for found in batch.found]
        before = {tier: np.full(len(positions), count) for tier, count in earlier.items()}
        for lane, rows in batch.rows.items():
            before[lane.tier] = before.get(lane.tier, 0) + np.searchsorted(rows.offset, positions)
        columns = {tier: counts.tolist() for tier, counts in before.items()}
        for index, found in enumerate(batch.found):
            counts = {tier: column[index] for tier, column in columns.items()}
            tier = surest_tier(counts)
            self._events.add(stream, found, 0 if tier is None else counts[tier])

    def _build(self) -> Heartbeats:
        uses_last_resort = not self._main_has_heartbeats()
        lanes = self._last_resort if uses_last_resort else self._main
        streams = list(self._parsers) if uses_last_resort else self._main.streams
        tier = lanes.tier
        series = self._never_going_back(lanes.series(tier), (uses_last_resort, tier))
        total = sum(each.count for each in series)
        reading = self._reading(lanes, tier)
        events = self._events_of(streams, lanes, tier, total)
        # A broken record that went to two streams is one broken record.
        noisiest = max((self._parsers[name].lines for name in streams), key=lambda each: each.malformed)
        warnings = [
            *reading.warnings,
            *notes.about_total(reading, lanes.totals(tier)),
            *notes.about_unused(self._overrides, reading, tier),
            *notes.about_set_aside(lanes.set_aside(tier), total),
            *notes.about_table(0 if series else self._main.most[Tier.TABULAR]),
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
            mapping=self._mapping(reading, lanes, tier) if series else {},
            warnings=tuple(dict.fromkeys(warnings)),
            malformed=noisiest.malformed,
            malformed_example=noisiest.malformed_example,
            results_dropped=self._events.dropped(streams, True),
        )

    def _reading(self, lanes: Lanes, tier: Tier | None) -> Reading:
        readings = [self._parsers[stream].lines.readings for stream in lanes.streams]
        used = [each[tier] for each in readings if tier is not None and tier in each]
        if used and used[0] == used[-1]:
            return used[0]
        mapping = {name: key for reading in reversed(used) for name, key in reading.mapping.items()}
        timed = next((reading for reading in used if reading.duration_key), Reading())
        return replace(timed, mapping=mapping, warnings=[text for each in used for text in each.warnings])

    @staticmethod
    def _mapping(reading: Reading, lanes: Lanes, tier: Tier | None) -> dict[str, str]:
        mapping = {"i": "order of arrival"} | reading.mapping
        if any(total.is_total for total in lanes.totals(tier)):
            mapping["ms"] = f"{reading.duration_key} ({reading.unit}, running total)"
        return {name: mapping[name] for name in FIELDS if name in mapping}

    def _events_of(
        self, streams: list[str], lanes: Lanes, tier: Tier | None, total: int
    ) -> tuple[Event, ...]:
        key = (self._events.version, len(streams), tier)
        if self._ordered_events[0] != key:
            events = self._events.in_order(streams, tier) if self._keep_rows else tuple(self._events.arrived)
            self._ordered_events = (key, events)
        events = self._ordered_events[1]
        if not self._keep_rows or tier is None:
            return events
        held = {stream: counts[tier] for stream, counts in lanes.counts.items()}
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
