"""Where and when something happened, as a reason says it."""

from typing import NamedTuple

from triage.analysis.output import tests
from triage.analysis.trial.stats import last_iteration
from triage.analysis.verdicts.ending import Ending
from triage.model.failure import Failure, Verdict, split_exception
from triage.model.stacks import Frame


class Fault(NamedTuple):
    """One thing that went wrong in a trial."""

    reason: str
    failure: Failure


def fault(verdict: Verdict, reason: str | None) -> Fault | None:
    """Makes a fault whose reason is all that is known of it."""
    return Fault(reason, Failure(verdict, *split_exception(reason), text=reason)) if reason else None


def test_of(ending: Ending, verdict: Verdict | None) -> str | None:
    progress = ending.tests
    if verdict == "pass":
        return None
    if verdict == "hang" and not ending.stall and (failure := tests.pytest_failure(ending.stdout, "Timeout")):
        return progress.timed_out or failure[0]
    if verdict in ("error", "mismatch", "setup") and (failure := tests.pytest_failure(ending.stdout)):
        return progress.failed or failure[0]
    if verdict == "hang" and ending.stall and progress.running:
        return progress.running
    failed = progress.failed if verdict in ("error", "mismatch") else None
    return (
        progress.timed_out
        or failed
        or progress.running
        or (progress.crashed if verdict == "crash" else None)
        or (None if progress.starts else tests.last_pytest_test(ending.stdout))
    )


def after_progress(ending: Ending) -> str:
    return after_iteration(last_iteration(ending.heartbeats))


def after_iteration(iteration: int | None) -> str:
    return "" if iteration is None else f" after iteration {iteration}"


def in_test(ending: Ending, verdict: Verdict) -> str:
    test = test_of(ending, verdict)
    return f" in {test}" if test else ""


def at_frame(frame: Frame | None) -> str:
    if frame is None:
        return ""
    function = "" if frame.function == "<module>" else f" in {frame.function}"
    return f", at {frame.location}{function}" + (f": `{frame.source}`" if frame.source else "")
