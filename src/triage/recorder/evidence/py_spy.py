"""The fallback for a process that has no agent, or cannot run it."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from triage.devices.probe import ProbeError, run_probe
from triage.model.stacks import Frame, Stack, ThreadStack

_SECONDS = 5.0


def find_py_spy() -> str | None:
    return shutil.which(
        "py-spy", path=os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    )


def dump_through_py_spy(pid: int) -> Stack:
    tool = find_py_spy()
    if tool is None:
        raise ProbeError("py-spy is not on PATH (pip install py-spy)")
    # Without --nonblocking it pauses the process, which cuts some waits short.
    raw = run_probe([tool, "dump", "--nonblocking", "--json", "--pid", str(pid)], _SECONDS)
    try:
        threads = [_thread(each, pid) for each in reversed(json.loads(raw))]
    except (ValueError, KeyError, TypeError):
        raise ProbeError("py-spy printed no dump that could be read") from None
    shown = [thread for thread in threads if thread.frames and not thread.is_agent]
    if not shown:
        raise ProbeError("py-spy found no Python frame, as when the interpreter has already shut down")
    return Stack(tuple(sorted(shown, key=lambda thread: not thread.main)), pid, "py-spy", raw=raw)


def _thread(data: dict[str, Any], pid: int) -> ThreadStack:
    frames = tuple(Frame(frame["filename"], frame["line"], frame["name"]) for frame in data["frames"])
    name = data.get("thread_name")
    is_main = name == "MainThread" or data.get("os_thread_id") == pid
    return ThreadStack(frames, hex(data["thread_id"]), name, main=is_main)
