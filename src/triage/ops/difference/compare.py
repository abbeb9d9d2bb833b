"""Compares the op logs of two trials, and finds the process in which a difference began."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from triage.model.ops import ComparisonScope, OpComparison, OpDifference
from triage.ops.difference import remedies
from triage.ops.difference.pairing import processes_in, read_as_one
from triage.ops.difference.process import ProcessComparison, ProcessDifference, compare_process
from triage.text.humanize import plural


def compare_logs(
    which: OpComparison,
    left: Path,
    right: Path,
    is_whole: bool = True,
    by_line: bool = True,
    may_go_on: Callable[[], bool] = lambda: True,
) -> OpComparison:
    """Fills in `which`, with one pair of processes in memory at a time. `may_go_on` is asked between two.

    `is_whole` says that both trials ran to their end.
    """
    ours, theirs = processes_in(left), processes_in(right)
    shared = [identity for identity in ours if identity in theirs]
    processes: list[ProcessComparison] = []
    for identity in shared:
        if processes and not may_go_on():
            break
        processes.append(
            compare_process(
                read_as_one(left, ours[identity], identity.role),
                read_as_one(right, theirs[identity], identity.role),
                is_whole,
                by_line,
            )
        )
    found = _where_it_began([each.found for each in processes if each.found])
    shown = [each for each in processes if each.found is found]
    notes = [*next((each.notes for each in shown if each.notes), ())]
    if found is None:
        notes += _not_compared(processes, len(ours.keys() ^ theirs.keys()))
    if len(processes) < len(shared):
        notes.append(f"The comparison was stopped after {len(processes)} of {len(shared)} processes.")
    return replace(
        which,
        compared=sum(each.compared for each in processes),
        difference=_in_scope(found.difference, which.scope) if found else None,
        passed_over=sum(each.passed_over for each in shown),
        notes=tuple(notes),
    )


def _where_it_began(found: Sequence[ProcessDifference]) -> ProcessDifference | None:
    """A DataLoader's worker runs ahead, so its difference counts from where its batch is used."""
    loaders = sorted((each for each in found if each.is_loader), key=_precedence)
    first = min((each for each in found if not each.is_loader), key=_precedence, default=None)
    if first is None:
        return next(iter(loaders), None)
    if first.lead.origin.cause != "input":
        return first
    return next((each for each in loaders if each.rank in (first.rank, "")), first)


def _precedence(found: ProcessDifference) -> tuple[object, ...]:
    """A difference that arrives through a collective belongs to the rank where it began."""
    finding, origin = found.lead, found.lead.origin
    has_arrived = origin.cause == "collective"
    return (
        finding.is_absorbed,
        has_arrived,
        found.collectives,
        origin.cause == "input",
        origin.row,
        found.rank,
    )


def _in_scope(difference: OpDifference, scope: ComparisonScope) -> OpDifference:
    """The advice for a run that does not repeat is beside the point where the settings differ."""
    if scope == "trials" or difference.kind in ("unseeded", "unknown"):
        return difference
    if difference.kind == "equal-inputs":
        return replace(difference, remedy=" ".join(filter(None, [remedies.OTHER_KERNEL, difference.remedy])))
    return replace(difference, remedy=remedies.OTHER_SETTING) if scope == "arms" else difference


def _not_compared(processes: Sequence[ProcessComparison], unpaired_processes: int) -> Iterator[str]:
    if unpaired := sum(each.unpaired for each in processes):
        yield f"Not compared: {plural(unpaired, 'op')} that only one run called, or that a log did not keep."
    if unhashed := sum(each.unhashed for each in processes):
        yield f"Not compared: {plural(unhashed, 'op')} with no hash of an output."
    if unpaired_processes:
        yield f"Not compared: {plural(unpaired_processes, 'process')} that only one run has a log of."
