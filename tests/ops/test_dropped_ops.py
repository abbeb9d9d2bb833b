"""A difference that lies only in an op that the logs dropped is found, or else is said to be unseen."""

import pytest
from made_op_logs import layout, writer

from triage.model.ops import OpComparison
from triage.ops.checks.difference.compare import compare_logs
from triage.ops.log.reader import read_logs
from triage.ops.trial_bits import trial_ops

BLOCK = layout.OPS_A_SUM


def write(folder, count, odd=None, outputs=1, head=64):
    """The op with the number `odd` gives other bits."""
    log = writer.Log(str(folder), True, head=head, ring=16)
    site, kind = log.site("add"), log.tensor_type((4,), "float32", "cpu")
    for number in range(1, count + 1):
        output = (2 * number + (number == odd), writer.NO_SOURCE, kind, layout.TensorState.KNOWN)
        log.leave(log.enter(site), [output] * outputs)


def compare(folder, is_whole=True):
    return compare_logs(OpComparison("trials", 1, 2), folder / "a", folder / "b", is_whole)


def test_ops_that_are_kept_without_their_tensors_are_compared_by_their_sums(tmp_path):
    for side, odd in (("a", None), ("b", BLOCK + 9)):
        write(tmp_path / side, BLOCK + 200, odd, outputs=8, head=BLOCK + 200)
    assert len({trial_ops(read_logs(tmp_path / side)).digest for side in "ab"}) == 2
    assert "between ops 4,096 and 4,296, which the logs dropped" in compare(tmp_path).difference.op.text


@pytest.mark.parametrize("is_whole", [True, False])
def test_equal_sums_vouch_for_dropped_ops_only_once_they_are_settled(tmp_path, is_whole):
    for side in "ab":
        write(tmp_path / side, 200)
    comparison = compare(tmp_path, is_whole)
    assert (comparison.difference, comparison.has_gaps) == (None, not is_whole)


def test_what_the_processes_of_a_pool_dropped_is_unseen(tmp_path):
    for side, odd in (("a", None), ("b", 100)):
        write(tmp_path / side, 200)
        write(tmp_path / side, 200, odd)
    comparison = compare(tmp_path)
    assert (comparison.difference, comparison.has_gaps) == (None, True)
