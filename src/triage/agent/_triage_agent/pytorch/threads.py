"""Puts the mode on each thread, since torch keeps its modes for each thread apart."""

from __future__ import annotations

import atexit
import ctypes
import threading
from contextlib import suppress
from typing import Any

from .mode import LoggingMode, innermost_mode, pop, push
from .recorder import current

_own = threading.local()


class Membership:
    """It takes the mode off as its thread ends. torch would do so later, and abort if Python had exited."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        # torch 2.4 frees a mode while popping it, unless something else refers to it.
        self._mode = LoggingMode()
        push(self._mode)

    def __del__(self) -> None:
        with suppress(Exception):
            if threading.get_ident() == self._thread and innermost_mode():
                pop(None)


def install() -> None:
    set_native_id = vars(threading.Thread)["_set_native_id"]

    def join_at_start(thread: threading.Thread) -> None:
        """Each new thread calls this before its work, so no frame of ours stays on its stack."""
        set_native_id(thread)
        if not isinstance(thread, threading._DummyThread):
            _join()

    threading.Thread._set_native_id = join_at_start  # type: ignore[attr-defined]
    _join()
    atexit.register(lambda: vars(_own).clear())
    this, main = threading.current_thread(), threading.main_thread()
    if this is not main:
        ctypes.pythonapi.Py_AddPendingCall(_join_main_thread, None)
    if earlier := [thread.name for thread in threading.enumerate() if thread not in (this, main)]:
        names = ", ".join(sorted(earlier)[:3])
        current.notes.append(f"Threads that began before torch was imported are not logged ({names}).")


def _join(_: Any = None) -> int:
    try:
        if not hasattr(_own, "membership"):
            _own.membership = Membership()
    except Exception as error:
        current.fail(error)
    return 0


_join_main_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_join)
