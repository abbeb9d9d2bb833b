"""Small windows over a screen: something to read, to pick from, or to type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from triage.console.styled_text import Line, Page, Span, inked, paragraph, row, stacked
from triage.console.views.bars import title
from triage.console.widgets.pane import Pane
from triage.text.errors import UserError
from triage.text.sanitize import one_line

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Escape, or a click outside it, gives None."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 55%; }
    Dialog > * { width: 72; max-width: 100%; height: auto; max-height: 100%; }
    Dialog > .wide { width: 140; }
    Dialog Pane { height: auto; }
    """

    def close(self, answer: T | None = None) -> None:
        # Keys that were typed ahead can still arrive once it has closed.
        if self.is_active:
            self.dismiss(answer)

    def on_key(self, event: events.Key) -> None:
        if event.key in ("escape", "ctrl+c"):
            event.stop()
            self.close()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.close()


class Notice(Dialog[None]):
    def __init__(self, heading: str, lines: Callable[[int], Sequence[Line]], wide: bool = False) -> None:
        super().__init__()
        self._heading, self._lines, self._wide = heading, lines, wide

    def compose(self) -> ComposeResult:
        yield Pane(self._draw, classes="wide" * self._wide)

    def on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "q", "question_mark", "f1"):
            event.stop()
            self.close()

    def _draw(self, width: int, _height: int) -> Page:
        return Page(self._lines(width), title(self._heading), _hint("esc", "closes"))


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    text: str
    key: str = ""


class Question(Dialog[T]):
    def __init__(self, heading: str, text: str, answers: Sequence[Answer[T]]) -> None:
        super().__init__()
        self._heading, self._text, self._answers = heading, text, answers
        self._cursor = 0

    def compose(self) -> ComposeResult:
        pane = Pane(self._draw)
        pane.can_focus = False
        yield pane

    def on_key(self, event: events.Key) -> None:
        keyed = {answer.key: at for at, answer in enumerate(self._answers)} | {"enter": self._cursor}
        if event.key in keyed:
            event.stop()
            self.action_answer(keyed[event.key])
        elif step := {"up": -1, "k": -1, "down": 1, "j": 1, "tab": 1}.get(event.key):
            self._cursor = (self._cursor + step) % len(self._answers)
            self.query_one(Pane).redraw()

    def action_answer(self, position: int) -> None:
        self.close(self._answers[position].value)

    def _draw(self, width: int, _height: int) -> Page:
        rows = [
            row(
                [Span(f"{each.key:3}", "key"), Span(each.text)],
                width,
                at == self._cursor,
                f"screen.answer({at})",
            )
            for at, each in enumerate(self._answers)
        ]
        lines = stacked(paragraph(self._text, width), rows)
        cursor = len(lines) - len(rows) + self._cursor
        return Page(lines, title(self._heading), _hint("esc", "cancels"), cursor=cursor)


class Prompt(Dialog[T]):
    """`parse` turns the text into the answer, or raises UserError, which keeps the dialog open."""

    DEFAULT_CSS = """
    Prompt Input { position: absolute; offset: 4 1; width: 66; max-width: 90%; }
    """

    def __init__(self, heading: str, text: str, parse: Callable[[str], T], value: str = "") -> None:
        super().__init__()
        self._heading, self._text, self._parse, self._value = heading, text, parse, value
        self._problem = ""

    def compose(self) -> ComposeResult:
        pane = Pane(self._draw)
        pane.can_focus = False
        with Vertical():
            yield pane
            yield Field(self._value)

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Field))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self.close(self._parse(event.value))
        except UserError as error:
            self._problem = str(error)
            self.query_one(Pane).redraw()

    def _draw(self, width: int, _height: int) -> Page:
        problem = [inked(line, "bad") for line in paragraph(f"✗ {self._problem}", width)] * bool(
            self._problem
        )
        lines = [[Span("›", "key")], *paragraph(self._text, width, "dim"), *problem]
        return Page(lines, title(self._heading), _hint("esc", "cancels"))


class Field(Input):
    """One line of input. Pasted text can hold escapes too."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(_typed(value), one_line(placeholder, 300), id=id, compact=True)
        # A blink is a repaint, twice a second, for as long as the field is open.
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        return _typed(value)


def _typed(text: str) -> str:
    return Span(text).text


def _hint(key: str, text: str) -> Line:
    return [Span(key, "key"), Span(f" {text}", "dim")]
