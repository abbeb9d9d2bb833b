"""Why an op's outputs differ, if no earlier difference explains it."""

from dataclasses import dataclass
from typing import Literal

from triage.ops.checks.difference.alignment import Alignment
from triage.ops.log.model import OpFlag, TensorState
from triage.ops.tensors import is_foreign

Cause = Literal["computed", "draw", "input", "arguments", "unset", "collective", "path", "unknown"]


@dataclass(frozen=True)
class Origin:
    # Of the left log.
    row: int
    cause: Cause
    # The left row that wrote the input in question, such as an `empty` or an op on another path.
    source: int | None = None
    # On another path, the right row that wrote it.
    right_source: int | None = None


def origin_at(alignment: Alignment, row: int) -> Origin:
    left, right, partner = alignment.left, alignment.right, alignment.partner[row]
    doubtful = [each for each in left.inputs.of(row) if not _is_beyond_doubt(alignment, each)]
    excused = [each for each in doubtful if _is_state_or_destination(alignment, row, each)]
    doubtful = [each for each in doubtful if each not in excused]
    differing = [each for each in doubtful if alignment.inputs.differs[each]]
    if left.flags[row] & OpFlag.RANDOM and not differing and not _is_seeded(alignment, row):
        return Origin(row, "draw")
    traced = next(filter(None, (_trace(alignment, row, each) for each in differing or doubtful)), None)
    if traced and traced.cause == "path":
        return traced
    if left.arguments[row] != right.arguments[partner]:
        return Origin(row, "arguments")
    if traced:
        return traced
    if differing:
        return _unhashed_writer(alignment, differing[0]) or Origin(row, "input")
    if left.flags[row] & OpFlag.COLLECTIVE:
        return Origin(row, "collective", row)
    if doubtful:
        return Origin(row, "unknown")
    return Origin(row, "computed", int(left.outputs.row[left.inputs.source[excused[0]]]) if excused else None)


def _is_beyond_doubt(alignment: Alignment, position: int) -> bool:
    """It is equal, or it is an op's scratch output, which holds nothing."""
    log = alignment.left
    source = log.inputs.source[position]
    is_scratch = source >= 0 and log.outputs.state[source] & TensorState.UNSET
    return bool(
        alignment.inputs.equal[position]
        or (is_scratch and not log.flags[log.outputs.row[source]] & OpFlag.UNSET)
    )


def _is_state_or_destination(alignment: Alignment, row: int, position: int) -> bool:
    """A kernel that is not torch's own is given the buffer that it fills as if it were an input."""
    log = alignment.left
    source = log.inputs.source[position]
    if source < 0:
        return False
    is_filled = any(log.outputs.source[each] == source for each in log.outputs.of(row))
    is_destination = is_filled and log.outputs.state[source] & TensorState.UNSET and is_foreign(log, row)
    return bool(is_destination or alignment.is_state[source])


def _is_seeded(alignment: Alignment, row: int) -> bool:
    return bool(0 != alignment.left.seed[row] == alignment.right.seed[alignment.partner[row]])


def _trace(alignment: Alignment, row: int, position: int) -> Origin | None:
    """What the ops that wrote an input say about it."""
    left = alignment.left
    ours, theirs = alignment.writers[0].of(position), alignment.writers[1].of(alignment.right_input(position))
    only_ours = next((each for each in ours if alignment.partner[each] < 0 and each < left.head), None)
    only_theirs = next(
        (each for each in theirs if alignment.right_partner[each] < 0 and each < alignment.right.head), None
    )
    if only_ours is not None or only_theirs is not None:
        return Origin(row, "path", only_ours, only_theirs)
    if ours and theirs and alignment.partner[ours[0]] != theirs[0]:
        return Origin(row, "arguments")
    for writer in ours:
        if left.flags[writer] & OpFlag.COLLECTIVE:
            return Origin(row, "collective", writer)
    return Origin(row, "unset", ours[-1]) if ours and left.flags[ours[-1]] & OpFlag.UNSET else None


def _unhashed_writer(alignment: Alignment, position: int) -> Origin | None:
    """An input that was hashed only when it was read tells that its writer's bits differ."""
    source = alignment.left.inputs.source[position]
    if source < 0 or alignment.outputs.equal[source]:
        return None
    row = int(alignment.left.outputs.row[source])
    if alignment.partner[row] < 0:
        return None
    is_equal = all(_is_beyond_doubt(alignment, each) for each in alignment.left.inputs.of(row))
    return Origin(row, "computed" if is_equal else "unknown")
