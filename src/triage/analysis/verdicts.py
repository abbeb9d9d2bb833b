"""From how a trial ended to its verdict, with a reason that quotes the evidence."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from triage.analysis.digests import change_within
from triage.analysis.error_line import decisive_line, exception_in, pytest_ran_nothing
from triage.analysis.results import ENVELOPE, ResultRow, cell_text, is_failure
from triage.analysis.trial_stats import last_iteration
from triage.devices.messages import MessageKind
from triage.model.heartbeats import PHASES, Heartbeats
from triage.model.journal import StallFlagged, TrialEnded, Verdict
from triage.model.plan import Phase
from triage.model.stacks import Frame, Stack, parse_dumps
from triage.model.trial_stats import series_name
from triage.text.humanize import duration, listed, plural, size
from triage.text.sanitize import one_line

_FATAL_NAMES = ("SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGSEGV", "SIGTERM", "SIGSYS")
# A shell exits with 128 plus the signal that killed its command.
_SHELL_STATUSES = {128 + getattr(signal, name): name for name in _FATAL_NAMES}
_NOT_INSTALLED = re.compile(
    r"No module named|^ImportError|can't open file|error while loading shared libraries"
)
_CANNOT_EXECUTE = (126, 127)


@dataclass(frozen=True)
class Ending:
    heartbeats: Heartbeats
    # Both are None for a bare log, and for a process that could not be killed.
    exit_code: int | None = None
    signal: str | None = None
    signals_sent: frozenset[str] = frozenset()
    # The last part of each.
    stdout: str = ""
    stderr: str = ""
    messages: Mapping[MessageKind, str] = field(default_factory=dict)
    # The stall that it was ended in, how long that had lasted, and where.
    stall: StallFlagged | None = None
    stalled_seconds: float = 0.0
    stuck_at: Frame | None = None
    # The dump of the script's own faulthandler timer, when a bare log shows no progress after it.
    own_timeout: Stack | None = None
    stopped_by_user: bool = False
    sends_heartbeats: bool = False
    out_of_memory: bool = False
    peak_memory_bytes: int | None = None
    # Why a healthy run may look silent.
    silence_hint: str | None = None

    @property
    def was_killed(self) -> bool:
        return bool(self.signals_sent - {"SIGINT"})

    @property
    def sent_heartbeats(self) -> bool | None:
        return self.has_heartbeats

    @property
    def has_heartbeats(self) -> bool:
        events = self.heartbeats.events
        return bool(self.heartbeats.series) or any(event.kind in (*PHASES, "result") for event in events)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict | None
    phase: Phase
    reason: str
    dirty: bool = False
    test: str | None = None
    # Printed by the repro, and decisive: a crash's, or that of a test runner's timeout.
    stack: Stack | None = None
    runs_again: bool = True

    def record(self, t: float, trial: int) -> TrialEnded:
        return TrialEnded(
            t, trial, self.verdict, self.phase, self.reason, test=self.test, runs_again=self.runs_again
        )


def judge(ending: Ending) -> Judgement:
    stall = ending.stall
    phase = stall.phase if stall else ending.heartbeats.phase()
    findings = list(_findings(ending))
    verdict, reason = findings[0] if findings else _without_findings(ending)
    if verdict == "mismatch":
        # The bits changed in the loop, however far the run got afterwards.
        phase = "loop"
    reason += "".join(f"; also {other}: {text}" for other, text in findings[1:])
    waited = stall is not None and stall.waiting is not None
    dirty = verdict in ("hang", "crash") or "dirty" in ending.messages or (ending.was_killed and not waited)
    return Judgement(verdict, phase, one_line(reason, 700), dirty, stack=fatal_stack(ending.stderr))


def fatal_stack(stderr: str) -> Stack | None:
    return next((stack for stack in reversed(parse_dumps(stderr)) if stack.fatal), None)


def _findings(ending: Ending) -> Iterator[tuple[Verdict | None, str]]:
    """In the contract's order."""
    hang, crash, setup = _hang(ending), _crash(ending), _setup(ending)
    explained = hang or crash or setup or ending.signals_sent
    mismatch = _mismatch(ending.heartbeats)
    # A repro that finds a mismatch exits 1 to say so, which is no second fault.
    error = None if explained or (mismatch and not exception_in(ending.stderr)) else _error(ending)
    found: dict[Verdict, str | None] = {
        "hang": hang,
        "crash": crash,
        "mismatch": mismatch,
        "setup": setup,
        "error": error,
    }
    return ((verdict, text) for verdict, text in found.items() if text)


def _hang(ending: Ending) -> str | None:
    stall, reported = ending.stall, ending.messages.get("hang")
    if reported:
        return f"the runtime reported{_after(last_iteration(ending.heartbeats))}: {reported}"
    if dump := ending.own_timeout:
        after = _after(last_iteration(ending.heartbeats))
        return f"no progress follows faulthandler's {dump.header}{after}{_at(dump.place)}"
    if stall is None or stall.waiting:
        return None
    who = f"{'rank' if len(stall.ranks) == 1 else 'ranks'} {listed(stall.ranks)}: " if stall.ranks else ""
    what = "progress" if ending.has_heartbeats else "output"
    moments = {
        "startup": (" before the first iteration" if ending.has_heartbeats else ""),
        "teardown": " after done",
    }
    text = f"{who}no {what} for {duration(ending.stalled_seconds)}"
    text += moments.get(stall.phase, _after(stall.last_iteration)) + _at(ending.stuck_at)
    text += "; ended by the user" if ending.stopped_by_user else ""
    return f"{text}; {ending.silence_hint}" if ending.silence_hint else text


