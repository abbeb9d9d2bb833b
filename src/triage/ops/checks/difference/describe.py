"""A difference in words, with its kind and its remedy."""

from dataclasses import replace

import numpy as np

from triage.model.op_findings import EQUAL_INPUTS, rerun_with
from triage.model.ops import Op, OpDifference
from triage.ops import remedies
from triage.ops.arrays import Indices
from triage.ops.checks.difference.alignment import Alignment
from triage.ops.checks.difference.origins import Origin
from triage.ops.checks.difference.relevance import Lead
from triage.ops.checks.difference.rows import first_differing_output, rows_around
from triage.ops.log.model import OpFlag, OpLog, TensorState, is_loader, op_in_process
from triage.ops.tensors import is_foreign

_CHANGED = "changed-input"


def describe(alignment: Alignment, lead: Lead) -> OpDifference:
    origin, log = lead.origin, alignment.left
    if origin.cause == "path":
        return _other_path(alignment, origin)
    # Every rank gave the collective the same, or another rank's difference would have come first.
    row = origin.source if origin.cause == "collective" and origin.source is not None else origin.row
    op = log.op(row, first_differing_output(alignment, row))
    kind, why, remedy = _explanation(alignment, replace(origin, row=row), op)
    text = f"the bits first differ in {op_in_process(op, log)}, {why}"
    if row >= min(log.head, alignment.right.head):
        text = f"the bits differ in {op_in_process(op, log)}, {why}, and perhaps in ops that the logs dropped"
        remedy = remedy or remedies.DROPPED
    if lead.is_absorbed:
        text += ", though the ops that read it gave equal bits"
    is_for_twice = kind in (EQUAL_INPUTS, _CHANGED) and not log.flags[row] & OpFlag.OPAQUE
    data = rerun_with("twice", "List every op that changes its bits, and every overwritten tensor")
    return OpDifference(
        replace(op, text=text), kind, remedy, rows_around(alignment, row), data if is_for_twice else {}
    )


def _explanation(alignment: Alignment, origin: Origin, op: Op) -> tuple[str, str, str | None]:
    log = alignment.left
    outside = f"{remedies.OUTSIDE} {remedies.IN_A_LOADER}" if is_loader(log) else remedies.OUTSIDE
    is_from_outside = origin.cause in ("input", "arguments")
    unseeded = remedies.unseeded_generator(site.file for site in log.sites) if is_from_outside else None
    if unseeded:
        outside = f"Give a seed to {unseeded}, which no other seed reaches. If that is not it: {outside}"
    if origin.cause in ("input", "unset", "computed") and (
        writer := _overwritten_source(alignment, origin.row)
    ):
        return _CHANGED, f"whose input was changed after {writer.phrase}, had written it", remedies.CHANGED
    framework = log.site_of(origin.row).framework
    match origin.cause:
        case "draw":
            return "unseeded", "which draws random numbers and is unseeded", remedies.SEED
        case "input":
            why = f"whose input came from outside {framework}"
            return "outside", why + (f", where {unseeded} has no seed" if unseeded else ""), outside
        case "arguments":
            why = f"which was given another number, slice or tensor from outside {framework}"
            return "outside", why, outside
        case "unset" if origin.source is not None:
            source = log.op(origin.source)
            place = f" at {source.location}" if source.location else ""
            return "outside", f"which reads memory that `{source.op}`{place} left unset", remedies.UNSET
        case "collective":
            why = "a collective, though no rank's log shows an earlier difference"
            return "unknown", why, remedies.COLLECTIVE
        case "computed":
            why = f"on equal inputs{_exception(log, origin.source)}"
            if log.flags[origin.row] & OpFlag.OPAQUE:
                return "equal-inputs", f"{why}, and what happens inside it cannot be seen", remedies.OPAQUE
            remedy = remedies.for_equal_inputs(op.op, _device(log, origin.row))
            # Any other op of torch's is more likely to have read something else than to be at fault.
            if not (remedy or is_foreign(log, origin.row) or _were_seen_as_read(log, origin.row)):
                why = "whose inputs were equal when they were written, but may have been overwritten since"
            return "equal-inputs", why, remedy
    return "unknown", "whose inputs could not all be compared", None


def _overwritten_source(alignment: Alignment, row: int) -> Op | None:
    """Return the op that wrote an input which differs, if either run found that input changed."""
    left, right = alignment.left, alignment.right
    for position in left.inputs.of(row):
        state = left.inputs.state[position] | right.inputs.state[alignment.right_input(position)]
        source = left.inputs.source[position]
        if state & TensorState.CHANGED and alignment.inputs.differs[position] and source >= 0:
            return left.op(left.outputs.row[source])
    return None


def _were_seen_as_read(log: OpLog, row: int) -> bool:
    seen = TensorState.KNOWN | TensorState.UNCHANGED
    return all(log.inputs.state[position] & seen for position in log.inputs.of(row))


def _exception(log: OpLog, source: int | None) -> str:
    if source is None:
        return ""
    if log.flags[source] & OpFlag.UNSET:
        return " apart from the unset buffer that it fills"
    return f" apart from what looks like a seed or a counter of `{log.op(source).op}`"


def _device(log: OpLog, row: int) -> str:
    outputs = log.outputs.of(row)
    return (log.types[log.outputs.type[outputs[0]]].device or "") if outputs else ""


def _other_path(alignment: Alignment, origin: Origin) -> OpDifference:
    left, right = alignment.left, alignment.right
    ours = _start_of_path(left, alignment.partner, origin.source)
    theirs = _start_of_path(right, alignment.right_partner, origin.right_source)
    first, *other = [log.op(row) for log, row in ((left, ours), (right, theirs)) if row is not None]
    ran = op_in_process(first, left)
    which = f"one runs {ran}, and the other {other[0].phrase}" if other else f"only one runs {ran}"
    if ours is not None:
        rows = rows_around(alignment, ours)
    else:
        before = alignment.right_partner[:theirs]
        rows = rows_around(alignment, min(int(before.max(initial=-1)) + 1, origin.row), theirs)
    return OpDifference(
        replace(first, text=f"the two runs take different paths: {which}"), "path", remedies.PATH, rows
    )


def _start_of_path(log: OpLog, partners: Indices, row: int | None) -> int | None:
    """The first of the ops in a row that its thread called and the other run did not."""
    if row is None:
        return None
    rows = np.flatnonzero(log.thread[: row + 1] == log.thread[row])
    return int(rows[np.flatnonzero(partners[rows] >= 0).max(initial=-1) + 1])
