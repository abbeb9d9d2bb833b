"""Workers on this machine. Each is a fork of the recorder, so it starts at once and dies with it."""

import contextlib
import gc
import os
import signal
from collections.abc import Mapping

from triage.devices.allotment import Allotment, allot
from triage.devices.resets import wrong_resets
from triage.recorder.channel import Channel, Wakeup
from triage.recorder.context import Halt, RecorderContext, WorkerContext
from triage.recorder.process.tree import run_in_fork, signal_name
from triage.recorder.worker import run_worker


class LocalLauncher:
    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self._unused = allot(context.plan)
        self.size = len(self._unused)
        if self.size > 1:
            self._refuse_wrong_reset()
        self._allotments: dict[int, Allotment] = {}
        self._running: dict[int, tuple[int, Channel]] = {}

    def launch(self, channels: Mapping[int, Channel], replacing: int | None = None) -> None:
        """Starts a worker for each channel, by its number. Raises Halt if it cannot."""
        # A collection in a fork would else copy every page that the two share.
        gc.freeze()
        for worker, channel in channels.items():
            self._allotments[worker] = self._allotments.pop(replacing) if replacing else self._unused.pop(0)
            channel.peer = Wakeup()
            try:
                self._running[self._start(worker, channel.peer)] = (worker, channel)
            except OSError as error:
                raise Halt(f"Cannot start a worker: {error.strerror}. Run fewer at once.") from None

    def gone(self) -> dict[int, str]:
        """Returns how each worker went since the last call, and reaps what it has left to the recorder."""
        found = {}
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] in self._running:
                    code = os.waitstatus_to_exitcode(reaped[1])
                    how = f"it died of {signal_name(-code)}" if code < 0 else f"it exited {code}"
                    found[self._forget(reaped[0])] = how
        return found

    def close(self) -> None:
        for pid in list(self._running):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            self._forget(pid)

    def _forget(self, pid: int) -> int:
        worker, channel = self._running.pop(pid)
        if channel.peer:
            channel.peer.close()
            channel.peer = None
        return worker

    def _refuse_wrong_reset(self) -> None:
        """Refuse a reset in a hook that runs beside other trials. Only the reset hook waits for them."""
        for allotment in self._unused:
            for hook, wrong in wrong_resets(self._context.plan, allotment):
                if hook != "reset":
                    raise Halt(f"No trial was started, since a reset would hit a card in use. {wrong}")

    def _start(self, worker: int, own: Wakeup) -> int:
        folder, recorder = self._context.folder, self._context.requests.wakeup
        return run_in_fork(
            lambda: run_worker(WorkerContext(folder, worker, own, recorder), self._allotments[worker]),
            {*own.descriptors, *recorder.descriptors},
        )
