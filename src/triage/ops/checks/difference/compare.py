"""Compares the op logs of two trials, and finds the process in which a difference began."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from triage.model.finding import Finding
from triage.model.op_findings import comparison_finding
from triage.model.ops import ComparisonScope, OpComparison, OpDifference
from triage.ops import remedies
from triage.ops.checks import LogPair
from triage.ops.checks.difference.pairing import processes_in, read_as_one
from triage.ops.checks.difference.process import ProcessComparison, ProcessDifference, compare_process
from triage.text.humanize import plural


def check(pair: LogPair) -> list[Finding]:
    comparison = compare_logs(pair.which, pair.left, pair.right, pair.is_whole, pair.by_line)
    return [comparison_finding(comparison, pair.sides)]


def compare_logs(
    which: OpComparison, left: Path, right: Path, is_whole: bool = True, by_line: bool = True
) -> OpComparison:
    """Fill in `which`, with one pair of processes in memory at a time."""
    ours, theirs = processes_in(left), processes_in(right)
    processes = [
        compare_process(
            read_as_one(left, ours[identity], identity.role),
            read_as_one(right, theirs[identity], identity.role),
            is_whole,
            by_line,
        )
        for identity in ours
        if identity in theirs
    ]
    found = _where_it_began([process.found for process in processes if process.found])
    shown = [process for process in processes if process.found is found]
    notes = [*next((process.notes for process in shown if process.notes), ())]
    if found is None:
        notes += _not_compared(processes, len(ours.keys() ^ theirs.keys()))
    return replace(
        which,
        compared=sum(process.compared for process in processes),
        difference=_in_scope(found.difference, which.scope) if found else None,
        passed_over=sum(process.passed_over for process in shown),
        has_gaps=any(process.has_gaps for process in processes),
        notes=tuple(notes),
    )


def _where_it_began(found: Sequence[ProcessDifference]) -> ProcessDifference | None:
    """A DataLoader's worker runs ahead, so its difference counts from where its batch is used."""
    loaders = sorted((process for process in found if process.is_loader), key=_precedence)
    first = min((process for process in found if not process.is_loader), key=_precedence, default=None)
    if first is None:
        return next(iter(loaders), None)
    if first.lead.origin.cause != "input":
        return first
    return next((process for process in loaders if process.rank in (first.rank, "")), first)


def _precedence(found: ProcessDifference) -> tuple[object, ...]:
    """A difference that arrives through a collective belongs to the rank where it began."""
    origin = found.lead.origin
    has_arrived, is_input = origin.cause == "collective", origin.cause == "input"
    return found.lead.is_absorbed, has_arrived, found.collectives, is_input, origin.row, found.rank


def _in_scope(difference: OpDifference, scope: ComparisonScope) -> OpDifference:
    """The advice for a run that does not repeat is beside the point where the settings differ."""
    if scope == "trials" or difference.kind in ("unseeded", "unknown"):
        return difference
    if difference.kind == "equal-inputs":
        return replace(difference, remedy=" ".join(filter(None, [remedies.OTHER_KERNEL, difference.remedy])))
    return replace(difference, remedy=remedies.OTHER_SETTING) if scope == "arms" else difference


def _not_compared(processes: Sequence[ProcessComparison], unpaired_processes: int) -> Iterator[str]:
    if unpaired := sum(process.unpaired for process in processes):
        yield f"Not compared: {plural(unpaired, 'op')} that only one run called, or that a log did not keep."
    if unhashed := sum(process.unhashed for process in processes):
        yield f"Not compared: {plural(unhashed, 'op')} with no hash of an output."
    if unpaired_processes:
        yield f"Not compared: {plural(unpaired_processes, 'process')} that only one run has a log of."
