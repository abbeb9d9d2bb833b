"""What faulthandler's dump lacks: the collectives, asyncio's tasks, and the user's simple variables.

It runs in the parked thread, and calls no code of the script's.
"""

import gc
import os
import sys
from types import FrameType

from .collectives import collectives

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOT_OWN = (os.path.dirname(os.__file__) + "/", os.path.dirname(__file__), "<frozen")
SIMPLE = (int, float, bool, str, type(None))
MOST_LOCALS, MOST_TASKS, LONGEST_VALUE = 12, 200, 60
IS_FUNCTION = 1


def details_line() -> bytes:
    """Return a dict as a Python literal, since importing json now could block, or find the script's."""
    details: dict[str, object] = {}
    try:
        details["collectives"] = collectives()
    except Exception:
        details["collectives"] = None
    try:
        frames = sys._current_frames()
        places = dict(filter(None, map(locals_of, list(frames.values())[:MOST_TASKS])))
        tasks = [task_row(task, places) for task in tasks_of(list(frames.values()))[:MOST_TASKS]]
        details.update(locals=places, tasks=list(filter(None, tasks)))
    except Exception:
        pass
    return b"\ndetails " + ascii(details).encode()


def locals_of(frame: "FrameType | None") -> "tuple[str, dict[str, str]] | None":
    """Return the innermost own frame's place, and its variables that are numbers or short strings."""
    while frame and (
        frame.f_code.co_filename.startswith(NOT_OWN) or "-packages/" in frame.f_code.co_filename
    ):
        frame = frame.f_back
    if frame is None:
        return None
    simple = [
        (name, repr(value))
        for name, value in variables_of(frame).items()
        if type(value) in SIMPLE and not name.startswith("_") and sys.getsizeof(value) < 4 * LONGEST_VALUE
    ]
    place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return place, {name: text[:LONGEST_VALUE] for name, text in simple[-MOST_LOCALS:]}


def variables_of(frame: FrameType) -> "dict[str, object]":
    """Before 3.13, a look at `f_locals` fills the dict that `locals()` gave, and keeps the values alive."""
    if not frame.f_code.co_flags & IS_FUNCTION or sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    if {"locals", "vars", "exec"}.intersection(frame.f_code.co_names) or frame.f_trace:
        return {}
    snapshot = frame.f_locals
    variables = dict(snapshot)
    snapshot.clear()
    return variables


def tasks_of(innermost: "list[FrameType]") -> "list[object]":
    module = sys.modules.get("asyncio.tasks")
    if module is None:
        return []
    # This set has the finished tasks too, until 3.14.
    tasks = set(vars(module).get("_all_tasks") or vars(module).get("_scheduled_tasks") or ())
    if sys.version_info >= (3, 14):
        tasks.update(task for task in gc.get_referrers(module.Task) if type(task) is module.Task)
    for start in innermost:
        frame: FrameType | None = start
        while frame and not (frame.f_code.co_name == "run_forever" and "asyncio" in frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            tasks |= module.all_tasks(variables_of(frame)["self"])
    return list(tasks)


def task_row(task: "Any", places: "dict[str, dict[str, str]]") -> "dict[str, object] | None":
    """Describe a task that waits, or that died of an exception which nobody has looked at."""
    frames: list[tuple[FrameType, int]] = []
    error = task._exception if task.done() and task._log_traceback else None
    if task.done() and error is None:
        return None
    trace = error and error.__traceback__
    while trace:
        frames.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    awaited = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        places.update(filter(None, [locals_of(frame)]))
        awaited = awaited.cr_await
    words = [word for word in error.args[:1] if type(word) is str] if error else []
    return {
        "name": task.get_name(),
        "frames": [(each.f_code.co_filename, line, each.f_code.co_name) for each, line in reversed(frames)],
        "error": error and ": ".join([type(error).__name__, *words])[:300],
        "awaits_tasks": type(task._fut_waiter).__name__ in ("Task", "_GatheringFuture"),
    }
