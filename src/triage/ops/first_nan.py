"""The first nan or inf that reaches a later op and was not put there on purpose."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triage.model.ops import Op
from triage.ops.arrays import Groups, Mask, marked
from triage.ops.log.model import Column, OpFlag, OpLog, TensorState
from triage.ops.naming import op_in_process
from triage.ops.tensors import Writers, input_values, is_known

_NAN, _INF = TensorState.NAN, TensorState.INF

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
# GradScaler lets gradients overflow, and skips that step.
_SKIPS_THE_STEP = "_amp_foreach_non_finite_check_and_unscale_"


def first_nan(logs: Sequence[OpLog]) -> Op | None:
    found = filter(None, (_Search(log).first() for log in logs if _has_any(log)))
    return min(found, key=lambda each: each[0], default=((), None))[1]


def _has_any(log: OpLog) -> bool:
    return bool((log.outputs.state & (_NAN | _INF)).any() or (log.inputs.state & _NAN).any())


class _Search:
    def __init__(self, log: OpLog) -> None:
        self._log, self._writers = log, Writers(log)
        inputs, outputs = log.inputs, log.outputs
        self._input_states = input_values(log, inputs.state, outputs.state)
        reading = np.flatnonzero((self._input_states & (_NAN | _INF) != 0) & (inputs.source >= 0))
        self._readers = Groups(inputs.source[reading], inputs.row[reading], len(outputs))
        self._harmless: set[tuple[int, int]] = set()

    def first(self) -> tuple[tuple[int, ...], Op] | None:
        """With its precedence among processes: one that came from another process goes last."""
        log = self._log
        made = {kind: self._made(kind) for kind in (_NAN, _INF)}
        brought = self._brought()
        rows = np.union1d(log.outputs.row[made[_NAN] | made[_INF]], log.inputs.row[brought])
        for row in map(int, rows):
            for position in log.inputs.of(row):
                if brought[position] and (op := self._brought_in(row, position)):
                    return self._precedence(row, True), op
            for kind, is_made in made.items():
                for output in log.outputs.of(row):
                    if is_made[output] and self._reaches_a_later_op(output, kind):
                        return self._precedence(row, bool(log.flags[row] & OpFlag.COLLECTIVE)), self._made_in(
                            output, kind
                        )
        return None

    def _precedence(self, row: int, has_arrived: bool) -> tuple[int, ...]:
        return int(np.count_nonzero(self._log.flags[: row + 1] & OpFlag.COLLECTIVE)), has_arrived, row

    def _made(self, kind: int) -> Mask:
        """The outputs that hold one, though their op was given none and did not choose it."""
        log, outputs = self._log, self._log.outputs
        given = marked(len(log), log.inputs.row[self._input_states & (kind | _NAN) != 0])
        unset = (self._input_states & TensorState.UNSET != 0) & self._of_sources(
            log.flags & OpFlag.UNSET != 0
        )
        excused = given | marked(len(log), log.inputs.row[unset]) | self._named(_CHOOSES)
        if kind == _INF:
            # An op with no input can only be a constant, such as `torch.tensor(-math.inf)`.
            excused |= np.diff(log.inputs.start) == 0
        is_further = np.arange(len(outputs)) > outputs.start[outputs.row]
        is_logarithm = is_further & self._named(_KEEPS_LOGARITHMS)[outputs.row]
        made: Mask = (outputs.state & kind != 0) & ~excused[outputs.row] & ~is_logarithm
        return made

    def _brought(self) -> Mask:
        """The inputs with a nan that their last writer did not put there."""
        inputs, outputs = self._log.inputs, self._log.outputs
        written = np.append(outputs.state, np.uint8(0))[inputs.source]
        brought: Mask = is_known(inputs) & (inputs.state & _NAN != 0) & (written & _NAN == 0)
        return brought

    def _brought_in(self, row: int, position: int) -> Op | None:
        log = self._log
        written_by = self._writers.of(position)
        is_constant = log.types[log.inputs.type[position]].shape == () and not written_by
        is_explained = any(
            log.flags[each] & OpFlag.UNSET
            or any(log.outputs.state[one] & _NAN for one in log.outputs.of(each))
            for each in written_by
        )
        spread = [each for each in log.outputs.of(row) if log.outputs.state[each] & _NAN]
        if (
            is_constant
            or is_explained
            or not any(self._reaches_a_later_op(each, _NAN, True) for each in spread)
        ):
            return None
        op = log.op(row)
        source = (
            f"`{log.op(written_by[0]).op}`" if written_by else f"outside {log.sites[log.site[row]].framework}"
        )
        return replace(
            op, text=f"the first nan is in an input of {op_in_process(op, log)}, and came from {source}"
        )

    def _made_in(self, output: int, kind: int) -> Op:
        log = self._log
        row = int(log.outputs.row[output])
        op = log.op(row, output - int(log.outputs.start[row]))
        states = [int(self._input_states[each]) for each in log.inputs.of(row)]
        text = f"the first {'nan' if kind == _NAN else 'inf'} comes from {op_in_process(op, log)}"
        if any(state & _INF for state in states):
            text += ", which was given an inf"
        elif states and all(state & (TensorState.KNOWN | TensorState.UNSET) for state in states):
            text += ", on finite inputs"
        return replace(op, text=text)

    def _reaches_a_later_op(self, first: int, kind: int, has_spread: bool = False) -> bool:
        """Whether it gets anywhere but into an op that is there to deal with it."""
        log, pending = self._log, [(first, has_spread)]
        while pending:
            output, has_spread = pending.pop()
            readers = self._readers[output]
            if has_spread and not readers:
                return True
            for row in readers:
                name = log.sites[log.site[row]].op
                if (row, kind) in self._harmless or name == _SKIPS_THE_STEP:
                    continue
                self._harmless.add((row, kind))
                spread = [each for each in log.outputs.of(row) if log.outputs.state[each] & (kind | _NAN)]
                if _KEEPS_LOGARITHMS.fullmatch(name):
                    spread = [each for each in spread if each == log.outputs.start[row]]
                if not spread and not _HANDLES[kind].fullmatch(name.removesuffix("_backward")):
                    return True
                pending += [(each, True) for each in spread]
        return False

    def _named(self, pattern: re.Pattern[str]) -> Mask:
        named: Mask = np.array([bool(pattern.fullmatch(site.op)) for site in self._log.sites])[self._log.site]
        return named

    def _of_sources(self, by_row: Column) -> Mask:
        """For each input, the entry of the op that wrote it."""
        of_sources: Mask = np.append(by_row[self._log.outputs.row], False)[self._log.inputs.source]
        return of_sources
