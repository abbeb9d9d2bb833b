"""What a log says about the values that its ops read and wrote."""

import re
from functools import cached_property

import numpy as np

from triage.ops.arrays import Indices, Keys, Mask, at, followed_to_end, keys_by_op, mixed, text_keys
from triage.ops.log.model import Column, OpLog, Tensors, TensorState

_MOST_WRITERS = 32
_MOVES = re.compile(
    r"_to_copy|_?(foreach_)?copy_?|clone|_?pin_memory|lift_fresh(_copy)?"
    r"|_?(index_(put|copy|fill)|(slice_|select_|masked_)?scatter|masked_fill|put)(_impl)?_?"
)


def only_moves(op: str) -> bool:
    """Whether it moves or places values, as when weights are set up or a buffer is filled."""
    return bool(_MOVES.fullmatch(op))


def is_foreign(log: OpLog, row: int) -> bool:
    """Only torch's own ops have a bare name."""
    return "." in log.site_of(row).op


def is_known(tensors: Tensors) -> Mask:
    known: Mask = tensors.state & TensorState.KNOWN != 0
    return known


def input_values(log: OpLog, own: Column, of_outputs: Column) -> Column:
    """An input's own entry if it was hashed itself, and else that of the output that it reads."""
    values = at(of_outputs, log.inputs.source)
    hashed = is_known(log.inputs)
    values[hashed] = own[hashed]
    return values


def known_hashes(tensors: Tensors) -> Keys:
    """0 where there is none."""
    hashes: Keys = tensors.hash * is_known(tensors)
    return hashes


def input_hashes(log: OpLog) -> Keys:
    return input_values(log, log.inputs.hash, known_hashes(log.outputs))


def call_keys(log: OpLog, by_line: bool = True) -> Keys:
    """Key each op by its site and its counts of tensors, but not by its folder, which varies by host."""
    sites = text_keys(
        (site.op, site.module, site.backward, by_line and ((site.file or "").rpartition("/")[2], site.line))
        for site in log.sites
    )
    return mixed(sites[log.site], np.diff(log.inputs.start), np.diff(log.outputs.start))


def output_keys(log: OpLog) -> Keys:
    return keys_by_op(known_hashes(log.outputs), log.outputs.start, log.outputs.row)


def input_keys(log: OpLog) -> Keys:
    return keys_by_op(input_hashes(log), log.inputs.start, log.inputs.row)


def earlier_parts(log: OpLog) -> Indices:
    """For an output that fills a part of its storage, the output that wrote there before. Else -1."""
    earlier: Indices = log.outputs.source.copy()
    earlier[log.outputs.state & TensorState.REPLACES != 0] = -1
    return earlier


class Writers:
    """The ops that wrote an input, which are several if its storage was filled in parts."""

    def __init__(self, log: OpLog) -> None:
        self._log, self._earlier = log, earlier_parts(log)

    def of(self, position: int) -> list[int]:
        """The rows of the latest few, newest first, and then that of the very first."""
        outputs: list[int] = []
        output = self._log.inputs.source[position]
        while output >= 0:
            outputs.append(output)
            is_enough = len(outputs) == _MOST_WRITERS and self._earlier[output] >= 0
            output = (self._first if is_enough else self._earlier)[output]
        return [int(self._log.outputs.row[each]) for each in outputs]

    @cached_property
    def _first(self) -> Indices:
        return followed_to_end(np.where(self._earlier < 0, np.arange(len(self._earlier)), self._earlier))
