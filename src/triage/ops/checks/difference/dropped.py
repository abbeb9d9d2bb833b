"""Compares the ops that a long run's log has dropped, by the sums of their hashes."""

from typing import NamedTuple

import numpy as np

from triage.agent._triage_agent.oplog.layout import OPS_A_SUM
from triage.model.op_findings import rerun_with
from triage.model.ops import Op, OpDifference
from triage.ops.arrays import Mask
from triage.ops.log.model import OpLog
from triage.ops.log.tables import read_sums

# The last sums of a run that was cut short lack the hashes that its card had yet to deliver.
_UNSETTLED = 3


class Dropped(NamedTuple):
    # If they do not, and there is no difference either, the sums cannot tell.
    agree: bool
    difference: OpDifference | None = None


def compare_dropped(left: OpLog, right: OpLog, is_compared: Mask, is_whole: bool) -> Dropped:
    """`is_compared` marks the left rows that were compared one by one."""
    head, total = min(left.head, right.head), min(left.total, right.total)
    if head == total:
        return Dropped(agree=True)
    # An op can outlast its tensors in the log, so the gap ends only where comparing began again.
    last_dropped = int(left.number[head:][is_compared[head:]].min(initial=total + 1)) - 1
    ours, theirs = (read_sums(log.folder, log.name) for log in (left, right))
    count, first = min(len(ours), len(theirs)) - _UNSETTLED * (not is_whole), head // OPS_A_SUM
    if count <= first:
        return Dropped(agree=False)
    # Threads may put an op into another block, but then the running sums meet again.
    gaps = np.cumsum(np.append(np.uint64(0), ours[:count] - theirs[:count]), dtype=np.uint64)
    block = int(np.flatnonzero((gaps == 0) | (gaps == gaps[first]))[-1])
    start = block * OPS_A_SUM
    if start > last_dropped:
        return Dropped(agree=True)
    if block == count:
        return Dropped(agree=False)
    rank = f" of rank {left.rank}" if left.rank else ""
    between = f"between ops {max(start, head):,} and {min(start + OPS_A_SUM, total):,}{rank}"
    op = Op("unknown op", text=f"the bits first differ {between}, which the logs dropped", rank=left.rank)
    rerun = rerun_with(f"hash={max(start - OPS_A_SUM, 0)}", "Log the ops around there, to name the one")
    return Dropped(agree=False, difference=OpDifference(op, "dropped-ops", data=rerun))
