"""Finds a difference among the ops that a long run's log has dropped, by the sums of their hashes."""

import numpy as np

from triage.agent._triage_agent.oplog.layout import OPS_A_SUM
from triage.model.op_findings import rerun_with
from triage.model.ops import Op, OpDifference
from triage.ops.log.model import OpLog
from triage.ops.log.tables import read_sums

# The last sums of a run that was cut short lack the hashes that its card had yet to deliver.
_UNSETTLED = 3


def dropped_difference(left: OpLog, right: OpLog, is_whole: bool) -> OpDifference | None:
    head = min(left.head, right.head)
    if head == min(left.total, right.total):
        return None
    ours, theirs = (read_sums(log.folder, log.name) for log in (left, right))
    count, first = min(len(ours), len(theirs)) - _UNSETTLED * (not is_whole), head // OPS_A_SUM
    if count <= max(first, 1):
        return None
    # Threads may put an op into another block, but then the running sums meet again.
    gaps = np.cumsum(np.append(np.uint64(0), ours[:count] - theirs[:count]), dtype=np.uint64)
    block = int(np.flatnonzero((gaps == 0) | (gaps == gaps[first]))[-1])
    start = block * OPS_A_SUM
    if block == count or start >= left.total - (len(left) - left.head):
        return None
    between = f"between ops {start:,} and {start + OPS_A_SUM:,}" + (
        f" of rank {left.rank}" if left.rank else ""
    )
    text = f"the bits first differ {between}, which the logs dropped"
    rerun = rerun_with(f"hash={max(start - OPS_A_SUM, 0)}", "Log the ops around there, to name the one")
    return OpDifference(Op("unknown op", text=text, rank=left.rank), "dropped-ops", data=rerun)
