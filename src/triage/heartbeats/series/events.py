"""The records that are no iterations, each once however many streams hold it."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from triage.heartbeats.parse.coerce import as_kind, as_time
from triage.heartbeats.parse.line import JsonObject
from triage.heartbeats.rows import Confidence
from triage.model.heartbeats import PHASES, Event, says_ok

MOST_EVENTS = 20_000
MOST_EVENT_BYTES = 8 << 20

_PLACE_IN_RUN = {"open": 0, "captured": 1, "done": 3, "closed": 4}


class _Entry(NamedTuple):
    # A hash of the fields, and how many equal records came before it in its stream.
    identity: tuple[int, int]
    event: Event
    confidence: Confidence | None


class EventLog:
    def __init__(self) -> None:
        self.streams_with_heartbeats: set[str] = set()
        self.version = 0
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        self._occurrences: Counter[tuple[str, int]] = Counter()
        # By stream and account.
        self._kept: Counter[tuple[str, str]] = Counter()
        self._kept_bytes: Counter[tuple[str, str]] = Counter()
        # By stream, and by whether they are result rows.
        self._dropped: Counter[tuple[str, bool]] = Counter()

    def add(self, stream: str, found: JsonObject, iterations_before: int) -> None:
        kind = as_kind(found.fields.get("ev"))
        if kind in PHASES or kind == "result":
            self.streams_with_heartbeats.add(stream)
        account = (stream, _account_of(kind, found))
        if self._kept[account] >= MOST_EVENTS or self._kept_bytes[account] >= MOST_EVENT_BYTES:
            self._dropped[stream, kind == "result"] += 1
            return
        text = repr(found.fields)
        self._kept[account] += 1
        self._kept_bytes[account] += len(text)
        event = Event(kind, found.fields, found.rank, stream, found.offset, iterations_before)
        fingerprint = hash(text)
        identity = (fingerprint, self._occurrences[stream, fingerprint])
        self._occurrences[stream, fingerprint] += 1
        self._entries[stream].append(_Entry(identity, event, found.confidence))
        self.version += 1

    def dropped(self, streams: Sequence[str], results: bool) -> int:
        return max((self._dropped[stream, results] for stream in streams), default=0)

    def in_order(self, streams: Sequence[str], confidence: Confidence | None) -> tuple[Event, ...]:
        """An order that depends on the streams alone, not on when they were read."""
        merged: list[_Entry] = []
        for stream in streams:
            entries = [
                entry
                for entry in self._entries[stream]
                if entry.confidence is None or entry.confidence != confidence
            ]
            merged = _interleave(merged, entries) if merged and entries else merged or entries
        return tuple([entry.event for entry in merged])


def _account_of(kind: str | None, found: JsonObject) -> str:
    """Each has a limit of its own, so that a flood of one kind costs no phase and no first failure."""
    if kind in ("result", "finding"):
        return kind if says_ok(found.fields) else f"failing {kind}"
    return kind if kind is not None and kind in PHASES else "other"


def _interleave(preferred: list[_Entry], other: list[_Entry]) -> list[_Entry]:
    """Records that both hold keep the two lists in step; those between them go by time."""
    place = {entry.identity: index for index, entry in enumerate(other)}
    shared = place.keys() & {entry.identity for entry in preferred}
    merged: list[_Entry] = []
    gap: list[_Entry] = []
    taken = 0
    for entry in preferred:
        if entry.identity not in shared:
            gap.append(entry)
            continue
        index = place[entry.identity]
        merged += _by_time(gap, [each for each in other[taken:index] if each.identity not in shared])
        merged.append(_completed(entry, other[index].event))
        gap, taken = [], max(taken, index + 1)
    return merged + _by_time(gap, [each for each in other[taken:] if each.identity not in shared])


def _completed(entry: _Entry, copy: Event) -> _Entry:
    """Only one of the streams may have a launcher's tags, or the iterations."""
    event = entry.event
    rank, before = event.rank or copy.rank, max(event.iterations_before, copy.iterations_before)
    if (rank, before) == (event.rank, event.iterations_before):
        return entry
    return entry._replace(event=replace(event, rank=rank, iterations_before=before))


def _by_time(first: list[_Entry], second: list[_Entry]) -> list[_Entry]:
    if not first or not second:
        return first or second
    if all(math.isfinite(_time_of(entry)) for entry in first + second):
        return list(heapq.merge(first, second, key=lambda entry: (_time_of(entry), _place_of(entry))))
    return list(heapq.merge(first, second, key=_place_of))


def _time_of(entry: _Entry) -> float:
    return as_time(entry.event.fields.get("t"))


def _place_of(entry: _Entry) -> int:
    return _PLACE_IN_RUN.get(entry.event.kind or "", 2)
