"""Which difference is the first that matters."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from triage.ops.arrays import Mask, at, marked
from triage.ops.checks.difference.alignment import Alignment
from triage.ops.checks.difference.flow import Flow
from triage.ops.checks.difference.origins import Cause, Origin, origin_at
from triage.ops.log.model import OpFlag, OpLog, TensorState
from triage.ops.tensors import is_foreign, only_moves

# What a DataLoader draws its seeds with, also when it has no use for them.
_DRAWS_A_SEED = "random_"
_SCALES = ("mul", "div", "add", "sub")


@dataclass(frozen=True)
class Lead:
    origin: Origin
    # The ops that read it gave equal bits.
    is_absorbed: bool = False
    # For a draw that no op reads: the later op that the script then gave other values.
    effect: Origin | None = None
    # A run that is cut short takes a path of its own, as through `finally`, so this is no difference.
    may_be_way_out: bool = False


def first_that_matters(alignment: Alignment, is_whole: bool) -> Lead | None:
    """`is_whole` says that both runs came to their end."""
    judge = _Judge(alignment, is_whole)
    absorbed: Lead | None = None
    unread_draw: Origin | None = None
    for origin in judge.origins():
        if origin.cause == "path" and not is_whole:
            return absorbed or Lead(origin, may_be_way_out=True)
        if judge.matters(origin):
            may_follow = origin.cause in ("input", "arguments", "path")
            return Lead(unread_draw, effect=origin) if unread_draw and may_follow else Lead(origin)
        if not absorbed and judge.is_own_result(origin):
            absorbed = Lead(origin, is_absorbed=True)
        if not unread_draw and judge.may_reach_the_script(origin):
            unread_draw = origin
    return absorbed


class _Judge:
    def __init__(self, alignment: Alignment, is_whole: bool) -> None:
        self._alignment, self._log, self._is_whole = alignment, alignment.left, is_whole
        self._flow = Flow(alignment)
        self._moves = [only_moves(site.op) for site in self._log.sites]
        # By cause, the outputs that are known to lead to no result.
        self._harmless: dict[Cause, set[int]] = defaultdict(set)

    def origins(self) -> Iterator[Origin]:
        logs = (self._log, self._alignment.right)
        # Where a log ends early, its last results only seem to be unread.
        has_all = self._is_whole and all(log.head == log.total and not log.stopped for log in logs)
        fork = _first_fork_with_results(self._alignment) if has_all else None
        # Unread initial weights can be very many, so they are passed over all at once.
        fills = OpFlag.RANDOM | OpFlag.OVERWRITES
        rows = self._flow.origins
        for row in rows[(self._log.flags[rows] & fills != fills) | self._flow.is_read[rows]]:
            if fork and fork.row < row:
                break
            yield origin_at(self._alignment, int(row))
        if fork:
            yield fork

    def matters(self, origin: Origin) -> bool:
        outputs = self._flow.differing_outputs(origin.row)
        if not outputs or origin.cause in ("collective", "path"):
            return True
        if origin.cause in ("computed", "unknown"):
            return not all(map(self._flow.is_absorbed, outputs))
        return self._reaches_a_result(outputs, origin.cause)

    def is_own_result(self, origin: Origin) -> bool:
        """An op's further outputs, and those of an op that is not torch's own, may be partly unset."""
        first = self._log.outputs.start[origin.row]
        return bool(
            origin.cause == "computed"
            and self._alignment.outputs.differs[first]
            and not is_foreign(self._log, origin.row)
        )

    def may_reach_the_script(self, origin: Origin) -> bool:
        """No op is logged for `tolist`, `numpy` or `print`, so indices that no op reads may still be used."""
        if origin.cause != "draw" or self._log.site_of(origin.row).op == _DRAWS_A_SEED:
            return False
        output = self._flow.differing_outputs(origin.row)[0]
        are_indices = "int" in (self._log.types[self._log.outputs.type[output]].dtype or "")
        return self._is_read_by_host(output) or (are_indices and not self._flow.is_overwritten(output))

    def _reaches_a_result(self, outputs: list[int], cause: Cause) -> bool:
        harmless = self._harmless[cause]
        # Each with whether it was computed from unset memory. Such a result may be stored before it is read.
        pending = [(output, False) for output in outputs]
        while pending:
            output, is_computed = pending.pop()
            if output in harmless:
                continue
            harmless.add(output)
            consequences = self._flow.consequences(output)
            is_computed = is_computed or self._computes(output, cause)
            if is_computed and self._is_read_by_host(output):
                return True
            if not consequences and self._is_final_result(output, cause):
                return True
            pending += [(later, is_computed and cause == "unset") for later in consequences]
        return False

    def _is_final_result(self, output: int, cause: Cause) -> bool:
        """For an output that changes no later one."""
        if self._flow.is_overwritten(output):
            return False
        if cause == "unset":
            return self._computes(output, cause) and not self._flow.is_absorbed(output)
        # A layer may try out its random weights before they are loaded, as `weight_norm` does.
        if cause == "draw" and self._log.outputs.row[output] < self._last_load:
            return False
        # What a script makes last is what it was run for.
        is_last = self._is_whole and output == len(self._log.outputs) - 1
        return is_last or self._computes(output, cause)

    def _computes(self, output: int, cause: Cause) -> bool:
        """As opposed to making, moving or adjusting a tensor that has yet to be used."""
        row = int(self._log.outputs.row[output])
        if self._log.flags[row] & OpFlag.HOST_READ:
            return True
        name, inputs = self._log.site_of(row).op, len(self._log.inputs.of(row))
        adjusts = name.endswith("_") or (cause == "draw" and name in _SCALES)
        return not (self._moves[self._log.site[row]] or inputs == 0 or (adjusts and inputs == 1))

    @cached_property
    def _last_load(self) -> int:
        """The last row that copies equal values over ones that differ, as loading a checkpoint does."""
        outputs, agreement = self._log.outputs, self._alignment.outputs
        restores = agreement.equal & at(agreement.differs, outputs.source)
        rows = outputs.row[restores & (outputs.state & TensorState.REPLACES != 0)]
        return int(rows[np.array(self._moves)[self._log.site[rows]]].max(initial=-1))

    def _is_read_by_host(self, output: int) -> bool:
        return any(self._log.flags[row] & OpFlag.HOST_READ for row in self._flow.readers(output))


def _first_fork_with_results(alignment: Alignment) -> Origin | None:
    """Where each run ends a path of its own with a result of its own, which no later op takes up."""
    left, right, forks = alignment.left, alignment.right, alignment.forks
    if not (len(forks.left) and len(left.outputs) and len(right.outputs)):
        return None
    ours, theirs = left.outputs.start[forks.left + 1] - 1, right.outputs.start[forks.right + 1] - 1
    our_rows, their_rows = left.outputs.row[ours], right.outputs.row[theirs]
    found = np.flatnonzero(
        (alignment.partner[our_rows] < 0)
        & (alignment.right_partner[their_rows] < 0)
        & ~(_is_taken_up(left)[ours] | _is_taken_up(right)[theirs])
        & (left.outputs.hash[ours] != right.outputs.hash[theirs])
    )
    if not len(found):
        return None
    first = found[np.argmin(our_rows[found])]
    return Origin(int(our_rows[first]), "path", int(our_rows[first]), int(their_rows[first]))


def _is_taken_up(log: OpLog) -> Mask:
    is_computed_on = (np.diff(log.outputs.start) > 0)[log.inputs.row] & (log.inputs.source >= 0)
    return marked(len(log.outputs), log.inputs.source[is_computed_on])
