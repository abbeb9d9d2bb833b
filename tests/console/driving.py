"""Runs the console under Pilot, and reads its screen as a user does."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from textual import events
from textual.keys import _character_to_key
from textual.pilot import Pilot
from textual.screen import Screen

from triage.console.app import Console
from triage.console.screens.session import SessionScreen
from triage.console.widgets.pane import Pane
from triage.logs.open_any import open_reader

SMALL, LARGE = (80, 24), (160, 48)
PATIENCE = 60


class User:
    def __init__(self, app: Console, pilot: Pilot[None]) -> None:
        self.app, self.pilot = app, pilot

    @property
    def text(self) -> str:
        strips = self.app.screen._compositor.render_strips()
        return "".join(f"{strip.text.rstrip()}\n" for strip in strips)

    def pane(self, name: str) -> str:
        region = self.app.screen.query_one(f"#{name}").region
        rows = self.text.splitlines()[region.y : region.bottom]
        return "\n".join(row[region.x : region.right] for row in rows)

    async def press(self, *keys: str) -> None:
        """Pilot's own `press` waits for the whole process to go idle, which a live session never does."""
        for key in keys:
            name = key if len(key) > 1 else _character_to_key(key)
            self.app.post_message(events.Key(name, key if len(key) == 1 else None))
            await self.drained()

    async def type(self, text: str) -> None:
        """Replaces what the field holds."""
        self.app.post_message(events.Key("end", None))
        await self.press("ctrl+u")
        self.app.post_message(events.Paste(text))
        await self.drained()

    async def click(self, words: str, times: int = 1) -> None:
        await self.sees(words)
        y, row = next((y, row) for y, row in enumerate(self.text.splitlines()) if words in row)
        await self.pilot.click(offset=(row.index(words), y), times=times)

    async def drained(self) -> None:
        """Pilot would send a message to every widget. A key only passes through these."""
        for _ in range(2):
            await asyncio.sleep(0)
            for node in filter(None, (self.app, self.app.focused, self.app.screen)):
                reached = asyncio.Event()
                if node.call_later(reached.set):
                    ended = asyncio.ensure_future(reached.wait())
                    await asyncio.wait([ended, node.task], timeout=PATIENCE, return_when="FIRST_COMPLETED")
                    ended.cancel()

    async def settled(self) -> None:
        panes = self.app.screen.query(Pane)
        await self.until(lambda: all(pane.worker.is_finished for pane in panes if pane.worker))
        await self.pilot.pause()

    async def until(self, condition: Callable[[], object]) -> None:
        deadline, pause = time.monotonic() + PATIENCE, 0.01
        while not condition():
            assert self.app._exception is None, self.app._exception
            assert time.monotonic() < deadline, f"It never came to pass. The screen:\n{self.text}"
            await asyncio.sleep(pause := min(1.5 * pause, 0.1))

    async def sees(self, *phrases: str) -> None:
        """A phrase may be wrapped over lines."""

        def are_shown() -> bool:
            text = _flat(self.text)
            return all(_flat(phrase) in text for phrase in phrases)

        await self.until(are_shown)


@asynccontextmanager
async def console(
    first: Callable[[], Screen[None]], size: tuple[int, int] = LARGE, clock: Callable[[], float] = time.time
) -> AsyncIterator[User]:
    app = Console(first, clock)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield User(app, pilot)


@asynccontextmanager
async def watching(
    path: Path, size: tuple[int, int] = LARGE, now: float | None = None
) -> AsyncIterator[User]:
    clock = time.time if now is None else lambda: now
    async with console(
        lambda: SessionScreen(open_reader(path), path.parent, closes_reader=True), size, clock
    ) as user:
        await user.until(
            lambda: user.app.screen.has_state and user.app.screen.state.session.fraction_read == 1
        )
        await user.settled()
        yield user


def _flat(text: str) -> str:
    return " ".join(text.replace("│", " ").replace("┃", " ").split())
