"""A list with a cursor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from textual import events
from textual.message import Message

from triage.console.styled_text import Line, Page, row
from triage.console.widgets.pane import Pane


class Menu(Pane):
    class Moved(Message):
        pass

    class Chosen(Message):
        """A row was clicked twice."""

    @dataclass
    class Overrun(Message):
        """The cursor was moved past an end."""

        downward: bool

    def __init__(self, page: Callable[[int], Page], id: str, about: str) -> None:
        """`page` takes the width, and builds its lines with `rows`."""
        super().__init__(lambda width, _height: replace(page(width), cursor=self.cursor), id=id, about=about)
        self.cursor = 0

    def action_move(self, lines: int) -> None:
        before = self.cursor
        self.action_point(before + lines)
        if self.cursor == before and abs(lines) == 1:
            self.post_message(self.Overrun(lines > 0))

    def action_point(self, position: int) -> None:
        self.cursor = position
        self.redraw()
        self.post_message(self.Moved())

    def wheel(self, direction: int) -> None:
        self.action_point(self.cursor + direction)

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.action_point(self.cursor)

    def on_click(self, event: events.Click) -> None:  # type: ignore[override]
        if event.chain == 2 and self.top + event.y - 1 == self.cursor:
            self.post_message(self.Chosen())

    def rows(self, items: Sequence[Line], width: int) -> list[Line]:
        self.cursor = max(min(self.cursor, len(items) - 1), 0)
        return [
            row(item, width, at == self.cursor, f"point({at})", self.has_focus)
            for at, item in enumerate(items)
        ]
