"""The bytes of a trial's streams into one set of heartbeats."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from triage.heartbeats import notes
from triage.heartbeats.line_numbers import LineNumbers
from triage.heartbeats.loop_choice import choose_loop, is_established, outranks_any_number, series_of
from triage.heartbeats.overrides import FIELDS, Overrides
from triage.heartbeats.parse.counters import PERCENT
from triage.heartbeats.parse.reading import Reading
from triage.heartbeats.parse.schema import LINE_NUMBER
from triage.heartbeats.rows import FEWEST_LINES, Confidence, LineKind, Rows, Timing
from triage.heartbeats.series.events import EventLog
from triage.heartbeats.series.index import KindIndex
from triage.heartbeats.stream import Batch, StreamParser
from triage.heartbeats.vectorized.sampler import Focus
from triage.model.heartbeats import Basis, Event, Heartbeats, RisingCounter, Series

LAST_RESORT = "stderr"

# After this many lines, a number that does not rise steadily is taken for a reading.
_LINES_TO_TELL = 512
_PER_STEP = re.compile(r"(?i)(?:per.|/)(?:it|step|batch)|(?:step|iter|batch).?time|it/s|\bdt\b")
# Nobody logs so seldom.
_LONGEST_BETWEEN_LINES_MS = 3_600_000


class Accumulator:
    """`streams` are in order of preference: at most two, and then standard error."""

    def __init__(self, streams: Sequence[str], overrides: Overrides, has_line_numbers: bool = False) -> None:
        self.line_numbers = LineNumbers(has_line_numbers)
        self._overrides = overrides
        self._parsers = {stream: StreamParser(overrides) for stream in streams}
        self._main = [stream for stream in streams if stream != LAST_RESORT]
        # By kind, and by whether the lines are on standard error.
        self._kinds: dict[tuple[LineKind, bool], KindIndex] = {}
        # By stream: the lines of each confidence so far.
        self._counts: dict[str, Counter[Confidence]] = defaultdict(Counter)
        self._events = EventLog()
        self._ordered_events: tuple[object, tuple[Event, ...]] = (None, ())
        self._snapshot = Heartbeats()
        self._is_stale = self._is_finished = False
        self._remarks = [parser.lines.remarks for parser in self._parsers.values()]
        self._loop: KindIndex | None = None
        self._advances_carried = 0

    def feed(self, stream: str, data: bytes, growth: float, is_hurried: bool = False) -> None:
        """`growth` is the stream's size over what has been fed of it."""
        batch = self._parsers[stream].feed(data, Focus(self._words_of_counters, is_hurried))
        self._add(stream, batch, growth)

    def finish(self) -> None:
        for stream, parser in self._parsers.items():
            self._add(stream, parser.finish(), 1.0)
        self._is_stale |= self._advances_carried > 0
        self._is_finished = True

    def snapshot(self) -> Heartbeats:
        remarks = [parser.lines.remarks for parser in self._parsers.values()]
        if self._is_stale or remarks != self._remarks:
            self._is_stale, self._remarks = False, remarks
            self._snapshot = self._build()
        return self._snapshot

    def _add(self, stream: str, batch: Batch, growth: float) -> None:
        if batch.found:
            self._add_events(stream, batch)
        by_kind: dict[LineKind, dict[tuple[str | None, str | None], Rows]] = defaultdict(dict)
        for key, rows in self.line_numbers.without_false_ranks(batch.rows).items():
            by_kind[key.kind][key.case, key.rank] = rows
            self._counts[stream][key.kind.confidence] += len(rows)
        for kind, named in by_kind.items():
            place = (kind, stream == LAST_RESORT)
            if place not in self._kinds:
                self._kinds[place] = KindIndex(kind, [stream] if stream == LAST_RESORT else self._main)
            self._kinds[place].add(stream, named, self._reading_in(stream, kind), growth)
        if batch.rows or batch.found:
            self._is_stale = True
            self._drop_what_cannot_be_the_loop()

    def _add_events(self, stream: str, batch: Batch) -> None:
        positions = [found.position for found in batch.found]
        before = {
            confidence: np.full(len(positions), count) for confidence, count in self._counts[stream].items()
        }
        for key, rows in batch.rows.items():
            confidence = key.kind.confidence
            before[confidence] = before.get(confidence, 0) + np.searchsorted(rows.offset, positions)
        columns = {each: counts.tolist() for each, counts in before.items() if each >= Confidence.ANNOUNCED}
        for index, found in enumerate(batch.found):
            counts = {each: column[index] for each, column in columns.items()}
            self._events.add(stream, found, _surest_count(counts))

    def _drop_what_cannot_be_the_loop(self) -> None:
        is_declared = self._is_declared()
        for parser in self._parsers.values() if is_declared else ():
            parser.lines.infers = False
        inferred = [each for each in self._kinds.values() if each.kind.is_inferred and each.keeps_rows]
        has_better = bool(inferred) and any(map(outranks_any_number, self._kinds.values()))
        for lines in inferred:
            is_outranked = has_better and lines.kind.confidence == Confidence.RISING
            if is_declared or (lines.count > _LINES_TO_TELL and (is_outranked or not lines.is_steady)):
                lines.drop_rows()

    def _is_declared(self) -> bool:
        """Whether the user or the repro has said what progress is."""
        streams = self._streams_heard()
        return bool(
            self._overrides.maps
            or self._overrides.pattern
            or self._events.streams_with_heartbeats.intersection(streams)
            or any(self._counts[stream][Confidence.NATIVE] for stream in streams)
        )

    def _streams_heard(self) -> list[str]:
        """Records on standard error count only while the other streams hold no heartbeats."""
        has_heartbeats = self._events.streams_with_heartbeats.intersection(self._main) or any(
            _surest_count(self._counts[stream]) for stream in self._main
        )
        return self._main if has_heartbeats else list(self._parsers)

    def _words_of_counters(self) -> set[bytes]:
        words, is_declared = set(), self._is_declared()
        for lines in filter(is_established, self._kinds.values()):
            reading = self._reading(lines)
            keys = [key.split(" (")[0].rpartition(".")[2] for key in reading.mapping.values()]
            if lines.kind.confidence != Confidence.NATIVE and not (is_declared and lines.kind.is_inferred):
                words.add(_word_in_lines(lines.kind) if reading.example else next(iter(keys), "").lower())
        return {word.encode(errors="replace") for word in words}

    def _build(self) -> Heartbeats:
        streams, is_declared = self._streams_heard(), self._is_declared()
        kinds = sorted(
            self._kinds.values(), key=lambda each: (each.kind[:-1], each.kind.end or 0, each.streams)
        )
        if is_declared:
            kinds = [each for each in kinds if not each.kind.is_inferred and each.streams[0] in streams]
        loop = choose_loop(kinds, LAST_RESORT)
        series = self._never_going_back(series_of(loop, kinds) if loop else (), loop)
        reading = self._reading(loop) if loop else Reading()
        has_total = loop is not None and any(total.is_total for total in loop.totals())
        if not has_total and (stride := _steps_in_a_duration(series, reading)):
            series = tuple(
                replace(one, columns=replace(one.columns, ms=one.columns.ms / stride)) for one in series
            )
            reading = replace(reading, warnings=[*reading.warnings, notes.about_stride(stride)])
        confidence = loop.kind.confidence if loop else None
        events = self._events_of(streams, confidence, sum(each.count for each in series))
        parsers = [self._parsers[name].lines for name in streams]
        # A broken record that went to two streams is one broken record.
        noisiest = max(parsers, key=lambda each: each.malformed)
        results_dropped = self._events.dropped(streams, results=True)
        warnings = [
            *reading.warnings,
            *notes.about_total(reading, loop.totals() if loop else ()),
            *notes.about_unused(self._overrides, reading, confidence),
            *notes.about_other_lines(kinds, loop, events),
            *notes.about_limits(series, results_dropped, self._events.dropped(streams, results=False)),
            *(limit for parser in parsers for limit in parser.limits_passed),
        ]
        every_parser = [parser.lines for parser in reversed(self._parsers.values())]
        rising = (each for each in kinds if each is loop or (each.trends and each.is_steady))
        return Heartbeats(
            series=series,
            events=events,
            stream=series[0].stream if series else None,
            mapping=_mapping(reading, loop) if loop else {},
            warnings=tuple(dict.fromkeys(warnings)),
            malformed=noisiest.malformed,
            malformed_example=noisiest.malformed_example,
            results_dropped=results_dropped,
            basis=_basis(is_declared, loop, streams),
            counters=() if is_declared else tuple(self._counter(each, loop) for each in rising),
            suspect_lines={
                key: line for parser in every_parser for key, line in sorted(parser.suspect_lines.items())
            },
            has_launcher_tags=any(parser.has_launcher_tags for parser in every_parser),
        )

    def _counter(self, lines: KindIndex, loop: KindIndex | None) -> RisingCounter:
        confidence = lines.kind.confidence
        return RisingCounter(
            name=f"{lines.kind} {lines.streams}",
            example=self._reading(lines).example,
            changes=lines.changes,
            is_loop=lines is loop,
            shows="progress" if confidence >= Confidence.FRACTION else "work" if confidence else "waiting",
            is_over=lines.is_over,
            is_bar=confidence == Confidence.BAR,
        )

    def _reading_in(self, stream: str, kind: LineKind) -> Reading:
        return self._parsers[stream].lines.readings.get(kind._replace(end=None)) or Reading()

    def _reading(self, lines: KindIndex) -> Reading:
        used = [self._reading_in(stream, lines.kind) for stream in lines.streams if lines.lines[stream]]
        if used[0] == used[-1]:
            return used[0]
        mapping = {name: key for reading in reversed(used) for name, key in reading.mapping.items()}
        timed = next((reading for reading in used if reading.duration_key), used[0])
        return replace(timed, mapping=mapping, warnings=[text for each in used for text in each.warnings])

    def _events_of(self, streams: list[str], confidence: Confidence | None, total: int) -> tuple[Event, ...]:
        key = (self._events.version, len(streams), confidence)
        if self._ordered_events[0] != key:
            self._ordered_events = (key, self._events.in_order(streams, confidence))
        events = self._ordered_events[1]
        if confidence is None or not any(event.kind in ("done", "closed") for event in events[-64:]):
            return events
        held = {stream: self._counts[stream][confidence] for stream in streams}
        return _with_endings_last(events, held, total) if min(held.values()) < total else events

    def _never_going_back(self, series: tuple[Series, ...], loop: KindIndex | None) -> tuple[Series, ...]:
        """When a surer kind of line takes over in mid-trial, progress carries on from where it was."""
        before, now = (sum(each.advances for each in seen) for seen in (self._snapshot.series, series))
        shortfall = before - now
        if loop is not self._loop or shortfall > self._advances_carried:
            self._loop, self._advances_carried = loop, max(shortfall, 0)
        if self._is_finished:
            self._advances_carried = 0
        if not series or not self._advances_carried:
            return series
        return (replace(series[0], advances=series[0].advances + self._advances_carried), *series[1:])


