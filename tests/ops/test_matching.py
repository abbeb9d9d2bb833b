"""Pairing sequences, on seeded random edits."""

import numpy as np
import pytest

from triage.ops.arrays import mixed
from triage.ops.checks.difference.matching import match_in_any_order, match_in_order


def pairs(matches):
    return sorted(zip(matches.left.tolist(), matches.right.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_items_are_paired_with_themselves_though_a_loop_repeats_their_keys(seed):
    chance = np.random.default_rng(seed)
    ours, theirs = (np.flatnonzero(chance.random(300) < 0.9) for _ in range(2))
    keys, contents = mixed(np.arange(300) % 7), mixed(np.arange(300))
    found = match_in_order(keys[ours], keys[theirs], contents[ours], contents[theirs])
    items = {(ours[here], theirs[there]) for here, there in pairs(found)}
    assert {(each, each) for each in np.intersect1d(ours, theirs)} <= items


@pytest.mark.parametrize("seed", range(50))
def test_any_two_sequences_give_pairs_of_equal_keys_in_order(seed):
    chance = np.random.default_rng(seed)
    left, right = (mixed(chance.integers(6, size=chance.integers(1, 80))) for _ in range(2))
    contents = (mixed(keys, chance.integers(12, size=len(keys))) for keys in (left, right))
    found = pairs(match_in_order(left, right, *contents))
    assert all(left[here] == right[there] for here, there in found)
    assert np.all(np.diff(np.array(found).reshape(-1, 2), axis=0) > 0)
    assert bool(found) == bool(set(left) & set(right))


def test_a_long_stretch_of_extra_items_is_skipped():
    left, right = mixed(np.arange(50)), mixed(np.r_[0:10, 100:600, 10:50])
    found = match_in_order(left, right, mixed(left, left), mixed(right))
    assert pairs(found) == [(each, each + 500 * (each >= 10)) for each in range(50)]


def test_in_any_order_the_nth_of_a_key_goes_with_the_nth():
    left, right = np.array([5, 3, 5, 9, 5], np.uint64), np.array([3, 5, 7, 5], np.uint64)
    assert pairs(match_in_any_order(left, right)) == [(0, 1), (1, 0), (2, 3)]
