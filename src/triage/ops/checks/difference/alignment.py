"""Which op of one log stands for which op of another, and whether their tensors agree."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from triage.ops.arrays import Indices, Keys, Mask, at, marked, mixed
from triage.ops.checks.difference.matching import Matches, joined, match_in_any_order, match_in_order
from triage.ops.log.model import OpFlag, OpLog, Tensors
from triage.ops.tensors import (
    Writers,
    call_keys,
    input_hashes,
    input_keys,
    input_values,
    is_known,
    output_keys,
)

_BACKWARD = -1


@dataclass(frozen=True, eq=False)
class Agreement:
    """For each of the left log's inputs or outputs. One without a hash on both sides is neither."""

    equal: Mask
    differs: Mask


@dataclass(frozen=True, eq=False)
class Alignment:
    left: OpLog
    right: OpLog
    # For each left row, the right row or -1.
    partner: Indices
    inputs: Agreement
    outputs: Agreement
    # The last rows of each stretch in which both runs called ops that the other did not.
    forks: Matches

    @cached_property
    def right_partner(self) -> Indices:
        """For each right row, the left row or -1."""
        rows = np.full(len(self.right), -1, np.int32)
        rows[self.partner[self.partner >= 0]] = np.flatnonzero(self.partner >= 0)
        return rows

    @cached_property
    def is_state(self) -> Mask:
        """The outputs that look like a seed or a counter, and differ beside a larger result that agrees."""
        log, outputs = self.left, self.left.outputs
        is_small = np.array([math.prod(each.shape or ()) <= 2 for each in log.types])
        is_integer = np.array(["int" in (each.dtype or "") for each in log.types])
        result = outputs.start[outputs.row]
        shown = log.inputs.source[(log.flags & OpFlag.HOST_READ != 0)[log.inputs.row]]
        is_state: Mask = self.outputs.differs & (is_small & is_integer)[outputs.type]
        is_state &= self.outputs.equal[result] & ~is_small[outputs.type[result]]
        is_state[shown[shown >= 0]] = False
        return is_state

    @cached_property
    def writers(self) -> tuple[Writers, Writers]:
        return Writers(self.left), Writers(self.right)

    def right_input(self, position: int) -> int:
        return _counterpart(self.left.inputs, self.right.inputs, self.partner, position)

    def right_output(self, position: int) -> int:
        return _counterpart(self.left.outputs, self.right.outputs, self.partner, position)


def align(left: OpLog, right: OpLog, by_line: bool) -> Alignment:
    """Without `by_line`, an op is known by its name and module, for a script that was edited in between."""
    partner, forks = _partners(left, right, (call_keys(left, by_line), call_keys(right, by_line)))
    outputs = _agreement(
        _counterparts(left.outputs, right.outputs, partner),
        *((log.outputs.hash, is_known(log.outputs)) for log in (left, right)),
    )
    inputs = _agreement(
        _counterparts(left.inputs, right.inputs, partner),
        *(
            (input_hashes(log), input_values(log, is_known(log.inputs), is_known(log.outputs)))
            for log in (left, right)
        ),
    )
    return Alignment(left, right, partner, inputs, outputs, forks)


def _partners(left: OpLog, right: OpLog, calls: tuple[Keys, Keys]) -> tuple[Indices, Matches]:
    contents = [mixed(keys, output_keys(log)) for keys, log in zip(calls, (left, right), strict=True)]
    partner = np.full(len(left), -1, np.int32)
    in_any_order, forks = [], []
    for ours, theirs in _lanes(left, right):
        if np.ptp(left.thread[ours]) or np.ptp(right.thread[theirs]):
            in_any_order.append(Matches(ours, theirs))
            continue
        found = match_in_order(calls[0][ours], calls[1][theirs], contents[0][ours], contents[1][theirs])
        partner[ours[found.left]] = theirs[found.right]
        ends = _forks(found, len(ours), len(theirs))
        forks.append(Matches(ours[ends.left], theirs[ends.right]))
    if in_any_order:
        _match_pools(left, right, calls, joined(in_any_order), partner)
    _match_latest(left, right, calls, partner)
    return partner, joined(forks)