def _crash(ending: Ending) -> str | None:
    if ending.exit_code == 0:
        return None
    stack, name = fatal_stack(ending.stderr), ending.signal or _SHELL_STATUSES.get(ending.exit_code or 0)
    if name and name not in ending.signals_sent:
        text = f"died of {name}" + (
            f" (exit {ending.exit_code} from its shell)" if ending.signal is None else ""
        )
    elif stack and stack.header and not ending.was_killed:
        text = stack.header
    else:
        return None
    text += _after(last_iteration(ending.heartbeats)) + _at(stack.place if stack else None)
    if name == "SIGKILL":
        text += "; the system counted an out of memory kill" if ending.out_of_memory else ""
        text += f"; peak memory {size(ending.peak_memory_bytes)}" if ending.peak_memory_bytes else ""
    elif name == "SIGABRT" and (said := exception_in(ending.stderr)):
        text += f"; {said}"
    elif name == "SIGSEGV" and _died_while_dumping(ending.stderr):
        text += "; it came right after the script's own faulthandler dump, which may have caused it"
    return text


def _died_while_dumping(stderr: str) -> bool:
    return bool(
        re.search(r"Timeout \(.*\)!\n(?:(?:Thread 0x|  ).*\n|\n)*(?:  .*|Thread.*)?(?:Fatal Py|\Z)", stderr)
    )


def _mismatch(heartbeats: Heartbeats) -> str | None:
    """A failing result comes first, since the repro knows more of it than that two digests differ."""
    rows = [event.fields for event in heartbeats.events if event.kind == "result"]
    if failures := list(filter(is_failure, rows)):
        return _failure_text(failures[-1]) + (
            f" ({len(failures)} failing results)" if len(failures) > 1 else ""
        )
    changes = (
        change_within(series_name(each.case, each.rank), each.digests, each.mismatch, len(each.digests))
        for each in heartbeats.series
    )
    return next(filter(None, changes), None)


def _failure_text(row: ResultRow) -> str:
    cells = [f"{key} {cell_text(value)}" for key, value in row.items() if key not in (*ENVELOPE, "ok")]
    described = f"a result in {cell_text(row.get('table', 'results'))} is not ok: {', '.join(cells)}"
    return one_line(str(row.get("reason") or described), 400)


def _setup(ending: Ending) -> str | None:
    if ending.stall and ending.stall.waiting:
        return f"{waiting_text(ending.stall.waiting)}: {ending.stall.waiting}"
    if ending.heartbeats.iterations or ending.signals_sent:
        return None
    if summary := pytest_ran_nothing(ending.stdout):
        return f"nothing ran: pytest says {summary}"
    if ending.exit_code == 0 or ending.signal or ending.exit_code in _SHELL_STATUSES:
        return None
    meanings: tuple[MessageKind, ...] = ("no-device", "setup", "dirty")
    if known := next((ending.messages[meaning] for meaning in meanings if meaning in ending.messages), None):
        return known
    said = decisive_line(ending.stderr, ending.stdout)
    if said and _NOT_INSTALLED.search(said):
        return said
    never_began = ending.sends_heartbeats or ending.exit_code in _CANNOT_EXECUTE
    if never_began and not ending.has_heartbeats and "hang" not in ending.messages:
        return f"exit {ending.exit_code} before the first heartbeat" + (f": {said}" if said else "")
    return None


def _error(ending: Ending) -> str | None:
    after = _after(last_iteration(ending.heartbeats))
    if ending.exit_code is None:
        # A bare log has no exit status, but may show a traceback or the code that `done` gave.
        said, code = exception_in(ending.stderr), _code_at_done(ending.heartbeats)
        return (
            f"the log ends in an exception{after}: {said}"
            if said
            else f"done with rc {code}"
            if code
            else None
        )
    said = decisive_line(ending.stderr, ending.stdout)
    return f"exit {ending.exit_code}{after}" + (f": {said}" if said else "") if ending.exit_code else None


def _without_findings(ending: Ending) -> tuple[Verdict | None, str]:
    heartbeats = ending.heartbeats
    iterations = plural(heartbeats.iterations, "iteration")
    if ending.signals_sent and ending.stopped_by_user:
        killed = "; it did not leave on SIGINT and was killed" if ending.was_killed else ""
        return (
            "stopped",
            f"stopped by the user after {plural(heartbeats.iterations, 'clean iteration')}{killed}",
        )
    if ending.exit_code is None:
        if heartbeats.phase() == "teardown":
            return "pass", f"the log reaches done after {iterations}; it does not show the exit status"
        return None, f"the log ends after {iterations}, and does not show how the run ended"
    if not ending.has_heartbeats:
        return "pass", "exit 0; it sent no heartbeats, so its output was not checked"
    checks = sum(group.count for series in heartbeats.series for group in series.digests)
    results = sum(event.kind == "result" for event in heartbeats.events) + heartbeats.results_dropped
    counts = {"iteration": heartbeats.iterations, "digest check": checks, "result": results}
    done = listed(plural(count, noun) for noun, count in counts.items() if count)
    return "pass", f"exit 0 after {done or 'no iteration'}"


def waiting_text(line: str) -> str:
    holder = lock_holder(line)
    return f"waiting for the device, held by {f'pid {holder}' if holder else 'another process'}"


def lock_holder(line: str) -> int | None:
    found = re.search(r"\bPID: ?(\d{1,9})\b", line)
    return int(found[1]) if found else None


def _code_at_done(heartbeats: Heartbeats) -> object:
    return next(
        (event.fields.get("rc") for event in reversed(heartbeats.events) if event.kind == "done"), None
    )


def _after(iteration: int | None) -> str:
    return "" if iteration is None else f" after iteration {iteration}"


def _at(frame: Frame | None) -> str:
    if frame is None:
        return ""
    return f", at {frame.location} in {frame.function}" + (f": {frame.source}" if frame.source else "")
