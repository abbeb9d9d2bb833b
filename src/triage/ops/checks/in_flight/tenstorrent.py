"""On ttnn, any op that was enqueued since the last completed synchronization may be the stuck one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from triage.model.ops import Op, OpsInFlight
from triage.ops.checks.in_flight.rows import finished_before, last_raised
from triage.ops.log.model import Column, OpFlag, OpLog, OpState
from triage.text.humanize import listed, plural

_MOST_LISTED = 64
_MOST_NAMED = 3


def unsynchronized_ops(log: OpLog, has_failed: bool) -> list[OpsInFlight]:
    """After a failure, as of the call that raised, since closing the device then drops its work."""
    is_ttnn = np.array([site.framework == "ttnn" for site in log.sites])[log.site]
    rows = np.flatnonzero(is_ttnn)
    if has_failed and (raised := last_raised(log)) is not None and is_ttnn[raised]:
        rows, blocked = rows[rows <= raised], [raised]
    else:
        blocked = list(rows[log.state[rows] == OpState.ENTERED])
    # The agent gives each op, as its mark, the number up to which all ops are known to have finished.
    known = int(log.mark[rows].max(initial=0))
    pending = [row for row in rows[log.number[rows] > known] if _is_enqueued(log, row)]
    if not any(row not in blocked or log.flags[row] & OpFlag.REPLAY for row in pending):
        return []
    ops = tuple(islice(_with_traces(log, pending), _MOST_LISTED))
    count = sum(_length(log, row) for row in pending)
    text = _described(log, pending, ops, count)
    finished = finished_before(log, pending[0], is_ttnn)
    if not blocked:
        text = f"no ttnn call was waiting, and nothing shows whether the card had finished {text}"
        return [OpsInFlight(None, finished, unsynchronized=ops, text=text)]
    return [
        OpsInFlight(_the_one(ops, count), finished, (), ops, f"it was waiting for the card to finish {text}")
    ]


def _is_enqueued(log: OpLog, row: int) -> bool:
    """False for an op that only waits or allocates, was recorded into a trace, or works on the host."""
    if log.flags[row] & OpFlag.REPLAY:
        return True
    if log.state[row] == OpState.CAPTURED or log.flags[row] & (OpFlag.SYNC | OpFlag.UNSET):
        return False
    kinds = (tensors.type[each] for tensors in (log.inputs, log.outputs) for each in tensors.of(row))
    return any(log.types[kind].device != "cpu" for kind in kinds)


def _trace_of(log: OpLog, row: int) -> Column | None:
    graph = log.graphs.get(int(log.graph[row])) if log.flags[row] & OpFlag.REPLAY else None
    return graph.number if graph else None


def _length(log: OpLog, row: int) -> int:
    trace = _trace_of(log, row)
    return 1 if trace is None else len(trace)


def _with_traces(log: OpLog, rows: list[int]) -> Iterator[Op]:
    """A replay stands for the ops that its trace captured."""
    for row in rows:
        if _trace_of(log, row) is None:
            yield log.op(row)
        else:
            yield from (log.captured_op(int(log.graph[row]), each) for each in range(_length(log, row)))


def _the_one(ops: tuple[Op, ...], count: int) -> Op | None:
    """Known only if they are all the same op from the same line."""
    if count > len(ops) or len({(op.op, op.file, op.line) for op in ops}) > 1:
        return None
    return ops[0] if count == 1 else replace(ops[0], shape=None, dtype=None, number=None)


def _described(log: OpLog, rows: list[int], ops: tuple[Op, ...], count: int) -> str:
    replays = dict.fromkeys(log.op(row).location for row in rows if _trace_of(log, row) is not None)
    replayed = f"the trace replayed at {listed(filter(None, replays), _MOST_NAMED)}"
    if count == 1:
        return ops[0].phrase + (f", in {replayed}" if replays else "")
    names = list(dict.fromkeys(f"`{op.op}` at {op.location}" if op.location else f"`{op.op}`" for op in ops))
    is_cut = len(names) > _MOST_NAMED or count > len(ops)
    named = f"{', '.join(names[:_MOST_NAMED])} and more" if is_cut else listed(names)
    if all(_trace_of(log, row) is not None for row in rows):
        return f"the {plural(count, 'op')} of {replayed} ({named})"
    return f"the {plural(count, 'op')} enqueued since the last synchronization ({named})"
