"""One run of a bare log as a trial, with as much of a verdict as the log supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from triage.analysis.output.dumps import py_spy_dumps
from triage.analysis.output.scanner import OutputScanner
from triage.analysis.trial.stats import last_iteration
from triage.heartbeats.parse.coerce import as_time
from triage.heartbeats.printed_values import with_printed_values
from triage.logs.stack_dumps import DumpFinder
from triage.logs.verdict import has_closed, has_finished, judge_log
from triage.model.evidence import Evidence
from triage.model.failure import FAILED
from triage.model.heartbeats import Heartbeats
from triage.model.journal import StallFlagged, TrialStarted
from triage.model.stacks import Stack
from triage.session.layout import STDOUT
from triage.session.line_index import last_lines
from triage.session.model import Stall, Trial
from triage.session.schedule_state import arm_name
from triage.text.source import BytesSource, Source

_HEAD_BYTES, _TAIL_BYTES = 1 << 16, 1 << 18
_DUMPS_SHOWN = 10
_LAST_LINES, _LONGEST_LINE = 30, 500
_TICK_SECONDS = 1e-6
_EXITS = ("crash", "error", "setup")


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
    if not run.may_go_on:
        heartbeats = with_printed_values(heartbeats, {STDOUT: log}, run.start, run.end)
    quiet_from = max(_last_progress(heartbeats), run.start)
    earlier, last = finder.dumps_between(run.start, quiet_from), finder.dumps_between(quiet_from, run.end)
    # The other ranks may dump after the one that crashed.
    final = next((stack for stack in reversed(last) if stack.fatal), last[-1] if last else None)
    start = TrialStarted(began, run.number, arm_name({}), run.number - 1)
    dumps = _other_dumps([*earlier, *last], final, began)
    trial = Trial(start, stalls=run.stalls, dumps=dumps, heartbeats=heartbeats)
    has_left = has_closed(heartbeats) or has_finished(heartbeats)
    if run.may_go_on and not (final or trial.open_stall or has_left):
        return trial
    tail, scanner = _scan_output(run, log, quiet_from)
    text = tail[max(len(tail) - (run.end - quiet_from), 0) :].decode(errors="replace")
    final = final or next(reversed(py_spy_dumps(text)), None)
    # A log that was pasted from a web page has no-break spaces.
    whole, text = (part.replace("\xa0", " ") for part in (tail.decode(errors="replace"), text))
    judged = judge_log(heartbeats, whole, text, scanner, final)
    final = final or judged.stack
    has_left |= judged.verdict == "crash" or (trial.open_stall is not None and judged.verdict in _EXITS)
    if has_left or not run.may_go_on:
        trial = replace(trial, end=judged.record(ended, run.number))
    lines = tuple(line[:_LONGEST_LINE] for line in last_lines(BytesSource(tail), _LAST_LINES))
    evidence = Evidence(
        ended, "stall", (final,) if final else (), last_lines=lines, warnings=scanner.warnings
    )
    return _with_last_evidence(trial, evidence, run.modified)


def _with_last_evidence(trial: Trial, evidence: Evidence, modified: float) -> Trial:
    stall, earlier = trial.open_stall, trial.stalls
    if stall and trial.verdict in _EXITS and stall.flagged.t >= modified:
        # That silence came after the process's last words.
        trial = replace(trial, stalls=earlier[:-1])
    elif stall and trial.verdict not in _EXITS:
        return replace(trial, stalls=(*earlier[:-1], Stall(stall.flagged, (evidence,))))
    if trial.end and trial.verdict == "hang" and evidence.stacks and not evidence.stacks[0].fatal:
        t, last = evidence.t, last_iteration(trial.heartbeats)
        flagged = StallFlagged(t, trial.number, trial.end.phase, t, last)
        return replace(trial, stalls=(*earlier, Stall(flagged, (evidence,))))
    if evidence.stacks:
        evidence = replace(evidence, cause="exit" if evidence.stacks[0].fatal else "stall")
    elif trial.verdict in FAILED or trial.verdict == "setup":
        evidence = replace(evidence, cause="exit")
    else:
        return trial
    return replace(trial, dumps=(*trial.dumps, evidence))


def _other_dumps(stacks: Sequence[Stack], final: Stack | None, began: float) -> tuple[Evidence, ...]:
    """A repeating timer writes the same dump again and again, which is kept once."""
    distinct = {stack.raw: stack for stack in stacks if final is None or stack.raw != final.raw}
    # A dump tells no time. These only have to sort before the final one.
    return tuple(
        Evidence(began - _TICK_SECONDS, "exit" if stack.fatal else "stall", (stack,))
        for stack in list(distinct.values())[-_DUMPS_SHOWN:]
    )


def _scan_output(run: LogRun, log: Source, quiet_from: int) -> tuple[bytes, OutputScanner]:
    """A runtime speaks up as it starts, where progress stops and at the end; the rest is not searched."""
    tail_start = max(run.end - _TAIL_BYTES, run.start)
    tail, scanner = log.read(tail_start, run.end - tail_start), OutputScanner()
    # A test that failed in a part that is not searched still fails the run.
    scanner.tests.feed_output(run.heartbeats.suspect_lines.get("FAILED", ""))
    for name, start in (("head", run.start), ("quiet", quiet_from)):
        scanner.feed(name, log.read(start, max(min(_HEAD_BYTES, tail_start - start), 0)))
    scanner.feed("tail", tail)
    scanner.finish()
    return tail, scanner


def _last_progress(heartbeats: Heartbeats) -> int:
    # An error logs `closed` too, so that counts only at the end of a whole run.
    kinds = {"open", "captured", "done", "result", *(["closed"] if has_finished(heartbeats) else [])}
    rows = [int(series.columns.offset[-1]) for series in heartbeats.series if len(series.columns.offset)]
    return max([*rows, *(event.offset for event in heartbeats.events if event.kind in kinds), 0])


def _times(run: LogRun) -> tuple[float, float]:
    columns = [series.columns.t for series in run.heartbeats.series if len(series.columns.t)]
    events = (*run.heartbeats.events[:1], *run.heartbeats.events[-1:])
    stamps = [float(t) for column in columns for t in (column[0], column[-1])]
    stamps += [as_time(event.fields.get("t")) for event in events]
    times = [t for t in stamps if 1e9 < t < 1e11]
    return (min(times), max(times)) if times else (run.modified, run.modified)
