"""The fallback for a process that has no agent, or cannot run it."""

import contextlib
import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from triage.devices.probe import ProbeError, ProbeTimeout, run_probe
from triage.devices.system import read_value, system_path
from triage.model.stacks import Frame, Stack, ThreadStack

_SECONDS, _TRIES = 5.0, 3


def find_py_spy() -> str | None:
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    return shutil.which("py-spy", path=os.pathsep.join(folders))


def dump_through_py_spy(pid: int) -> Stack:
    tool = find_py_spy()
    if tool is None:
        raise ProbeError("py-spy is not on PATH (pip install py-spy)")
    # Without --nonblocking it pauses the process, which cuts some waits short.
    words = [tool, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    for tries_left in reversed(range(_TRIES)):
        try:
            raw = run_probe(words, _SECONDS, error_lines=3)
            break
        except ProbeError as error:
            if "ermission" in str(error):
                raise ProbeError(_why_denied(pid)) from None
            # The frames of a running process can change under its read.
            if not tries_left or isinstance(error, ProbeTimeout):
                raise
    try:
        threads = [_thread(each, pid) for each in reversed(json.loads(raw))]
    except (ValueError, KeyError, TypeError):
        raise ProbeError("py-spy printed no dump that could be read") from None
    shown = [thread for thread in threads if thread.frames and not thread.is_agent]
    if not shown:
        raise ProbeError("py-spy found no Python frame, as when the interpreter has already shut down")
    if not any(thread.main for thread in shown) and len(threads) == 1:
        shown = [replace(shown[0], main=True)]
    return Stack(tuple(sorted(shown, key=lambda thread: not thread.main)), pid, "py-spy", raw=raw)


def _why_denied(pid: int) -> str:
    with contextlib.suppress(psutil.Error):
        if os.getuid() not in (0, (process := psutil.Process(pid)).uids().real):
            return (
                f"py-spy may not read a process of user {process.username()}. Run triage as that "
                "user, or with sudo"
            )
    scope = read_value(system_path("/proc/sys/kernel/yama/ptrace_scope"))
    if scope not in (None, "0") and os.getuid():
        return (
            f"py-spy may not read it, since Yama's ptrace_scope is {scope}. Run triage with sudo, or "
            "set that to 0"
        )
    return "py-spy may not read it. In a container, add the capability SYS_PTRACE, or run triage on the host"


def _thread(data: dict[str, Any], pid: int) -> ThreadStack:
    # It gives `Thread.join` where faulthandler gives `join`, by which waits are recognised.
    frames = tuple(
        Frame(frame["filename"], frame["line"], frame["name"].rpartition(".")[2]) for frame in data["frames"]
    )
    name = data.get("thread_name")
    is_main = name == "MainThread" or data.get("os_thread_id") == pid
    return ThreadStack(frames, hex(data["thread_id"]), name, main=is_main)
