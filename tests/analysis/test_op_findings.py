"""The card that differs is named whichever trials were held against each other."""

import itertools
from types import SimpleNamespace

import pytest

from triage.analysis.answer.op_findings import _odd_card
from triage.model.op_findings import comparison_finding
from triage.model.ops import Op, OpComparison, OpDifference, TrialOps


def odd_card(digests, order):
    """Each trial has its own card, and is compared with the lowest one that has ended."""
    trials = [
        SimpleNamespace(number=card, card=card, arm="default", ops=TrialOps(digest=digest))
        for card, digest in enumerate(digests)
    ]
    pairs = [(min(order[:count]), order[count]) for count in range(1, len(order))]
    difference = OpDifference(Op("mm"), "equal-inputs")
    comparisons = [
        OpComparison("cards", left, right, 5, difference if digests[left] != digests[right] else None)
        for left, right in pairs
    ]
    found = [(finding.pair, finding) for finding in map(comparison_finding, comparisons)]
    session = SimpleNamespace(trials=trials, trial=trials.__getitem__)
    odd = _odd_card(session, next(pair for pair, finding in found if finding.call), found)
    return odd and odd.card


@pytest.mark.parametrize(
    ("digests", "odd"), [("aaba", 2), ("baaa", 0), ("aabb", None), ("aabc", None), ("ab", None)]
)
def test_the_order_in_which_trials_end_does_not_count(digests, odd):
    assert {odd_card(digests, order) for order in itertools.permutations(range(len(digests)))} == {odd}
