"""Pauses a thread, a process or a rank before lines of the user's own code, from a trace function."""

from __future__ import annotations

import atexit
import linecache
import os
import re
import sys
import threading
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any

from ..oplog.imports import untrace_imports
from ..oplog.places import OWN, file_kinds
from ..rank import find_rank
from . import sites
from .sites import IS_CONTROL, SPEC

# Generated code, and a framework that is run from its checkout.
NOT_OWN = re.compile(r"^<|/torchinductor_|/\.triton/|/ttnn/ttnn/|/pytorch/torch/")
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
TIMEOUTS = re.compile(r"Empty|Full|.*[Tt]imeout.*|BrokenBarrierError")
DOES_NOT_WAIT = re.compile(r"nowait|False")
IS_FUNCTION = 1
CHOSEN = SPEC.who.replace("rank0", "main")

_first_pid, _has_company = os.getpid(), False
_own_files: dict[str, bool] = {}
_last_run: dict[object, float] = {}


def install() -> None:
    sys.settrace(_on_call)
    threading.settrace(_on_call)
    untrace_imports(_on_call)
    atexit.register(sys.settrace, None)


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    code = frame.f_code
    is_own = _own_files.get(code.co_filename)
    if is_own is None:
        path = code.co_filename
        is_own = _own_files[path] = file_kinds[path] == OWN and not NOT_OWN.search(path)
    if not is_own or code.co_name in COMPREHENSIONS:
        return None
    # The body of a class or of an imported module only defines things.
    if not (code.co_flags & IS_FUNCTION or frame.f_globals.get("__name__") == "__main__"):
        return None
    who = _who()
    is_chosen = SPEC.way == "pause" and CHOSEN in ("", who.replace("rank0", "main"))
    lines = sites.chosen_lines(code, code.co_filename) if is_chosen else ()
    frame.f_trace_lines = IS_CONTROL or bool(lines)

    def on_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            _note_timeout(frame, argument[0])
        elif event == "line" and IS_CONTROL:
            _survey(frame, who)
        elif event == "line" and frame.f_lineno in lines and sites.is_due(frame):
            sites.pause()
        return on_event

    return on_event


def _who() -> str:
    if threading.get_ident() != threading.main_thread().ident:
        return "thread"
    if getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None):
        return "child"
    if (rank := find_rank()) is not None:
        return f"rank{rank}"
    processes = sys.modules.get("multiprocessing.process")
    return "child" if os.getpid() != _first_pid or (processes and processes.parent_process()) else "main"


def _survey(frame: FrameType, who: str) -> None:
    """Note a line, whether anything else runs beside it, and how long its loop takes once that is warm."""
    key = (who, frame.f_code.co_filename, frame.f_lineno)
    hits = sites.count(key)
    if hits in (2, 3):
        now = monotonic()
        if hits == 3 and key in _last_run:
            sites.record("period", now - _last_run[key])
        _last_run[key] = now
    if hits & (hits - 1) or not frame.f_lineno:
        return
    is_alone = who == "main" and not _finds_company()
    if sites.count((key, is_alone)) == 1:
        group = "alone" if is_alone else _entry_function(frame) if who in ("thread", "child") else ""
        sites.record_site("pause", frame, who, group)


def _finds_company() -> bool:
    """Tell whether this process has had another thread, a child or an event loop."""
    global _has_company
    if not _has_company:
        loop = getattr(sys.modules.get("asyncio.events"), "_get_running_loop", lambda: None)()
        _has_company = threading.active_count() > 1 or loop is not None
        with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb", 0) as file:
            _has_company = _has_company or bool(file.read())
    return _has_company


def _entry_function(innermost: FrameType) -> str:
    """Return the outermost of the user's functions in this thread or child, which says what it is for."""
    frame: FrameType | None = innermost
    name = ""
    while frame is not None and frame.f_code.co_name != "_bootstrap":
        name = frame.f_code.co_name if _own_files.get(frame.f_code.co_filename) else name
        frame = frame.f_back
    return name


def _note_timeout(frame: FrameType, kind: type) -> None:
    """Note it also if the script catches it, and fails only later for lack of what it waited for."""
    path, line = frame.f_code.co_filename, frame.f_lineno or 0
    is_new = TIMEOUTS.fullmatch(kind.__name__) and sites.count(("timeout", path, line)) == 1
    if is_new and not DOES_NOT_WAIT.search(linecache.getline(path, line)):
        sites.record("timeout", f"{os.path.basename(path)}:{line}")