def _steps_in_a_duration(series: Sequence[Series], reading: Reading) -> int:
    """Returns the steps between two lines if the time on a line must be that of them all, and else 0."""
    if not series or not reading.example or _PER_STEP.search(reading.example):
        return 0
    i, ms = series[0].columns.i[:3].tolist(), series[0].columns.ms[:3].tolist()
    stride: int = i[2] - i[1] if len(i) == 3 else 0
    return stride if stride >= 10 and stride * min(ms[1:]) > _LONGEST_BETWEEN_LINES_MS else 0


def _surest_count(counts: Mapping[Confidence, int]) -> int:
    """Of the lines that are iterations at first sight. A single surer line does not overrule a loop."""
    seen = [
        each
        for each, count in counts.items()
        if each >= Confidence.ANNOUNCED and count >= FEWEST_LINES.get(each, 1)
    ]
    surest = max(seen, key=lambda each: (each >= Confidence.NATIVE or counts[each] > 1, each), default=None)
    return 0 if surest is None else counts[surest]


def _word_in_lines(kind: LineKind) -> str:
    if kind.end and (not kind.label or kind.confidence in (Confidence.BAR, Confidence.SIDE)):
        return "/"
    if kind.label == PERCENT:
        return "%"
    return "" if kind.label in (LINE_NUMBER, "scaled") else kind.label.split(" ")[0]


def _basis(is_declared: bool, loop: KindIndex | None, streams: list[str]) -> Basis:
    if is_declared:
        return "declared"
    is_known = loop is not None and not loop.kind.is_inferred and loop.streams[0] in streams
    return "recognized" if is_known else "inferred"


def _mapping(reading: Reading, loop: KindIndex) -> dict[str, str]:
    mapping = {"i": "order of arrival"} | reading.mapping
    if reading.is_decimal:
        mapping["i"] = "order of arrival"
    if any(total.is_total and total.timing <= Timing.TOTAL for total in loop.totals()):
        mapping["ms"] = f"{reading.duration_key} ({reading.unit}, running total)"
    lines = {"iterations": f"lines like: {reading.example}"} if reading.example else {}
    return lines | {name: mapping[name] for name in FIELDS if name in mapping}


def _with_endings_last(events: tuple[Event, ...], held: Mapping[str, int], total: int) -> tuple[Event, ...]:
    """An ending that follows every iteration of its own stream also follows those that only another holds."""
    return tuple(
        replace(event, iterations_before=total)
        if event.kind in ("done", "closed") and event.iterations_before >= held.get(event.stream, 0)
        else event
        for event in events
    )
