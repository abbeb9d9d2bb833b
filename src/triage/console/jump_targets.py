"""Points of a session that are worth a jump: spikes, stalls and digest changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from triage.analysis.trial.stats import SPIKE_FACTOR, stats_of, warm_up
from triage.model.heartbeats import Series
from triage.model.trial_stats import series_name
from triage.session.model import Trial
from triage.text.humanize import milliseconds

TargetKind = Literal["spike", "stall", "digest change"]
RowNumbers = NDArray[np.int64]
# Before the first row of a trial's first series.
_START = (0, -1)


@dataclass(frozen=True)
class JumpTarget:
    kind: TargetKind
    trial: int
    # The series, by its name and by its place in the trial, and a row of it.
    case: str
    position: int
    row: int
    text: str
    # Where its heartbeat lies. A stall before the first iteration has none.
    stream: str | None = None
    offset: int = 0


def next_target(
    kind: TargetKind, trials: Sequence[Trial], start: int, after: JumpTarget | None
) -> JumpTarget | None:
    """The first from trial `start` on, or the one that follows `after`. It wraps round."""
    for trial in trials:
        is_current = after is not None and (after.trial, after.kind) == (trial.number, kind)
        place = (after.position, after.row) if after and is_current else _START
        if trial.number >= start and (found := _first_in(kind, trial, place)):
            return found
    return next(filter(None, (_first_in(kind, trial, _START) for trial in trials)), None)


def stall_rows(trial: Trial, series: Series) -> RowNumbers:
    """The last row before each stall. Of several series, only one that got to that iteration has it."""
    rows = []
    for stall in trial.stalls:
        flagged = stall.flagged
        if flagged.last_iteration is not None and (not flagged.ranks or series.rank in flagged.ranks):
            found = np.flatnonzero(series.columns.i == flagged.last_iteration)
            if len(found) and _was_under_way(series, trial, int(found[-1])):
                rows.append(found[-1])
    return np.unique(np.array(rows, dtype=np.int64))


def change_rows(series: Series) -> RowNumbers:
    """Where a digest is not the one before it, or where the repro itself said MISMATCH."""
    columns = series.columns
    if len(series.digests) > 1:
        return columns.digest_rows[np.flatnonzero(np.diff(columns.digest_groups)) + 1]
    if series.mismatch:
        return np.flatnonzero(columns.i == series.mismatch.iteration)[:1]
    return np.empty(0, dtype=np.int64)


def _was_under_way(series: Series, trial: Trial, row: int) -> bool:
    """Cases count from 0 each, so a trial that ended in its stall was in the case that spoke last."""
    if len(trial.stalls) > 1 or trial.open_stall is None:
        return True
    siblings = (each for each in trial.heartbeats.series if each.rank == series.rank)
    return all(each.columns.offset[-1] <= series.columns.offset[row] for each in siblings if each.count)


def _first_in(kind: TargetKind, trial: Trial, after: tuple[int, int]) -> JumpTarget | None:
    for position, series in list(enumerate(trial.heartbeats.series))[after[0] :]:
        rows = _rows(kind, trial, series)
        if len(rows := rows[rows > after[1]] if position == after[0] else rows):
            row, name = int(rows[0]), series_name(series.case, series.rank)
            offset = int(series.columns.offset[row])
            return JumpTarget(
                kind, trial.number, name, position, row, _text(kind, series, row), series.stream, offset
            )
    if kind == "stall" and after[1] < 0 and trial.stalls:
        return JumpTarget(
            kind, trial.number, "", len(trial.heartbeats.series), 0, "stall with no iteration before it"
        )
    return None


def _rows(kind: TargetKind, trial: Trial, series: Series) -> RowNumbers:
    if kind == "stall":
        return stall_rows(trial, series)
    if kind == "digest change":
        return change_rows(series)
    named = (each for each in stats_of(trial).series if (each.case, each.rank) == (series.case, series.rank))
    latency = next((each.latency for each in named), None)
    if latency is None or not latency.spike_count:
        return np.empty(0, dtype=np.int64)
    ms = series.columns.ms
    untimed = np.flatnonzero(np.isnan(ms))
    slow = np.flatnonzero(ms > SPIKE_FACTOR * latency.steady)
    # The warm-up is counted in iterations that carry a time.
    return slow[slow - np.searchsorted(untimed, slow) >= warm_up(len(ms) - len(untimed))]


def _text(kind: TargetKind, series: Series, row: int) -> str:
    iteration = series.columns.i[row]
    if kind == "spike":
        return f"spike of {milliseconds(series.columns.ms[row])} ms at iteration {iteration}"
    return f"{kind} {'after' if kind == 'stall' else 'at'} iteration {iteration}"