def _lanes(left: OpLog, right: OpLog) -> Iterator[Matches]:
    """The rows of each kind of thread. Threads interleave by chance, so each kind is aligned by itself."""
    names = sorted(set(map(_kind_of_thread, (*left.threads, *right.threads))))
    ours, theirs = _lane_numbers(left, names), _lane_numbers(right, names)
    for lane in range(_BACKWARD, len(names)):
        rows = Matches(np.flatnonzero(ours == lane), np.flatnonzero(theirs == lane))
        if len(rows.left) and len(rows.right):
            yield rows


def _kind_of_thread(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _lane_numbers(log: OpLog, names: list[str]) -> Indices:
    numbers = {name: number for number, name in enumerate(names)}
    lanes: Indices = np.array([numbers[_kind_of_thread(name)] for name in log.threads], np.int32)
    lanes = lanes[log.thread[: log.head]]
    # Autograd runs on the calling thread for the CPU, and on a thread of its own for a card.
    lanes[np.array([site.backward for site in log.sites])[log.site[: log.head]]] = _BACKWARD
    return lanes


def _forks(found: Matches, left_length: int, right_length: int) -> Matches:
    ours, theirs = np.append(np.sort(found.left), left_length), np.append(np.sort(found.right), right_length)
    is_fork = (np.diff(ours, prepend=-1) > 1) & (np.diff(theirs, prepend=-1) > 1)
    return Matches(ours[is_fork] - 1, theirs[is_fork] - 1)


def _match_pools(
    left: OpLog, right: OpLog, calls: tuple[Keys, Keys], rows: Matches, partner: Indices
) -> None:
    """Any thread of a pool may get any piece of work, so its ops are paired by what they computed."""
    by_closeness = []
    for log, keys in zip((left, right), calls, strict=True):
        given = mixed(keys, log.arguments, input_keys(log))
        by_closeness.append((mixed(given, output_keys(log)), given, keys))
    ours, theirs = rows
    for our_keys, their_keys in zip(*by_closeness, strict=True):
        found = match_in_any_order(our_keys[ours], their_keys[theirs])
        partner[ours[found.left]] = theirs[found.right]
        ours, theirs = ours[~marked(len(ours), found.left)], theirs[~marked(len(theirs), found.right)]


def _match_latest(left: OpLog, right: OpLog, calls: tuple[Keys, Keys], partner: Indices) -> None:
    """After ops were dropped, only their numbers can pair the rest, and only if the runs kept in step."""
    if left.total != right.total or left.head == right.head == len(left):
        return
    _, ours, theirs = np.intersect1d(left.number, right.number, return_indices=True)
    is_late = (ours >= left.head) | (theirs >= right.head)
    ours, theirs = ours[is_late], theirs[is_late]
    is_free = (partner[ours] < 0) & ~np.isin(theirs, partner)
    if np.array_equal(calls[0][ours], calls[1][theirs]):
        partner[ours[is_free]] = theirs[is_free]


def _counterpart(ours: Tensors, theirs: Tensors, partner: Indices, position: int) -> int:
    row = ours.row[position]
    return -1 if partner[row] < 0 else int(theirs.start[partner[row]] + position - ours.start[row])


def _counterparts(ours: Tensors, theirs: Tensors, partner: Indices) -> Indices:
    positions: Indices = (theirs.start[partner] - ours.start[:-1])[ours.row]
    positions += np.arange(len(ours), dtype=np.int32)
    positions[partner[ours.row] < 0] = -1
    return positions


def _agreement(counterparts: Indices, *sides: tuple[Keys, Mask]) -> Agreement:
    (our_hashes, our_known), (their_hashes, their_known) = sides
    known = our_known & at(their_known, counterparts)
    equal = our_hashes == at(their_hashes, counterparts)
    return Agreement(known & equal, known & ~equal)
