"""Compares the op logs of two trials."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from triage.model.ops import OpComparison, OpDifference
from triage.ops.arrays import marked
from triage.ops.difference import remedies
from triage.ops.difference.alignment import Alignment, align
from triage.ops.difference.describe import describe
from triage.ops.difference.processes import by_identity
from triage.ops.difference.relevance import Finding, first_that_matters
from triage.ops.log.model import OpFlag, OpLog
from triage.ops.naming import is_loader, op_in_process
from triage.text.humanize import plural


@dataclass(frozen=True)
class _ProcessComparison:
    compared: int
    # Ops that only one of the two logs has, and ops in both that wrote something but have no hash.
    unpaired: int
    unhashed: int
    passed_over: int
    notes: tuple[str, ...]
    difference: OpDifference | None = None
    # Of several processes' differences, the lowest is the likeliest cause of the others.
    precedence: tuple[int, ...] = ()


def compare_logs(
    which: OpComparison, left: Sequence[OpLog], right: Sequence[OpLog], is_whole: bool, by_line: bool = True
) -> OpComparison:
    """Fills in `which`. `is_whole` says that both trials ran to their end."""
    ours, theirs = by_identity(left), by_identity(right)
    processes = [
        _compare_process(ours[identity], theirs[identity], is_whole, by_line)
        for identity in ours
        if identity in theirs
    ]
    first = min(
        (each for each in processes if each.difference), key=lambda each: each.precedence, default=None
    )
    difference = first.difference if first else None
    if difference and difference.kind == "equal-inputs" and which.scope != "trials":
        advice = filter(None, [remedies.OTHER_SETTING, difference.remedy])
        difference = replace(difference, remedy=" ".join(advice))
    notes = first.notes if first else next((each.notes for each in processes if each.notes), ())
    return replace(
        which,
        compared=sum(each.compared for each in processes),
        difference=difference,
        passed_over=first.passed_over if first else sum(each.passed_over for each in processes),
        notes=(*notes, *(() if first else _not_compared(processes, len(ours.keys() ^ theirs.keys())))),
    )


def _compare_process(left: OpLog, right: OpLog, is_whole: bool, by_line: bool) -> _ProcessComparison:
    alignment = align(left, right, by_line)
    is_whole = is_whole and not (left.stopped or right.stopped) and left.total == left.head
    finding = first_that_matters(alignment, is_whole and right.total == right.head)
    outputs, is_paired = alignment.outputs, alignment.partner >= 0
    is_compared = marked(len(left), left.outputs.row[outputs.equal | outputs.differs])
    writes = (np.diff(left.outputs.start) > 0) & (left.flags & OpFlag.UNSET == 0)
    unused = left.outputs.row[outputs.differs]
    unused = unused[unused < finding.origin.row] if finding else unused
    return _ProcessComparison(
        compared=int(is_compared.sum()),
        unpaired=left.total + right.total - 2 * int(is_paired.sum()),
        unhashed=int((is_paired & writes & ~is_compared).sum()),
        passed_over=len(unused),
        notes=(*_effect(alignment, finding), *_passed_over(left, unused[:1].tolist(), len(unused))),
        difference=describe(alignment, finding) if finding else None,
        precedence=_precedence(left, finding) if finding else (),
    )


def _precedence(log: OpLog, finding: Finding) -> tuple[int, ...]:
    """A difference that arrives from another process belongs to the one where it began."""
    origin = finding.origin
    has_arrived = origin.cause in ("collective", "input", "unknown")
    is_from_script = origin.cause in ("arguments", "path")
    # A DataLoader's worker runs ahead of the ops that use its batch, and the main process picks its items.
    distance = (2 if has_arrived or is_from_script else 1) if is_loader(log) else (3 if has_arrived else 0)
    collectives = int(np.count_nonzero(log.flags[: origin.row] & OpFlag.COLLECTIVE))
    return finding.is_absorbed, origin.cause == "collective", collectives, distance, origin.row


def _effect(alignment: Alignment, finding: Finding | None) -> Iterator[str]:
    if finding and finding.effect:
        later = alignment.left.op(finding.effect.row).phrase
        yield (
            "No op computes with those random numbers, but the script may have used them. "
            f"The first result that differs is that of {later}."
        )


def _passed_over(log: OpLog, first: Sequence[int], count: int) -> Iterator[str]:
    for row in first:
        yield (
            f"Passed over: {plural(count, 'output')} with other bits that no result is seen to depend on. "
            f"The first is that of {op_in_process(log.op(row), log)}."
        )


def _not_compared(processes: Sequence[_ProcessComparison], unpaired_processes: int) -> Iterator[str]:
    if unpaired := sum(each.unpaired for each in processes):
        yield f"Not compared: {plural(unpaired, 'op')} that only one run called, or that a log did not keep."
    if unhashed := sum(each.unhashed for each in processes):
        yield f"Not compared: {plural(unhashed, 'op')} with no hash of an output."
    if unpaired_processes:
        yield f"Not compared: {plural(unpaired_processes, 'process')} that only one run has a log of."
