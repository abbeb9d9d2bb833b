"""The runs of a bare file that several launches appended to."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from triage.heartbeats.series.builder import rows_of, series_from
from triage.model.heartbeats import Event, Heartbeats, Series

# A counter that starts over more often than this is an inner loop's.
_MOST_RESTARTS = 1000
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class Run:
    """`start` and `end` are byte offsets. The last run has no end, since it may still grow."""

    heartbeats: Heartbeats
    start: int
    end: int | None


def split_runs(heartbeats: Heartbeats, breaks: Sequence[int] = ()) -> list[Run]:
    """A break, where the file was truncated or replaced, starts a run unless the counter carries on."""
    opens = [event for event in heartbeats.events if event.kind == "open"]
    starts = _reopenings(opens, heartbeats) if opens else _restarts(heartbeats.series)
    if not opens and _is_inner_loop(heartbeats, len(starts)):
        starts = []
    fresh_starts = [
        at for at in breaks if not _carries_on(heartbeats.series, at) and not _ends(heartbeats, at)
    ]
    starts = _with_records_between(sorted({*starts, *fresh_starts}), heartbeats)
    if not starts:
        return [Run(heartbeats, 0, None)]
    ends: list[int | None] = [*starts, None]
    return [
        Run(_part(heartbeats, start, end), start, end) for start, end in zip([0, *starts], ends, strict=True)
    ]


def _is_inner_loop(heartbeats: Heartbeats, restarts: int) -> bool:
    """An outer counter, such as the epoch, moves once for each restart. A bar starts no run."""
    outer = (each for each in heartbeats.counters if not each.is_loop and each.shows == "progress")
    has_digests = any(series.digests for series in heartbeats.series)
    is_nested = not has_digests and any(max(restarts, 2) <= each.changes <= restarts + 2 for each in outer)
    loops = (counter for counter in heartbeats.counters if counter.is_loop)
    return is_nested or any(loop.is_bar or loop.shows != "progress" for loop in loops)


def _reopenings(opens: list[Event], heartbeats: Heartbeats) -> list[int]:
    """Where a rank opens that has opened already. Each rank of one launch opens once."""
    has_ranks = any(series.rank is not None for series in heartbeats.series)
    first = opens[0]
    follows_a_run = first.iterations_before and not _carries_on(heartbeats.series, first.offset)
    starts = [first.offset] if follows_a_run else []
    opened = {first.rank: first}
    for event in opens[1:]:
        earlier = opened.get(event.rank)
        # Ranks whose `open` has no tag open one after another, with no iteration between.
        may_be_sibling = has_ranks and event.rank is None
        if earlier and not (may_be_sibling and event.iterations_before == earlier.iterations_before):
            starts.append(event.offset)
            opened.clear()
        opened[event.rank] = event
    return starts


def _restarts(all_series: Sequence[Series]) -> list[int]:
    """Where a counter goes back to its start, and no other carries on."""
    restarts: list[tuple[int, int]] = []
    for series in all_series:
        i, offset = series.columns.i, series.columns.offset
        rows = np.flatnonzero(i[1:] < i[:-1]) + 1
        # A validation before the loop may count a step or two of its own.
        rows = rows[rows >= _FEWEST_ROWS]
        # Ranks with no tags make a counter wobble, which is not starting over.
        if len(rows) > _MOST_RESTARTS or (len(rows) and (i[rows] > max(i[0], 1)).any()):
            return []
        restarts += zip(offset[rows].tolist(), offset[rows - 1].tolist(), strict=True)
    starts = [0]
    for at, row_before in sorted(restarts):
        if row_before >= starts[-1] and not _carries_on(all_series, at):
            starts.append(at)
    return starts[1:]


def _carries_on(all_series: Sequence[Series], at: int) -> bool:
    for series in all_series:
        row = int(np.searchsorted(series.columns.offset, at))
        if 0 < row < len(series.columns.i) and series.columns.i[row] > series.columns.i[row - 1]:
            return True
    return False


def _ends(heartbeats: Heartbeats, at: int) -> bool:
    """Whether the first record from here on is a run's ending."""
    event = next((each for each in heartbeats.events if each.offset >= at), None)
    if event is None or event.kind not in ("done", "closed"):
        return False
    spans = (np.searchsorted(series.columns.offset, (at, event.offset)) for series in heartbeats.series)
    return all(first == stop for first, stop in spans)


def _with_records_between(starts: list[int], heartbeats: Heartbeats) -> list[int]:
    """Drops the starts that would leave a run with no record, as a break just before an `open` would."""
    if not starts:
        return []
    event_offsets = [event.offset for event in heartbeats.events]
    records_before = np.searchsorted(event_offsets, starts)
    for series in heartbeats.series:
        records_before += np.searchsorted(series.columns.offset, starts)
    total = heartbeats.iterations + len(event_offsets)
    is_kept = (np.diff(records_before, prepend=0) > 0) & (records_before < total)
    return [start for start, kept in zip(starts, is_kept, strict=True) if kept]


def _part(heartbeats: Heartbeats, start: int, end: int | None) -> Heartbeats:
    parts: list[Series] = []
    earlier = 0
    for series in heartbeats.series:
        offset = series.columns.offset
        first = int(np.searchsorted(offset, start))
        stop = len(offset) if end is None else int(np.searchsorted(offset, end))
        earlier += first
        if first < stop:
            parts.append(series_from(rows_of(series, first, stop), series))
    events, offset_of = heartbeats.events, attrgetter("offset")
    first = bisect_left(events, start, key=offset_of)
    stop = len(events) if end is None else bisect_left(events, end, key=offset_of)
    own = [
        replace(each, iterations_before=max(each.iterations_before - earlier, 0))
        for each in events[first:stop]
    ]
    run = replace(heartbeats, series=tuple(parts), events=tuple(own))
    if end is None:
        return run
    # Malformed records are counted for the file, so the last run reports them all.
    return replace(run, malformed=0, malformed_example=None, results_dropped=0, suspect_lines={})
