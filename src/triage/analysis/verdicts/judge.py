"""From how a trial ended to its verdict, with a reason that quotes the evidence."""

from dataclasses import dataclass, replace

from triage.analysis.output import tests
from triage.analysis.output.exceptions import nan_warning, uncaught_text
from triage.analysis.output.trouble import GRAVE, TROUBLE, most_telling
from triage.analysis.stacks.device import kernels_text
from triage.analysis.trial.digests import change_within
from triage.analysis.trial.results import ENVELOPE, ResultRow, cell_text, is_failure
from triage.analysis.trial.stats import findings_in
from triage.analysis.verdicts.crashes import FATAL_SIGNALS, crash_of
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.errors import error_of, error_stack, setup_reason
from triage.analysis.verdicts.hangs import hang_of, timeout_dump
from triage.analysis.verdicts.ops import ops_text
from triage.analysis.verdicts.wording import Fault, after_progress, fault, test_of
from triage.model.failure import FAILED, Failure, Verdict
from triage.model.journal import TrialEnded
from triage.model.plan import Phase
from triage.model.stacks import Stack
from triage.model.trial_stats import series_name
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict | None
    phase: Phase
    reason: str
    dirty: bool = False
    test: str | None = None
    # Printed by the repro, and decisive: an exception's, a crash's, or that of a test runner's timeout.
    stack: Stack | None = None
    runs_again: bool = True
    failure: Failure | None = None
    uncaught: str | None = None

    def record(self, t: float, trial: int) -> TrialEnded:
        end = TrialEnded(t, trial, self.verdict, self.phase, self.reason, runs_again=self.runs_again)
        if self.verdict not in (*FAILED, "setup") or self.verdict is None:
            return replace(end, test=self.test, uncaught=self.uncaught)
        failure = self.failure or Failure(self.verdict, text=self.reason)
        return replace(end, test=self.test, failure=replace(failure, test=self.test, phase=self.phase))


def judge(ending: Ending) -> Judgement:
    stall, faults = ending.stall, _faults(ending)
    failure = faults[0].failure if faults else None
    verdict, reason = (failure.verdict, faults[0].reason) if failure else _without_faults(ending)
    kernels = kernels_text(ending.evidence) if verdict in ("crash", "error") else None
    if on_card := "; ".join(filter(None, [kernels, ops_text(ending) if verdict in FAILED else None])):
        reason = f"{one_line(reason, 450)}; {on_card}"
    others = [f"also {other.failure.verdict}: {other.reason}" for other in faults[1:]]
    reason = "; ".join([reason, *others])
    if failure:
        said = _said(ending, failure, reason)
        text = "; ".join(filter(None, [one_line(failure.text, 450), kernels, *others]))
        failure = replace(failure, text=one_line(text, 900), said=said)
        reason = f"{one_line(reason, 580)}; it said: {said}" if said else reason
    waited = stall is not None and stall.waiting is not None
    is_dirty = (
        verdict in ("hang", "crash", "interrupted")
        or not ending.messages.keys().isdisjoint(("dirty", "timeout"))
        or ((ending.was_killed or ending.signal in FATAL_SIGNALS) and not waited)
    )
    stack = (
        timeout_dump(ending) or ending.fatal_stack or (error_stack(ending) if verdict == "error" else None)
    )
    test = test_of(ending, verdict)
    phase, runs_again = _phase(ending, verdict), verdict != "interrupted"
    # Tests raise on purpose.
    uncaught = uncaught_text(ending.stderr) if verdict == "pass" and not ending.tests.starts else None
    reason = one_line(f"{reason}; {uncaught}" if uncaught else reason, 900)
    return Judgement(verdict, phase, reason, is_dirty, test, stack, runs_again, failure, uncaught)


def _said(ending: Ending, failure: Failure, known: str) -> str | None:
    """Quotes what else the program said of its trouble. Beside an exception or a test, that must be grave."""
    # A test runner prints each failure's source and captured output, which would be quoted instead.
    if failure.verdict not in ("hang", "crash", "error") or tests.pytest_summary(ending.stdout):
        return None
    quote = most_telling(ending.after_progress, ending.before_silence, known)
    # Of a signal with no word of trouble, what it was doing is all there is to know.
    least = GRAVE if failure.message else 0 if failure.signal and not failure.frame else TROUBLE
    return quote.text if quote and quote.weight >= least else None


