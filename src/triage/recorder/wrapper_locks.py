"""Holds the locks of a trial's wrapper during a reset, since a colleague's run may follow the trial's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from triage.recorder.context import NeedsReset, WorkerContext
from triage.recorder.device.locks import DeviceLocks
from triage.recorder.process.file_locks import outside_lock


class WrapperLocks:
    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        # Those that any of this worker's trials was seen to hold.
        self.paths: set[str] = set()
        self._locks: DeviceLocks | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        context, orders = self._context, self._context.requests
        # A hook's own `flock -n` would give up if we had the lock.
        is_needed = not context.plan.no_lock and "flock" not in (context.plan.reset or "")
        locks = DeviceLocks(Path(path) for path in self.paths if is_needed and os.path.exists(path))
        if busy := locks.take():
            with context.journal.waiting("device", f"The reset waits for {busy}, which another run holds."):
                while busy and not (context.session.schedule.stopped or orders.must_leave):
                    orders.sleep()
                    busy = locks.take()
        if busy:
            raise NeedsReset(f"A trial ended dirty, and no reset was run, since another run holds {busy}.")
        self._locks = locks if is_needed and self.paths else None
        try:
            yield
        finally:
            locks.release()
            self._locks = None

    def yield_to_the_hook(self) -> None:
        """Lets go if the hook waits for a lock, as it does if it goes through the same wrapper."""
        if self._locks and outside_lock(lambda: psutil.Process().children(recursive=True), may_poll=True):
            self._locks.release()
            self._locks = None
