"""Records which child processes died of a signal, and keeps their fatal stacks.

The recorder's half is in recorder/evidence/deaths.py.
"""

import faulthandler
import os
import stat
import sys

from .files import APPEND, append

FOLDER = os.environ["TRIAGE_STACKS"]

to_exit_code = getattr(os, "waitstatus_to_exitcode", None)


def install() -> None:
    if to_exit_code:
        os.waitstatus_to_exitcode = waitstatus_to_exitcode
    os.register_at_fork(after_in_child=after_fork)
    keep_fatal_stack()


def waitstatus_to_exitcode(status: int) -> int:
    """subprocess, multiprocessing and asyncio call this once a child has been waited for."""
    if os.WIFSIGNALED(status):
        try:
            variables = sys._getframe(1).f_locals
            pid = variables.get("pid") or getattr(variables.get("self"), "pid", 0)
            record("died", pid, os.WTERMSIG(status))
        except Exception:
            pass
    return to_exit_code(status)  # type: ignore[misc,no-any-return]


def after_fork() -> None:
    """A DataLoader worker replaces faulthandler's handlers with its own, which print no stack."""
    module = sys.modules.get("torch.utils.data._utils.signal_handling")
    set_handlers = getattr(module, "_set_worker_signal_handlers", None)
    if set_handlers is None or set_handlers.__module__ == __name__:
        return

    def set_handlers_first() -> None:
        was_enabled = faulthandler.disable()  # type: ignore[func-returns-value]
        set_handlers()
        record("loader", os.getpid(), 0)
        if was_enabled:
            faulthandler.enable(2)
            keep_fatal_stack()

    vars(module)["_set_worker_signal_handlers"] = set_handlers_first


def keep_fatal_stack() -> None:
    """A trial's stderr is a pipe. If this one is not, a fatal stack would never reach the session."""
    if faulthandler.is_enabled() and not stat.S_ISFIFO(os.fstat(2).st_mode):
        faulthandler.enable(os.open(os.path.join(FOLDER, "fatal"), APPEND, 0o600))


def record(kind: str, pid: object, number: int) -> None:
    try:
        append(os.path.join(FOLDER, "deaths"), f"{kind} {pid} {number}\n".encode())
    except OSError:
        return
