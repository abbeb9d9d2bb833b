"""What the op logs add to the reason of a failure."""

import re

from triage.analysis.verdicts.crashes import death_of
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.hangs import reported_hang
from triage.model.evidence import StopCause

# A fault on the card is reported by whichever call comes next, and often by a library.
DEVICE_ERROR = re.compile(
    r"device-side assert|illegal (?:memory access|instruction)|misaligned address|unspecified launch failure"
    r"|(?:CUBLAS|CUDNN)_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR)|Assertion `.*` failed|uncorrectable ECC"
    r"|hardware stack error|invalid program counter|Watcher stopped the device"
)


def stop_cause(ending: Ending) -> StopCause | None:
    """None if no op can be to blame. An ordinary exception leaves ops queued that have done no wrong."""
    if ending.stall and not ending.stall.waiting:
        return "stall"
    if ending.signals_sent or (ending.exit_code == 0 and ending.failing_line is None):
        return None
    if (
        reported_hang(ending)
        or DEVICE_ERROR.search(ending.output)
        or (ending.evidence and ending.evidence.kernels)
    ):
        return "device-error"
    return "crash" if death_of(ending) or ending.fatal_stack else None


def ops_text(ending: Ending) -> str | None:
    """Of the process that comes first. Ranks that stand at the same op are told of together."""
    if not ending.ops:
        return None
    first = ending.ops[0]
    if len({finding.data.get("pid") for finding in ending.ops}) == 1:
        return first.text
    is_everywhere = all(finding.text == first.text for finding in ending.ops)
    who = f"pid {first.data.get('pid')}" if first.rank is None else f"rank {first.rank}"
    return first.text if is_everywhere else f"in {who}, {first.text}"
