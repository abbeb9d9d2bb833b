"""Work that must not hold up a key: it runs on a thread, and only the latest wish is kept."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from textual.widget import Widget

T = TypeVar("T")


class Errand(Generic[T]):
    def __init__(self, owner: Widget, deliver: Callable[[T], None]) -> None:
        self._idle = asyncio.Event()
        self._idle.set()
        self._owner = owner
        self._deliver = deliver
        self._waiting: Callable[[], T] | None = None

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def ask(self, job: Callable[[], T]) -> None:
        """Replaces a job that has not started."""
        self._waiting = job
        if not self.busy:
            self._idle.clear()
            self._owner.run_worker(self._run(), description="errand")

    async def finished(self) -> None:
        await self._idle.wait()

    async def _run(self) -> None:
        try:
            while job := self._waiting:
                self._waiting = None
                self._deliver(await asyncio.to_thread(job))
        finally:
            self._idle.set()
