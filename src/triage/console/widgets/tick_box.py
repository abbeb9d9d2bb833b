"""A setting that is on or off, told by a sign rather than a colour."""

from __future__ import annotations

from textual.binding import Binding
from textual.message import Message

from triage.console.styled_text import Page, Span
from triage.console.widgets.pane import Drawing, Pane


class TickBox(Pane):
    BINDINGS = [Binding("space,enter", "flip")]  # noqa: RUF012

    class Flipped(Message):
        pass

    def __init__(self, label: str, on: bool, key: str) -> None:
        super().__init__(framed=False)
        self.can_focus = True
        self.label, self.on, self.key = label, on, key

    def drawing(self) -> Drawing:
        text = f"[{'x' if self.on else ' '}] {self.label}"
        return lambda _width, _height: Page([[Span(text, "chip" if self.has_focus else "", "flip")]])

    def action_flip(self) -> None:
        self.on = not self.on
        self.redraw()
        self.post_message(self.Flipped())

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.redraw()
