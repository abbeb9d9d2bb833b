"""What a process is waiting for, as far as its Python frames show."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from triage.model.evidence import ProcessState
from triage.model.stacks import Frame, Stack, ThreadStack

# "device" may hide a collective, which a GPU runs after its call has returned.
WaitKind = Literal["collective", "device", "message", "lock", "loader", "children", "thread"]

_COLLECTIVES = (
    r"(?i:(?:monitored_)?barrier|all_?(?:reduce|gather|to_?all)\w*|reduce_scatter\w*|bcast|broadcast_object_list"
    r"|wait_for_everyone)"
)
_DEVICE_CALLS = r"item|cpu|tolist|numpy|synchronize\w*|event_synchronize|to_torch|from_device"
# For the library calls that the user's code is in: the first row that matches a `file:function` counts.
_LIBRARY_WAITS: tuple[tuple[WaitKind, str | None, str], ...] = (
    ("children", None, r"distributed/(?:elastic/agent/|launcher/)|multiprocessing/spawn\.py:join"),
    ("message", None, r"distributed_c10d\.py:i?(?:send|recv)"),
    ("collective", None, r"torch/distributed/(?:distributed_c10d|rendezvous|_functional_collectives)\.py:"),
    ("collective", None, rf":{_COLLECTIVES}$"),
    ("collective", "barrier", r"threading\.py:_wait$"),
    ("device", "DistributedDataParallel", r"torch/nn/parallel/distributed\.py:_(?:sync|pre_forward)"),
    ("loader", "DataLoader", r"utils/data/dataloader\.py:_try_get_data"),
    ("children", None, r"multiprocessing/process\.py:join|subprocess\.py:(?:wait|communicate)"),
    ("children", "exit", r"multiprocessing/util\.py:_exit_function"),
    ("message", "queue", r"multiprocessing/(?:queues\.py:(?:get|put|join)|connection\.py:|managers\.py:)"),
    ("lock", "lock", r"multiprocessing/synchronize\.py:|(?:^|/)filelock/|/file_baton\.py:wait"),
    ("device", "backward", r"torch/autograd/\w+\.py:(?:_engine_run_)?backward"),
    ("device", None, rf"torch/cuda/\w+\.py:synchronize|ttnn[\w/]*\.py:(?:{_DEVICE_CALLS})$"),
    ("message", "socket", r"(?:^|/)(?:socket\.py:readinto|ssl\.py:read)$|/httpcore/|/zmq/"),
    ("thread", None, r"(?:^|/)threading\.py:(?:wait|join|_shutdown)$"),
)
# For calls into C, which leave no frame: only the line shows them.
_LINE_WAITS: tuple[tuple[WaitKind, str], ...] = (
    ("collective", rf"\b({_COLLECTIVES})\("),
    ("collective", r"\b(?:comm|dist|hvd|COMM_WORLD)\.((?i:broadcast|gather|scatter|reduce))\("),
    ("collective", r"(?i)(?:work|handle|req(?:uest)?|fut(?:ure)?|async_op=True\))s?\.(wait)(?:all)?\("),
    ("message", r"\.((?i:recv|send))\w*\("),
    ("lock", r"\b(flock|lockf)\("),
    ("children", r"\bos\.(wait\w*)\("),
    ("device", rf"\.({_DEVICE_CALLS})\("),
)
# A server's or asyncio's loop that has nothing to do.
_SERVING = re.compile(
    r"selectors\.py:select (?:\S*socketserver\.py:serve_forever|\S*base_events\.py:_run_once)"
)
# The user's own function that only waits.
_OWN_WAIT = re.compile(r"_?a?wait_(?:for|until|on)_?(?!ever)\w*")
# The user's own function that takes a lock, and the lines of a loop that polls for one.
_OWN_LOCKING = re.compile(
    r"_?(?:(?:acquire|take|get|grab|obtain|wait_for)_\w*)?(?<![a-z])(?:file)?lock(?:file)?"
)
_POLLING = re.compile(r"\b(?:sleep|mkdir|makedirs)\(|O_EXCL")


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    # As the user knows it, such as `all_reduce`.
    call: str


def wait_of(stack: Stack, state: ProcessState | None = None) -> Wait | None:
    """That of the main thread, unless this only waits for another thread that is in a collective."""
    first = _thread_wait(stack.threads[0]) if stack.threads else None
    if first and first.kind == "thread":
        others = filter(None, map(_thread_wait, stack.threads[1:]))
        return next((wait for wait in others if wait.kind == "collective"), first)
    # The line of a lock between processes looks like that of a lock between threads.
    if first is None and state and state.in_shared_wait and stack.place:
        return Wait("lock", "lock") if ".acquire(" in (stack.place.source or "") else None
    return first


def _thread_wait(thread: ThreadStack) -> Wait | None:
    if _SERVING.search(" ".join(f"{frame.file}:{frame.function}" for frame in thread.frames[:2])):
        return Wait("message", "serving")
    outermost_first = list(takewhile(lambda frame: not frame.own, thread.live_frames))[::-1]
    for kind, call, pattern in _LIBRARY_WAITS:
        for frame in outermost_first:
            if re.search(pattern, f"{frame.file}:{frame.function}"):
                return Wait(kind, call or frame.function)
    return _line_wait(thread.own_frame) if thread.own_frame else None


def _line_wait(frame: Frame) -> Wait | None:
    code = (frame.source or "").partition("#")[0]
    for kind, pattern in _LINE_WAITS:
        if found := re.search(pattern, code):
            return Wait(kind, found[1])
    if _OWN_LOCKING.fullmatch(frame.function) and _POLLING.search(code):
        return Wait("lock", "lock")
    if re.fullmatch(_COLLECTIVES, frame.function):
        return Wait("collective", frame.function)
    return Wait("message", frame.function) if _OWN_WAIT.fullmatch(frame.function) else None
