"""Panes that draw a session."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from textual.message import Message

from triage.console.styled_text import Page
from triage.console.view_state import ViewState
from triage.console.views.overview import trials
from triage.console.widgets.pane import Drawing, Pane


class SessionPane(Pane):
    state: ViewState | None = None

    def set_state(self, state: ViewState) -> None:
        self.state = state
        self.redraw()


class ViewPane(SessionPane):
    """It has no state but its scrolling."""

    def __init__(self, view: Callable[[ViewState, int, int], Page], id: str, **options: Any) -> None:
        super().__init__(id=id, **options)
        self._view = view

    def drawing(self) -> Drawing | None:
        return partial(self._view, self.state) if self.state else None


class TrialList(SessionPane):
    @dataclass
    class Stepped(Message):
        trials: int

    def __init__(self) -> None:
        super().__init__(id="trials", classes="joins-above", about=trials.ABOUT)
        self._first = 0

    def drawing(self) -> Drawing | None:
        state = self.state
        if state is None:
            return None
        every, height = state.session.trials, self.inner.height
        row = len(every) - 1 - every.index(state.trial) if state.trial else 0
        self._first = max(min(max(self._first, row - height + 1), row, len(every) - height), 0)
        return partial(trials.trials, state, self._first)

    def action_move(self, lines: int) -> None:
        self.post_message(self.Stepped(-lines))

    def wheel(self, direction: int) -> None:
        self.action_move(direction)
