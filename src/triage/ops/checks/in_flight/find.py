"""From a trial's logs to where the ops of each of its processes stood."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from triage.model.evidence import StopCause
from triage.model.finding import Finding
from triage.model.op_findings import in_flight_finding
from triage.model.ops import OpsInFlight
from triage.ops.checks.in_flight.cuda import unfinished_ops
from triage.ops.checks.in_flight.host import entered_ops, nothing_in_flight, raised_op
from triage.ops.checks.in_flight.rows import finished_before
from triage.ops.checks.in_flight.tenstorrent import unsynchronized_ops
from triage.ops.log.model import OpLog

_MOST_ENTRIES = 8


def check(
    logs: Iterable[OpLog], cause: StopCause, suspects: Sequence[int], busy: Collection[str]
) -> list[Finding]:
    return [*map(in_flight_finding, ops_in_flight(logs, cause, suspects, busy))]


def ops_in_flight(
    logs: Iterable[OpLog], cause: StopCause, suspects: Sequence[int] = (), busy: Collection[str] = ()
) -> tuple[OpsInFlight, ...]:
    """`suspects` are pids, the likeliest first. `busy` names the logs whose ops were still finishing."""
    found = [
        _labelled(process, log)
        for log in logs
        if len(log) and not log.stopped
        for process in ([_still_busy(log)] if log.name in busy else _of_process(log, cause))
    ]

    def order(process: OpsInFlight) -> tuple[bool, int]:
        position = suspects.index(process.pid) if process.pid in suspects else len(suspects)
        return not (process.op or process.unsynchronized), position

    return tuple(sorted(found, key=order)[:_MOST_ENTRIES])


def _of_process(log: OpLog, cause: StopCause) -> list[OpsInFlight]:
    if cause == "crash":
        # A process that dies leaves its queues unfinished, whatever killed it.
        return entered_ops(log)
    # While a card has work, an op that has not returned is only waiting for that.
    found = [*unfinished_ops(log), *unsynchronized_ops(log, has_failed=cause == "device-error")]
    if cause == "device-error":
        return found or raised_op(log) or entered_ops(log)
    if not found:
        return entered_ops(log) or [nothing_in_flight(log)]
    # ttnn's ops may all have finished unseen, and then the script is stuck in one of torch's.
    return found if found[0].op else [*entered_ops(log, "torch"), *found]


def _still_busy(log: OpLog) -> OpsInFlight:
    """Whichever op was under way at this moment is not stuck."""
    finished = finished_before(log, len(log))
    latest = f", the latest being {finished[-1].phrase}" if finished else ""
    return OpsInFlight(finished=finished, text=f"its ops were still finishing{latest}")


def _labelled(found: OpsInFlight, log: OpLog) -> OpsInFlight:
    op = found.op and replace(found.op, text=found.text)
    return replace(found, op=op, pid=log.pid, rank=log.rank)
