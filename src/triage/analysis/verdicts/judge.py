"""From how a trial ended to its verdict, with a reason that quotes the evidence."""

from __future__ import annotations

from dataclasses import dataclass

from triage.analysis.stacks.device import kernels_text
from triage.analysis.trial.digests import change_within
from triage.analysis.trial.results import ENVELOPE, ResultRow, cell_text, is_failure
from triage.analysis.trial.stats import findings_in
from triage.analysis.verdicts.crashes import FATAL_SIGNALS, crash_reason
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.errors import error_reason, setup_reason
from triage.analysis.verdicts.hangs import hang_reason, timeout_dump
from triage.analysis.verdicts.ops import ops_text
from triage.analysis.verdicts.wording import after_progress, test_of
from triage.model.failure import FAILED, Verdict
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
    # Printed by the repro, and decisive: a crash's, or that of a test runner's timeout.
    stack: Stack | None = None
    runs_again: bool = True

    def record(self, t: float, trial: int) -> TrialEnded:
        return TrialEnded(
            t, trial, self.verdict, self.phase, self.reason, test=self.test, runs_again=self.runs_again
        )


def judge(ending: Ending) -> Judgement:
    stall, findings = ending.stall, _findings(ending)
    verdict, reason = next(iter(findings.items())) if findings else _without_findings(ending)
    kernels = kernels_text(ending.evidence) if verdict in ("crash", "error") else None
    if on_card := "; ".join(filter(None, [kernels, ops_text(ending) if verdict in FAILED else None])):
        reason = f"{one_line(reason, 450)}; {on_card}"
    reason += "".join(f"; also {other}: {text}" for other, text in list(findings.items())[1:])
    waited = stall is not None and stall.waiting is not None
    is_dirty = (
        verdict in ("hang", "crash", "interrupted")
        or not ending.messages.keys().isdisjoint(("dirty", "timeout"))
        or ((ending.was_killed or ending.signal in FATAL_SIGNALS) and not waited)
    )
    stack = timeout_dump(ending) or ending.fatal_stack
    test = test_of(ending, verdict)
    return Judgement(
        verdict,
        _phase(ending, verdict),
        one_line(reason, 900),
        is_dirty,
        test,
        stack,
        verdict != "interrupted",
    )


def _phase(ending: Ending, verdict: Verdict | None) -> Phase:
    phase = ending.stall.phase if ending.stall else ending.heartbeats.phase()
    is_testing = phase == "startup" and ending.tests.starts and ending.heartbeats.basis != "declared"
    # Changed bits changed in the loop, however far the run got afterwards.
    return "loop" if verdict == "mismatch" or (is_testing and verdict != "setup") else phase


def _findings(ending: Ending) -> dict[Verdict | None, str]:
    """In the contract's order."""
    hang, mismatch = hang_reason(ending), _mismatch(ending)
    outside = None if ending.exit_code == 0 else ending.messages.get("scheduler")
    crash, setup = (
        crash_reason(ending, is_explained=bool(hang or outside)),
        None if outside else setup_reason(ending),
    )
    # A repro that finds a mismatch exits 1 to say so, which is no second fault.
    is_explained = (
        hang or crash or setup or outside or ending.signals_sent or (mismatch and not ending.exception)
    )
    found: dict[Verdict, str | None] = {
        "hang": hang,
        "crash": crash,
        "mismatch": mismatch,
        "setup": setup,
        "error": None if is_explained else error_reason(ending),
        "interrupted": outside
        and f"the scheduler ended it{after_progress(ending)}: {outside[max(outside.find('***'), 0) :]}",
    }
    return {verdict: text for verdict, text in found.items() if text}


def _mismatch(ending: Ending) -> str | None:
    """A failing result comes first, since the repro knows more of it than that two digests differ."""
    rows = [event.fields for event in ending.heartbeats.events if event.kind == "result"]
    if failures := list(filter(is_failure, rows)):
        return _failure_text(failures[-1]) + (
            f" ({len(failures)} failing results)" if len(failures) > 1 else ""
        )
    if finding := next((each for each in findings_in(ending.heartbeats) if not each.ok), None):
        return finding.text
    if ending.failing_line is not None:
        return f"--fail-on matches: {ending.failing_line}"
    changes = (
        change_within(series_name(each.case, each.rank), each.digests, each.mismatch, len(each.digests))
        for each in ending.heartbeats.series
    )
    return next(filter(None, changes), None)


def _failure_text(row: ResultRow) -> str:
    cells = [f"{key} {cell_text(value)}" for key, value in row.items() if key not in (*ENVELOPE, "ok")]
    described = f"a result in {cell_text(row.get('table', 'results'))} is not ok: {', '.join(cells)}"
    return one_line(str(row.get("reason") or described), 400)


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
