"""The few ops that are shown around the one in flight."""

import numpy as np

from triage.model.ops import Op
from triage.ops.log.model import Column, OpLog, OpState

# The findings go into the journal, for every trial that fails.
MOST_SHOWN = 8


def ops_at(log: OpLog, rows: Column) -> tuple[Op, ...]:
    return tuple(log.op(int(row)) for row in rows)


def last_raised(log: OpLog) -> int | None:
    """A device that has failed may fail to close as well, which tells nothing more."""
    rows = np.flatnonzero(log.state == OpState.RAISED)[::-1]
    return next((int(row) for row in rows if "close_" not in log.site_of(row).op), None)


def finished_before(log: OpLog, row: int, among: Column | bool = True) -> tuple[Op, ...]:
    """`among` says for each row whether it counts."""
    has_run = log.finished & (log.state == OpState.RETURNED) & among
    return ops_at(log, np.flatnonzero(has_run[:row])[-MOST_SHOWN:])
