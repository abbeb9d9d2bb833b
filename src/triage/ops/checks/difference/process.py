"""Compares the logs of one process in two trials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from triage.agent._triage_agent.oplog.layout import OPS_A_SUM
from triage.model.ops import OpDifference
from triage.ops.arrays import Indices, marked
from triage.ops.checks.difference.alignment import Alignment, align
from triage.ops.checks.difference.describe import describe
from triage.ops.checks.difference.dropped import compare_dropped
from triage.ops.checks.difference.origins import Origin
from triage.ops.checks.difference.relevance import Lead, first_that_matters
from triage.ops.log.model import OpFlag, OpLog, is_loader, op_in_process
from triage.text.humanize import plural


@dataclass(frozen=True)
class ProcessDifference:
    difference: OpDifference
    lead: Lead
    rank: str
    is_loader: bool
    # How many collectives the process had called by then, which orders it among the ranks.
    collectives: int


@dataclass(frozen=True)
class ProcessComparison:
    compared: int
    # Ops that only one of the two logs has, and ops in both that wrote something but have no hash.
    unpaired: int
    unhashed: int
    passed_over: int
    # Whether a log stopped early, or dropped ops that are not known to agree.
    has_gaps: bool
    notes: tuple[str, ...]
    found: ProcessDifference | None


def compare_process(left: OpLog, right: OpLog, is_whole: bool, by_line: bool) -> ProcessComparison:
    alignment = align(left, right, by_line)
    lead = first_that_matters(alignment, is_whole)
    outputs, is_paired = alignment.outputs, alignment.partner >= 0
    is_compared = marked(len(left), left.outputs.row[outputs.equal | outputs.differs])
    if lead and lead.may_be_way_out:
        is_compared[lead.origin.row :] = False
        is_paired[lead.origin.row :] = False
    writes = (np.diff(left.outputs.start) > 0) & (left.flags & OpFlag.UNSET == 0)
    unused = left.outputs.row[outputs.differs]
    unused = unused[unused < lead.origin.row] if lead else unused
    found = _difference(alignment, lead) if lead and not lead.may_be_way_out else None
    notes = [*_notes(left, lead, unused)]
    dropped = compare_dropped(left, right, is_compared, is_whole)
    is_in_head = found and found.lead.origin.row < min(left.head, right.head)
    # One sum cannot tell a dropped op from the kept op that was found.
    has_one_sum = found and left.total < OPS_A_SUM
    if dropped.difference and not (is_in_head or has_one_sum):
        if found or not (len(unused) or (is_whole and left.total != right.total)):
            earlier = Lead(Origin(left.head - 1, "unknown"))
            found = replace(_difference(alignment, earlier), difference=dropped.difference)
        else:
            notes.append(
                "The ops that the logs dropped differ too, perhaps only in results that are unused or that "
                f"one run has alone. `--ops {dropped.difference.data['rerun']['ops']}` logs them."
            )
    return ProcessComparison(
        compared=int(is_compared.sum()),
        unpaired=left.total + right.total - 2 * int(is_paired.sum()),
        unhashed=int((is_paired & writes & ~is_compared).sum()),
        passed_over=len(unused),
        has_gaps=left.stopped or right.stopped or not dropped.agree,
        notes=tuple(notes),
        found=found,
    )


def _difference(alignment: Alignment, lead: Lead) -> ProcessDifference:
    log = alignment.left
    collectives = int(np.count_nonzero(log.flags[: lead.origin.row] & OpFlag.COLLECTIVE))
    return ProcessDifference(describe(alignment, lead), lead, log.rank or "", is_loader(log), collectives)


def _notes(log: OpLog, lead: Lead | None, unused: Indices) -> Iterator[str]:
    if lead and lead.effect:
        yield (
            "No op computes with those random numbers, but the script may have used them. "
            f"The first result that differs is that of {log.op(lead.effect.row).phrase}."
        )
    if lead and lead.may_be_way_out:
        yield (
            f"The runs took different paths to {op_in_process(log.op(lead.origin.row), log)}. One of them "
            "was cut short, which may be the reason, so nothing is compared from there on."
        )
    if len(unused):
        yield (
            f"Passed over: {plural(len(unused), 'output')} with other bits that no result is seen to depend "
            f"on. The first is that of {op_in_process(log.op(unused[0]), log)}."
        )
