"""Whether a trial's ops show that it is getting on, although it prints nothing."""

import math
from collections.abc import Collection, Sequence

from triage.ops.log.model import OpFlag, OpLog, OpState

RECENT_OPS = 64
# A loop that only looks at a flag calls a handful of ops, on a handful of numbers.
_MOST_POLLING_SITES, _MOST_POLLED_ELEMENTS = 8, 64


def is_getting_on(logs: Sequence[OpLog], moving: Collection[str], ranks_behind: Collection[str] = ()) -> bool:
    """`logs` are those of living processes, and `moving` names those that have finished an op lately."""
    logs = [log for log in logs if len(log) and not log.stopped]
    if any(log.name not in moving and _is_stuck_by_itself(log) for log in logs):
        return False
    behind = [log for log in logs if log.rank in ranks_behind]
    return any(log.name in moving and not is_polling(log) for log in behind or logs)


def is_polling(log: OpLog) -> bool:
    first = max(len(log) - RECENT_OPS, 0)
    # A loop that sleeps may have come round only a few times since the real work.
    looks = [row for row in range(first, len(log)) if log.flags[row] & OpFlag.HOST_READ]
    first = looks[-3] if len(looks) >= 3 else len(log)
    kinds = {kind for each in (log.inputs, log.outputs) for kind in each.type[each.start[first] :].tolist()}
    return 0 < len(set(log.site[first:].tolist())) <= _MOST_POLLING_SITES and all(
        math.prod(log.types[kind].shape or ()) <= _MOST_POLLED_ELEMENTS for kind in kinds
    )


def _is_stuck_by_itself(log: OpLog) -> bool:
    """After a collective, it may be waiting for a rank that is at work."""
    has_op_in_flight = (~log.finished & (log.state != OpState.CAPTURED)).any()
    return bool(has_op_in_flight and not (log.flags[-RECENT_OPS:] & OpFlag.COLLECTIVE).any())
