"""Ends a tree of processes in bounded time, as gently as they allow."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable

import psutil

from triage.model.plan import Plan

# Waits until the condition holds or the seconds have passed, and says which.
Wait = Callable[[Callable[[], bool], float], bool]

_KILL_SECONDS = 10.0


def patience(plan: Plan) -> float:
    """How long a process that is stuck, or left over, gets to act on a signal."""
    return min(max(plan.grace_seconds, 0.5), 5.0)


class Stopper:
    def __init__(self, tree: Callable[[], list[psutil.Process]], wait: Wait) -> None:
        self._tree, self._wait = tree, wait
        self.sent: set[str] = set()

    def interrupt(self, group: int, seconds: float, give_up: Callable[[], bool]) -> None:
        """As Ctrl-C would: a launcher passes it on, and a second one would cut a `finally` short."""
        members = [process for process in self._tree() if _group_of(process) == group]
        self._send(members, signal.SIGINT)
        self._wait(lambda: give_up() or not set(members) & set(self._tree()), seconds)

    def interrupt_the_rest(self, seconds: float) -> None:
        self._send(self._tree(), signal.SIGINT)
        self._wait(lambda: not self._tree(), seconds)

    def kill(self, seconds: float) -> list[psutil.Process]:
        """Returns the survivors."""
        # A suspended process acts on SIGTERM only once it runs again.
        self._send(self._tree(), signal.SIGTERM, signal.SIGCONT)
        if self._wait(lambda: not self._tree(), seconds):
            return []
        # Again at every look, for what is forked in between. Freeing a device's memory can take a while.
        self._wait(lambda: not self._send(self._tree(), signal.SIGKILL), min(4 * seconds, _KILL_SECONDS))
        return self._tree()

    def _send(self, processes: list[psutil.Process], *signals: signal.Signals) -> bool:
        for process in processes:
            self.sent.add(signals[0].name)
            for each in signals:
                # psutil checks the start time, so a reused pid is never signalled.
                with contextlib.suppress(psutil.Error):
                    process.send_signal(each)
        return bool(processes)


def _group_of(process: psutil.Process) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpgid(process.pid)
    return None
