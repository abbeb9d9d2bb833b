"""Ends a tree of processes in bounded time, as gently as they allow."""

import contextlib
import signal
from collections.abc import Callable

import psutil

from triage.model.plan import Plan
from triage.recorder.process.tree import has_signal, is_living
from triage.recorder.process.wrappers import is_wrapper, to_interrupt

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

    def interrupt(self, child: int, seconds: float, give_up: Callable[[], bool]) -> bool:
        """Send the script one SIGINT, since a second would cut a `finally` short. Say whether it has left."""
        members = to_interrupt(self._tree(), child)

        def has_left() -> bool:
            return not any(process in members or process.pid == child for process in self._tree())

        self._interrupt(members, lambda: give_up() or has_left(), seconds)
        return has_left()

    def interrupt_the_rest(self, seconds: float) -> None:
        self._interrupt(self._tree(), lambda: not self._tree(), seconds)

    def _interrupt(self, processes: list[psutil.Process], until: Callable[[], bool], seconds: float) -> None:
        """One that ignores SIGINT, as a shell's `&` makes it, gets SIGTERM.

        That waits until the others have left: a pool's workers ignore it so that their parent can end them.
        """
        # Before the signal, at which a script may start to ignore a second one.
        ignoring = [process for process in processes if _ignores_sigint(process.pid)]
        heeding = [process for process in set(processes) - set(ignoring) if not is_wrapper(process.pid)]
        self._send(processes, signal.SIGINT)

        def is_over() -> bool:
            if ignoring and not any(map(is_living, heeding)):
                self._send(list(filter(is_living, ignoring)), signal.SIGTERM)
                ignoring.clear()
            return until()

        self._wait(is_over, seconds)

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


def _ignores_sigint(pid: int) -> bool:
    """A wrapper that has only `trap '' INT` means to clean up. After `&`, SIGQUIT is ignored too."""
    is_meant = is_wrapper(pid) and not has_signal(pid, "SigIgn", signal.SIGQUIT)
    return has_signal(pid, "SigIgn", signal.SIGINT) and not is_meant
