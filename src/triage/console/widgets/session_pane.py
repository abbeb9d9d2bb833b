"""Panes that draw a look at a session."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from textual.message import Message

from triage.console.styled_text import Page
from triage.console.view_state import Look
from triage.console.views import trials
from triage.console.widgets.pane import Drawing, Pane


class SessionPane(Pane):
    look: Look | None = None

    def see(self, look: Look) -> None:
        self.look = look
        self.redraw()


class ViewPane(SessionPane):
    """It has no state but its scrolling."""

    def __init__(
        self,
        view: Callable[[Look, int, int], Page],
        id: str,
        classes: str = "",
        framed: bool = True,
        about: str = "",
    ) -> None:
        super().__init__(id=id, classes=classes, framed=framed, about=about)
        self._view = view

    def drawing(self) -> Drawing | None:
        return partial(self._view, self.look) if self.look else None


class TrialList(SessionPane):
    class Stepped(Message):
        def __init__(self, trials: int) -> None:
            super().__init__()
            self.trials = trials

    def __init__(self) -> None:
        super().__init__(id="trials", classes="joins-above", about=trials.ABOUT)
        self._first = 0

    def drawing(self) -> Drawing | None:
        look = self.look
        if look is None:
            return None
        every, height = look.session.trials, self.inner.height
        row = len(every) - 1 - every.index(look.trial) if look.trial else 0
        self._first = max(min(max(self._first, row - height + 1), row, len(every) - height), 0)
        return partial(trials.trials, look, self._first)

    def action_move(self, lines: int) -> None:
        self.post_message(self.Stepped(-lines))

    def wheel(self, direction: int) -> None:
        self.action_move(direction)
