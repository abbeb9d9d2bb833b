"""The few ops that are shown around the one in flight."""

from __future__ import annotations

import numpy as np

from triage.model.ops import Op
from triage.ops.log.model import Column, OpFlag, OpLog, OpState

# The findings go into the journal, for every trial that fails.
MOST_SHOWN = 8


def ops_at(log: OpLog, rows: Column) -> tuple[Op, ...]:
    return tuple(log.op(int(row)) for row in rows)


def last_raised(log: OpLog) -> int | None:
    """A device that has failed may fail to close as well, which tells nothing more."""
    rows = np.flatnonzero(log.state == OpState.RAISED)[::-1]
    return next((int(row) for row in rows if "close_" not in log.sites[log.site[row]].op), None)


def collective_before(log: OpLog, row: int) -> Op | None:
    """It runs on a stream or a thread of its own, so its call and its mark may both be done before it is."""
    first = max(row - MOST_SHOWN, 0)
    found = np.flatnonzero(log.flags[first:row] & OpFlag.COLLECTIVE)
    return log.op(first + int(found[-1])) if len(found) else None


def finished_before(log: OpLog, row: int, among: Column | bool = True) -> tuple[Op, ...]:
    """`among` says for each row whether it counts."""
    has_run = log.finished & (log.state == OpState.RETURNED) & among
    return ops_at(log, np.flatnonzero(has_run[:row])[-MOST_SHOWN:])
