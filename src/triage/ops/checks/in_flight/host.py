"""On the CPU, an op is in flight from its call until it returns."""

import numpy as np

from triage.model.ops import OpsInFlight
from triage.ops.checks.in_flight.rows import finished_before, last_raised
from triage.ops.log.model import OpFlag, OpLog, OpState


def entered_ops(log: OpLog, framework: str | None = None) -> list[OpsInFlight]:
    """One for each thread, the oldest first. Of ops that call each other, it is the innermost."""
    innermost = {int(log.thread[row]): int(row) for row in np.flatnonzero(log.state == OpState.ENTERED)}
    rows = [row for row in innermost.values() if framework in (None, log.site_of(row).framework)]
    return [_entered(log, row) for row in sorted(rows)]


def _entered(log: OpLog, row: int) -> OpsInFlight:
    op = log.op(row)
    text = f"the op in flight was {op.phrase}"
    if log.flags[row] & OpFlag.OPAQUE:
        text += ", which the log cannot see into"
    return OpsInFlight(op, finished_before(log, row, log.thread == log.thread[row]), text=text)


def raised_op(log: OpLog) -> list[OpsInFlight]:
    """For an error of the card that came while nothing was queued, as it does with blocking launches."""
    if (row := last_raised(log)) is None:
        return []
    text = f"no logged op was queued when the error came from {log.op(row).phrase}"
    return [OpsInFlight(None, finished_before(log, row), text=text)]


def nothing_in_flight(log: OpLog) -> OpsInFlight:
    if log.lacks_marks:
        text = "every logged op had returned, but nothing shows how far the card had come"
    elif any(site.flags & OpFlag.COLLECTIVE for site in log.sites):
        # A collective runs on a stream or a thread of its own, and may outlast its call and its mark.
        text = "every logged op had returned"
    else:
        text = "every logged op had finished"
    return OpsInFlight(finished=finished_before(log, len(log)), text=text)
