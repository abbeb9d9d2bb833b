"""Work that must not hold up a key: it runs on a thread, and only the latest wish is kept."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from textual.widget import Widget

T = TypeVar("T")


class Errand(Generic[T]):
    def __init__(self, owner: Widget, deliver: Callable[[T], None]) -> None:
        self.busy = False
        self._owner = owner
        self._deliver = deliver
        self._waiting: Callable[[], T] | None = None

    def ask(self, job: Callable[[], T]) -> None:
        """Replaces a job that has not started."""
        self._waiting = job
        if not self.busy:
            self.busy = True
            self._owner.run_worker(self._run(), description="errand")

    async def _run(self) -> None:
        try:
            while job := self._waiting:
                self._waiting = None
                self._deliver(await asyncio.to_thread(job))
        finally:
            self.busy = False
