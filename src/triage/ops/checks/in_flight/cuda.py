"""On CUDA, the op in flight is the first of its stream whose completion mark the card has not written."""

import numpy as np

from triage.model.ops import Op, OpsInFlight
from triage.ops.checks.in_flight.rows import MOST_SHOWN, finished_before, ops_at
from triage.ops.log.model import Column, OpFlag, OpLog, OpState
from triage.text.humanize import plural

_MOST_STREAMS = 4


def unfinished_ops(log: OpLog) -> list[OpsInFlight]:
    """One for each stream. The oldest comes first, since the others may only be waiting for it."""
    rows = np.flatnonzero((log.state == OpState.RETURNED) & ~log.finished)
    streams = list(dict.fromkeys(log.stream[rows].tolist()))
    queues = [_in_queue_order(log, rows[log.stream[rows] == each]) for each in streams[:_MOST_STREAMS]]
    return [_of_stream(log, queue, names_stream=len(streams) > 1) for queue in queues]


def _in_queue_order(log: OpLog, rows: Column) -> Column:
    # The marks wrap around.
    return rows[np.argsort((log.mark[rows] - log.mark[rows[0]]).view(np.int32), kind="stable")]


def _of_stream(log: OpLog, queue: Column, names_stream: bool) -> OpsInFlight:
    row, stream = int(queue[0]), log.stream[queue[0]]
    op, behind = log.op(row), len(queue) - 1
    finished, queued = finished_before(log, row, log.stream == stream), ops_at(log, queue[1 : MOST_SHOWN + 1])
    where = f"on {log.streams[stream]}, " if names_stream else ""
    remarks = []
    if len(waiting := _waiting_in_replay(log, row)):
        number = int(log.graph[row])
        passed = np.flatnonzero(log.graphs[number].finished)[-MOST_SHOWN:]
        remarks.append(f"in the graph replayed at {op.location}" if op.location else "in a graph's replay")
        finished = (*finished, *(log.captured_op(number, each) for each in passed))[-MOST_SHOWN:]
        op, *rest = (log.captured_op(number, each) for each in waiting[: MOST_SHOWN + 1])
        queued, behind = (*rest, *queued)[:MOST_SHOWN], behind + len(waiting) - 1
    elif log.flags[row] & OpFlag.OPAQUE:
        remarks.append("which the log cannot see into")
    elif collective := _collective_before(log, row):
        remarks.append(f"which may only be waiting for {collective.phrase}")
    if behind:
        remarks.append(f"with {plural(behind, 'op')} queued behind it")
    text = ", ".join([f"{where}the card had not finished {op.phrase}", *remarks])
    return OpsInFlight(op, finished, queued, text=text)


def _waiting_in_replay(log: OpLog, row: int) -> Column:
    """The positions in its graph of the ops that the card has not passed. None if it is no replay."""
    graph = log.graphs.get(int(log.graph[row])) if log.flags[row] & OpFlag.REPLAY else None
    return np.flatnonzero(~graph.finished) if graph else np.zeros(0, np.int64)


def _collective_before(log: OpLog, row: int) -> Op | None:
    """NCCL has a stream of its own, so the op after a collective is the first that shows as unfinished."""
    first = max(row - MOST_SHOWN, 0)
    found = np.flatnonzero(log.flags[first:row] & OpFlag.COLLECTIVE)
    return log.op(first + int(found[-1])) if len(found) else None
