"""Pairs the items of two sequences of 64-bit keys."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from triage.ops.arrays import Indices, Keys

# Each costs a search in Python. Runs that part this often have long stopped being comparable.
_MOST_SEARCHES = 20_000
_FIRST_WINDOW = 16


class Matches(NamedTuple):
    left: Indices
    right: Indices


def joined(parts: list[Matches]) -> Matches:
    none = np.empty(0, np.intp)
    return Matches(*(np.concatenate([none, *(part[side] for part in parts)]) for side in (0, 1)))


def match_in_any_order(left: Keys, right: Keys) -> Matches:
    """The nth of a key on the left with the nth on the right."""
    left_order, right_order = np.argsort(left, kind="stable"), np.argsort(right, kind="stable")
    ours, theirs = left[left_order], right[right_order]
    nth = np.arange(len(ours)) - np.searchsorted(ours, ours)
    places = np.searchsorted(theirs, ours) + nth
    found = places < np.searchsorted(theirs, ours, side="right")
    return Matches(left_order[found], right_order[places[found]])


def match_in_order(left: Keys, right: Keys, left_content: Keys, right_content: Keys) -> Matches:
    """Only equal keys are paired. Items of equal content go first, since a loop repeats its keys."""
    shared = min(len(left), len(right))
    if np.array_equal(left[:shared], right[:shared]) and (
        len(left) == len(right) or np.array_equal(left_content[:shared], right_content[:shared])
    ):
        return Matches(np.arange(shared), np.arange(shared))
    anchors = _anchors(left_content, right_content)
    starts = [np.append(0, side + 1) for side in anchors]
    ends = [np.append(side, len(keys)) for side, keys in zip(anchors, (left, right), strict=True)]
    plain, rest = _match_equal_gaps(left, right, starts, ends)
    parts = [anchors, plain]
    searches = iter(range(_MOST_SEARCHES))
    for gap in rest.tolist():
        ours, theirs = int(starts[0][gap]), int(starts[1][gap])
        for here, there, length in _runs(left[ours : ends[0][gap]], right[theirs : ends[1][gap]], searches):
            steps = np.arange(length)
            parts.append(Matches(steps + ours + here, steps + theirs + there))
    return joined(parts)


def _anchors(left: Keys, right: Keys) -> Matches:
    """The longest chain, in order, of items that occur once on each side, as in patience diff."""
    ours, theirs = _only_once(left), _only_once(right)
    if not len(theirs):
        return joined([])
    theirs = theirs[np.searchsorted(right[theirs], left[ours]) % len(theirs)]
    is_shared = left[ours] == right[theirs]
    partners = np.full(len(left), -1, np.int32)
    partners[ours[is_shared]] = theirs[is_shared]
    ours = np.flatnonzero(partners >= 0)
    theirs = partners[ours]
    if np.all(theirs[1:] > theirs[:-1]):
        return Matches(ours, theirs)
    kept = _longest_rising(theirs.tolist())
    return Matches(ours[kept], theirs[kept])


def _only_once(keys: Keys) -> Indices:
    """Their positions, in the order of the keys."""
    order = np.argsort(keys)
    is_new = np.concatenate([[True], np.diff(keys[order]) != 0, [True]])
    return np.compress(is_new[:-1] & is_new[1:], order)


def _longest_rising(values: list[int]) -> Indices:
    lowest_ends: list[int] = []
    lengths = []
    for value in values:
        length = bisect_left(lowest_ends, value)
        lowest_ends[length : length + 1] = [value]
        lengths.append(length)
    kept: list[int] = []
    for position in reversed(range(len(values))):
        if lengths[position] == len(lowest_ends) - len(kept) - 1:
            kept.append(position)
    return np.array(kept[::-1], np.intp)


def _match_equal_gaps(
    left: Keys, right: Keys, starts: list[Indices], ends: list[Indices]
) -> tuple[Matches, Indices]:
    """All gaps between anchors that hold the same keys, at once. Also gives the gaps that need a search."""
    ours, theirs = ends[0] - starts[0], ends[1] - starts[1]
    lengths = np.where(ours == theirs, ours, 0)
    gap = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(gap)) - (np.cumsum(lengths) - lengths)[gap]
    here, there = starts[0][gap] + step, starts[1][gap] + step
    is_unequal = ours != theirs
    is_unequal[gap[left[here] != right[there]]] = True
    kept = ~is_unequal[gap]
    return Matches(here[kept], there[kept]), np.flatnonzero(is_unequal & (ours > 0) & (theirs > 0))


def _runs(left: Keys, right: Keys, searches: Iterator[int]) -> Iterator[tuple[int, int, int]]:
    """The starts and the length of each run of equal keys."""
    here = there = 0
    while next(searches, None) is not None and (skip := _nearest_equal(left[here:], right[there:])):
        here, there = here + skip[0], there + skip[1]
        length = _common_length(left[here:], right[there:])
        yield here, there, length
        here, there = here + length, there + length


def _nearest_equal(left: Keys, right: Keys) -> tuple[int, int] | None:
    """The fewest items to skip, on both sides together, to reach equal keys."""
    window = _FIRST_WINDOW
    while len(left) and len(right):
        is_all = window >= max(len(left), len(right))
        theirs = right[:window].tolist()
        first = dict(zip(reversed(theirs), reversed(range(len(theirs))), strict=True))
        skips = ((here, first[key]) for here, key in enumerate(left[:window].tolist()) if key in first)
        best = min(skips, key=sum, default=None)
        if best and (is_all or sum(best) <= window):
            return best
        if is_all:
            break
        window *= 4
    return None


def _common_length(left: Keys, right: Keys) -> int:
    shared, done = min(len(left), len(right)), 0
    while done < shared:
        end = min(shared, 4 * done + 256)
        if len(unequal := np.flatnonzero(left[done:end] != right[done:end])):
            return done + int(unequal[0])
        done = end
    return shared
