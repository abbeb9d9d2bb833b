"""One run of a bare log as a trial, with as much of a verdict as the log supports."""

from __future__ import annotations

import math
from dataclasses import dataclass

from triage.analysis.figures import last_iteration
from triage.analysis.signs import Signs
from triage.analysis.verdicts import Ending, judge
from triage.formats.evidence import Evidence
from triage.formats.heartbeats import Heartbeats
from triage.formats.journal import StallFlagged, TrialEnded, TrialStarted
from triage.formats.stack_dump import Stack
from triage.recorder.log_dumps import DumpFinder
from triage.session.course import arm_name
from triage.session.lines import last_lines
from triage.session.model import Stall, Trial
from triage.session.source import BytesSource, Source

_HEAD_BYTES, _TAIL_BYTES = 1 << 16, 1 << 18
_DUMPS_SHOWN = 10
_LAST_LINES = 30


@dataclass(frozen=True)
class LogRun:
    number: int
    heartbeats: Heartbeats
    # Offsets in the log.
    start: int
    end: int
    # When the log was last written, for a run whose records tell no time.
    modified: float
    may_go_on: bool
    # Seen while following it.
    stalls: tuple[Stall, ...]


def trial_of(run: LogRun, log: Source, finder: DumpFinder) -> Trial:
    heartbeats, (began, ended) = run.heartbeats, _times(run)
    quiet_from = max(_last_progress(heartbeats), run.start)
    earlier, last = finder.dumps_between(run.start, quiet_from), finder.dumps_between(quiet_from, run.end)
    stalls = run.stalls
    dumps = tuple(Evidence(began, "stall", (stack,)) for stack in earlier[-_DUMPS_SHOWN:])
    is_stalled = bool(stalls) and stalls[-1].recovered_at is None
    has_closed = heartbeats.has_closed
    start = TrialStarted(began, run.number, arm_name({}), run.number - 1)
    if run.may_go_on and not (last or is_stalled or has_closed):
        return Trial(start, stalls=stalls, dumps=dumps, heartbeats=heartbeats)
    tail, signs = _read_signs(run, log)
    lines = tuple(last_lines(BytesSource(tail), _LAST_LINES))
    final: Stack | None = last[-1] if last else None
    evidence = Evidence(ended, "stall", (final,) if final else (), last_lines=lines, warnings=signs.warnings)
    timed_out = final is not None and (final.header or "").startswith("Timeout") and not has_closed
    if is_stalled:
        stalls = (*stalls[:-1], Stall(stalls[-1].flagged, (evidence,)))
    elif timed_out:
        flagged = StallFlagged(ended, run.number, heartbeats.phase(), ended, last_iteration(heartbeats))
        stalls = (*stalls, Stall(flagged, (evidence,)))
    elif final:
        dumps += (Evidence(ended, "exit" if final.fatal else "stall", (final,), (), lines, signs.warnings),)
    text = tail.decode(errors="replace")
    after_progress = tail[max(len(tail) - (run.end - quiet_from), 0) :].decode(errors="replace")
    ending = Ending(
        heartbeats,
        stdout=text,
        stderr=text if has_closed and heartbeats.phase() != "teardown" else after_progress,
        messages=signs.messages,
        own_timeout=final if timed_out else None,
    )
    judged = judge(ending)
    end = TrialEnded(ended, run.number, judged.verdict, judged.phase, judged.reason)
    is_over = not run.may_go_on or has_closed or judged.verdict == "crash"
    return Trial(start, end=end if is_over else None, stalls=stalls, dumps=dumps, heartbeats=heartbeats)


def _read_signs(run: LogRun, log: Source) -> tuple[bytes, Signs]:
    """Only the ends are searched, which is where a runtime speaks up."""
    tail_start = max(run.end - _TAIL_BYTES, run.start)
    tail, signs = log.read(tail_start, run.end - tail_start), Signs()
    signs.feed("head", log.read(run.start, min(_HEAD_BYTES, tail_start - run.start)))
    signs.feed("tail", tail)
    signs.finish()
    return tail, signs


def _last_progress(heartbeats: Heartbeats) -> int:
    rows = [int(series.columns.offset[-1]) for series in heartbeats.series if len(series.columns.offset)]
    marks = [
        event.offset for event in heartbeats.events if event.kind in ("open", "captured", "done", "result")
    ]
    return max([*rows, *marks, 0])


def _times(run: LogRun) -> tuple[float, float]:
    columns = [series.columns.t for series in run.heartbeats.series if len(series.columns.t)]
    times = [
        float(t) for column in columns for t in (column[0], column[-1]) if math.isfinite(t) and 1e9 < t < 1e11
    ]
    return (min(times), max(times)) if times else (run.modified, run.modified)
