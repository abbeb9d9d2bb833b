"""What lies below a hang's Python line: the user's own C, and the card."""

import re

from triage.analysis.stacks.waits import wait_of
from triage.model.evidence import Evidence, Kernel
from triage.model.stacks import Stack
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line

_NATIVE_WAIT = re.compile(
    r"\bcu(?:da)?(?:(?:Stream|Ctx|Device|Event)Synchronize|Memcpy)|tt_metal::.*(?:Finish|Synchronize|finish)"
)
_DEVICE_LIBRARY = re.compile(r"\btorch[./]cuda\b|\bttnn\b")
_MOST_NAMED = 3


def native_lines(stack: Stack) -> str | None:
    """The innermost line of the user's own C or C++ in each thread, but for the one that is the place."""
    frames = (thread.own_native_frame for thread in stack.threads)
    others = [frame for frame in frames if frame and frame.as_frame() != stack.place]
    lines = dict.fromkeys(f"{each.location} in {one_line(each.function or '?', 80)}" for each in others)
    return f"in native code at {listed(lines, _MOST_NAMED)}" if lines else None


def kernel_text(kernel: Kernel) -> str:
    where = f" at {kernel.location}" if kernel.location else ""
    facts = [
        f"{key} {one_line(kernel.details[key], 80)}"
        for key in ("lagging chips", "previous op", "cores")
        if key in kernel.details
    ]
    return f"`{one_line(kernel.name, 120)}`{where}" + (f" ({'; '.join(facts)})" if facts else "")


def kernels_text(evidence: Evidence | None) -> str | None:
    texts = list(dict.fromkeys(map(kernel_text, evidence.kernels if evidence else ())))
    if not texts:
        return None
    more = f" and {plural(len(texts) - 1, 'more kernel')}" if len(texts) > 1 else ""
    return f"the card was running {texts[0]}{more}"


def device_wait_text(evidence: Evidence) -> str | None:
    """For a first stack that only waits for the card, while nothing says what that is running."""
    if evidence.kernels or not evidence.stacks or not _waits_for_device(evidence.stacks[0], evidence):
        return None
    return "this line may only be waiting for work that was sent to the device earlier"


def _waits_for_device(stack: Stack, evidence: Evidence) -> bool:
    if not stack.threads:
        return False
    thread, wait = stack.threads[0], wait_of(stack)
    if any(_NATIVE_WAIT.search(frame.function or "") for frame in thread.native_frames):
        return True
    if wait is None or wait.kind != "device":
        return False
    # `.item()` and `.cpu()` are as common on the CPU.
    line = thread.own_frame.source if thread.own_frame else None
    texts = [line or "", *(frame.file for frame in thread.frames if not frame.own)]
    has_it_open = any(state.uses_device for state in evidence.processes if state.pid == stack.pid)
    return has_it_open or any(map(_DEVICE_LIBRARY.search, texts))
