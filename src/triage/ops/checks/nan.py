"""The first nan or inf that reaches a later op and was not put there on purpose."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from triage.model.finding import Finding
from triage.model.op_findings import FIRST_NAN, op_finding, ops_table
from triage.model.ops import Op
from triage.ops.arrays import Groups, Mask, at, marked
from triage.ops.log.model import OpFlag, OpLog, Site, TensorState, op_in_process
from triage.ops.tensors import Writers, input_values, only_moves

_NAN, _INF = TensorState.NAN, TensorState.INF
_OPS_BEFORE = 4

# These write a value that the script chose, or only move one.
_CHOOSES = re.compile(
    r"(new_)?full(_like)?|scalar_tensor|(masked_|index_)?fill(_diagonal)?_?|where|constant_pad_nd|_?threshold_?"
    r"|scatter_?|(ttnn\.)?(full|full_like|pad|where|fill)"
)
# Their further outputs are logarithms of probabilities, or padding.
_KEEPS_LOGARITHMS = re.compile(r"(?!.*backward).*(attention|ctc_loss).*")
# A script uses these to deal with a nan or inf that it expects.
_CHECKS = r"where|masked_fill_?|nan_to_num_?|is(nan|inf|finite|neginf|posinf)|eq|ne|nansum|index(_put_?)?"
_HANDLES = {
    _NAN: re.compile(rf"{_CHECKS}|fm(in|ax)"),
    _INF: re.compile(rf"{_CHECKS}|.*softmax|.*attention.*|clamp(_m..)?_?|m(in|ax)imum|logsumexp|logaddexp"),
}
# GradScaler lets gradients overflow, and then skips the step.
_CHECKS_GRADIENTS = "_amp_foreach_non_finite_check_and_unscale_"


@dataclass(frozen=True, order=True)
class Nan:
    """Among those of several processes, the lowest is the likeliest cause of the others."""

    has_arrived: bool
    # How many the process had called by then.
    collectives: int
    is_input: bool
    row: int
    op: Op = field(compare=False)
    # False for an inf that never turns into a nan.
    is_failure: bool = field(default=True, compare=False)
    before: tuple[Op, ...] = field(default=(), compare=False)
    # Which call of that op and line it was, from 0, and of how many. Empty if the log has a gap.
    calls: tuple[int, ...] = field(default=(), compare=False)


def check(logs: Iterable[OpLog]) -> Iterator[Finding]:
    if nan := min(filter(None, map(first_nan, logs)), default=None):
        blocks = (ops_table([*nan.before, nan.op]),)
        yield op_finding(
            FIRST_NAN, nan.op, is_failure=nan.is_failure, blocks=blocks, data={"calls": list(nan.calls)}
        )


def first_nan(log: OpLog) -> Nan | None:
    has_any = (log.outputs.state & (_NAN | _INF)).any() or (log.inputs.state & _NAN).any()
    nans = _Search(log).nans() if has_any else iter(())
    if (first := next(nans, None)) is None:
        return None
    same = log.site == log.site[first.row]
    return replace(
        first,
        is_failure=first.is_failure or any(later.is_failure for later in nans),
        before=tuple(map(log.op, range(max(first.row - _OPS_BEFORE, 0), first.row))),
        calls=(int(same[: first.row].sum()), int(same.sum())) if log.head == log.total else (),
    )


class _Search:
    def __init__(self, log: OpLog) -> None:
        self._log, self._writers = log, Writers(log)
        inputs, outputs = log.inputs, log.outputs
        self._input_states = input_values(log, inputs.state, outputs.state)
        reading = np.flatnonzero((self._input_states & (_NAN | _INF) != 0) & (inputs.source >= 0))
        self._readers = Groups(inputs.source[reading], inputs.row[reading], len(outputs))
        is_scaled = any(site.op == _CHECKS_GRADIENTS for site in log.sites)
        self._may_overflow = self._rows(
            lambda site: is_scaled and (site.backward or site.op == _CHECKS_GRADIENTS)
        )
        self._visited: set[tuple[int, int]] = set()

    def nans(self) -> Iterator[Nan]:
        log = self._log
        made, brought = {kind: self._made(kind) for kind in (_NAN, _INF)}, self._brought()
        for row in np.union1d(log.outputs.row[made[_NAN] | made[_INF]], log.inputs.row[brought]).tolist():
            for position in log.inputs.of(row):
                if brought[position]:
                    yield from self._brought_in(row, position)
            for kind, output in product(made, log.outputs.of(row)):
                if made[kind][output] and self._reaches_a_later_op([output], kind):
                    yield self._made_in(row, output, kind)

    def _made(self, kind: int) -> Mask:
        """The outputs that hold one, though their op was given none and did not choose it."""
        log, outputs = self._log, self._log.outputs
        given = marked(len(log), log.inputs.row[self._input_states & (kind | _NAN) != 0])
        excused = given | self._may_overflow | self._rows(lambda site: _CHOOSES.fullmatch(site.op))
        is_further = np.arange(len(outputs)) > outputs.start[outputs.row]
        is_logarithm = is_further & self._rows(lambda site: _KEEPS_LOGARITHMS.fullmatch(site.op))[outputs.row]
        made: Mask = (outputs.state & kind != 0) & ~excused[outputs.row] & ~is_logarithm
        return made

    def _brought(self) -> Mask:
        """The inputs with a nan that their last writer is not known to have put there."""
        inputs, outputs = self._log.inputs, self._log.outputs
        is_new = (inputs.state & _NAN != 0) & (at(outputs.state, inputs.source) & _NAN == 0)
        brought: Mask = is_new & ~self._may_overflow[inputs.row]
        return brought

    def _brought_in(self, row: int, position: int) -> Iterator[Nan]:
        log, writers = self._log, self._writers.of(position)
        is_constant = not writers and log.types[log.inputs.type[position]].shape == ()
        if is_constant or any(self._holding(each, _NAN) for each in writers):
            return
        is_unset = bool(writers and log.flags[writers[-1]] & OpFlag.UNSET)
        spread = self._holding(row, _NAN)
        if not self._reaches_a_later_op(spread, _NAN, has_spread=True, is_unset=is_unset):
            return
        has_arrived = any(log.flags[each] & OpFlag.COLLECTIVE for each in writers[:1])
        if not writers:
            source = f"outside {log.site_of(row).framework}"
        elif is_unset and not has_arrived:
            source = f"memory that `{log.op(writers[-1]).op}` left unset"
        else:
            source = f"`{log.op(writers[0]).op}`, or from code that changed its output"
        op = log.op(row)
        text = f"the first nan is in an input of {op_in_process(op, log)}, and came from {source}"
        yield Nan(has_arrived, self._collectives(row), True, row, replace(op, text=text))

    def _made_in(self, row: int, output: int, kind: int) -> Nan:
        log = self._log
        op = log.op(row, output - int(log.outputs.start[row]))
        states = [self._input_states[each] for each in log.inputs.of(row)]
        text = f"the first {'nan' if kind == _NAN else 'inf'} comes from {op_in_process(op, log)}"
        if (function := log.site_of(row).function) not in (None, "forward"):
            text += f", through a library's `{function}`"
        if any(state & _INF for state in states):
            text += ", which was given an inf"
        elif states and all(state & (TensorState.KNOWN | TensorState.UNSET) for state in states):
            text += ", on finite inputs"
        return Nan(False, self._collectives(row), False, row, replace(op, text=text), kind == _NAN)

    def _reaches_a_later_op(
        self, outputs: list[int], kind: int, has_spread: bool = False, is_unset: bool = False
    ) -> bool:
        """Whether it gets anywhere but into an op that is there to deal with it."""
        pending = [(output, has_spread) for output in outputs]
        while pending:
            output, has_spread = pending.pop()
            readers = self._readers[output]
            # A buffer may carry its unset part around for ever.
            is_carried = is_unset and only_moves(self._log.site_of(self._log.outputs.row[output]).op)
            if has_spread and not (readers or is_carried):
                return True
            for row in readers:
                if (row, kind) in self._visited:
                    continue
                self._visited.add((row, kind))
                spread = self._holding(row, kind | _NAN)
                is_handled = _HANDLES[kind].fullmatch(self._log.site_of(row).op.removesuffix("_backward"))
                if not (spread or is_unset or is_handled):
                    return True
                if self._log.flags[row] & OpFlag.HOST_READ and not self._log.outputs.of(row):
                    return True
                pending += [(each, True) for each in spread]
        return False

    def _holding(self, row: int, kinds: int) -> list[int]:
        outputs = self._log.outputs.of(row)
        results = outputs[:1] if _KEEPS_LOGARITHMS.fullmatch(self._log.site_of(row).op) else outputs
        return [each for each in results if self._log.outputs.state[each] & kinds]

    def _collectives(self, row: int) -> int:
        return int(np.count_nonzero(self._log.flags[:row] & OpFlag.COLLECTIVE))

    def _rows(self, holds: Callable[[Site], object]) -> Mask:
        rows: Mask = np.array([bool(holds(site)) for site in self._log.sites])[self._log.site]
        return rows