def _phase(ending: Ending, verdict: Verdict | None) -> Phase:
    phase = ending.stall.phase if ending.stall else ending.heartbeats.phase()
    is_testing = phase == "startup" and ending.tests.starts and ending.heartbeats.basis != "declared"
    # Changed bits changed in the loop, however far the run got afterwards.
    return "loop" if verdict == "mismatch" or (is_testing and verdict != "setup") else phase


def _faults(ending: Ending) -> list[Fault]:
    """Lists all that went wrong, in the order in which verdicts take precedence."""
    hang, mismatch = hang_of(ending), _mismatch(ending)
    outside = None if ending.exit_code == 0 else ending.messages.get("scheduler")
    crash = crash_of(ending, is_explained=bool(hang or outside))
    setup = None if outside else fault("setup", setup_reason(ending))
    # A repro that finds a mismatch exits 1 to say so, which is no second fault.
    is_explained = (
        hang or crash or setup or outside or ending.signals_sent or (mismatch and not ending.exception)
    )
    said = (
        outside
        and f"the scheduler ended it{after_progress(ending)}: {outside[max(outside.find('***'), 0) :]}"
    )
    error = None if is_explained else error_of(ending)
    # A nan that led to an exception is its cause, but the exception is how the run ended.
    if error and ending.heartbeats.not_finite and mismatch and not ending.failing_line:
        error, mismatch = mismatch, error
    return list(filter(None, [hang, crash, mismatch, setup, error, fault("interrupted", said)]))


def _mismatch(ending: Ending) -> Fault | None:
    """A failing result comes first, since the repro knows more of it than that two digests differ."""
    rows = [event.fields for event in ending.heartbeats.events if event.kind == "result"]
    if failures := list(filter(is_failure, rows)):
        text = _failure_text(failures[-1])
        count = f" ({len(failures)} failing results)" if len(failures) > 1 else ""
        return Fault(text + count, Failure("mismatch", message=text, text=text))
    if finding := next((stated for stated in findings_in(ending.heartbeats) if not stated.ok), None):
        return fault("mismatch", finding.text)
    if ending.failing_line is not None:
        return fault("mismatch", f"--fail-on matches: {ending.failing_line}")
    if value := ending.heartbeats.not_finite:
        at = "" if value.iteration is None else f" from iteration {value.iteration} on"
        text = f"{f'`{value.name}`' if value.name else 'a value in its progress line'} is {value.value}{at}"
        said, frame = nan_warning(ending.stderr) or (None, None)
        warned = f"; NumPy had warned at {frame.location}: {said}" if frame else ""
        failure = Failure("mismatch", message=value.line, frame=frame, text=text + warned)
        return Fault(f"{text}: {value.line}{warned}", failure)
    for series in ending.heartbeats.series:
        name = series_name(series.case, series.rank)
        if change := change_within(name, series.digests, series.mismatch, len(series.digests)):
            return fault("mismatch", change)
    return None


def _failure_text(row: ResultRow) -> str:
    cells = [f"{key} {cell_text(value)}" for key, value in row.items() if key not in (*ENVELOPE, "ok")]
    described = f"a result in {cell_text(row.get('table', 'results'))} is not ok: {', '.join(cells)}"
    return one_line(str(row.get("reason") or described), 400)


def _without_faults(ending: Ending) -> tuple[Verdict | None, str]:
    heartbeats = ending.heartbeats
    iterations = plural(heartbeats.iterations, "iteration")
    if ending.signals_sent and ending.stopped_by_user:
        clean = plural(heartbeats.iterations, "clean iteration")
        killed = "; it did not leave on SIGINT and was killed" if ending.was_killed else ""
        return "stopped", f"stopped on request after {clean}{killed}"
    if ending.exit_code is None:
        if heartbeats.phase() == "teardown":
            return "pass", f"the log reaches done after {iterations}; it does not show the exit status"
        return None, f"the log ends after {iterations}, and does not show how the run ended"
    if not (ending.has_heartbeats or ending.tests.starts or ending.hashed_ops):
        return "pass", "exit 0; it sent no heartbeats, so its output was not checked"
    checks = sum(group.count for series in heartbeats.series for group in series.digests)
    results = sum(event.kind == "result" for event in heartbeats.events) + heartbeats.results_dropped
    counts = {
        "test": ending.tests.starts,
        "iteration": heartbeats.iterations,
        "digest check": checks,
        "hashed op": ending.hashed_ops,
        "result": results,
    }
    done = listed(plural(count, noun) for noun, count in counts.items() if count)
    return "pass", f"exit 0 after {done or 'no iteration'}"
