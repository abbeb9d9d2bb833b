"""Small windows over a screen: something to read, to pick from, or to type."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.command import CommandList, CommandPalette
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from triage.console.styled_text import Line, Page, Span
from triage.console.views.bars import title
from triage.console.widgets.pane import Pane
from triage.text.errors import UserError
from triage.text.sanitize import one_line

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Escape, or a click outside it, gives None."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 55%; }
    Dialog > Pane { width: 140; max-width: 100%; height: auto; max-height: 100%; }
    Dialog > .box { width: 72; max-width: 100%; height: auto; padding: 0 1; border: round $accent; }
    Dialog > .box, Dialog OptionList { background: $background; }
    Dialog OptionList { margin-top: 1; max-height: 60vh; }
    Dialog .problem { display: none; color: $error; }
    """

    def __init__(self, body: Widget) -> None:
        super().__init__()
        self._body = body

    def compose(self) -> ComposeResult:
        yield self._body

    def on_mount(self) -> None:
        self.set_focus(next(widget for widget in self.query("*") if widget.can_focus))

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
    def __init__(self, heading: str, lines: Callable[[int], Sequence[Line]]) -> None:
        super().__init__(Pane(self._draw))
        self._heading, self._lines = heading, lines

    def on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "q", "question_mark", "f1"):
            event.stop()
            self.close()

    def _draw(self, width: int, _height: int) -> Page:
        return Page(self._lines(width), title(self._heading), [Span("esc", "key"), Span(" closes", "dim")])


class _Answers(OptionList, inherit_bindings=False):
    """Without the page keys, on which Textual's list raises KeyError while it has no room."""

    BINDINGS = [  # noqa: RUF012
        Binding("up,k", "cursor_up"),
        Binding("down,j,tab", "cursor_down"),
        Binding("enter", "select"),
    ]


class Question(Dialog[int]):
    """Gives the position of the answer. Each answer is a key, which may be empty, and a text."""

    def __init__(self, heading: str, text: str, answers: Sequence[tuple[str, str]]) -> None:
        rows = (Content.assemble((f"{key:3}", "bold"), _printable(answer)) for key, answer in answers)
        super().__init__(_box(heading, _text(text), _Answers(*rows, compact=True)))
        self._keys = [key for key, _ in answers]

    def on_key(self, event: events.Key) -> None:
        if event.key in self._keys:
            event.stop()
            self.close(self._keys.index(event.key))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.close(event.option_index)


class Prompt(Dialog[T]):
    """`parse` turns the text into the answer, or raises UserError, which keeps the dialog open."""

    def __init__(self, heading: str, text: str, parse: Callable[[str], T], value: str = "") -> None:
        self._parse, self._problem = parse, Static(classes="problem")
        super().__init__(_box(heading, Field(value), _text(text), self._problem))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self.close(self._parse(event.value))
        except UserError as error:
            self._problem.update(Content(_printable(f"✗ {error}")))
            self._problem.display = True


class Field(Input):
    """One line of input. Pasted text can hold escapes too."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(_printable(value), one_line(placeholder, 300), id=id, compact=True)
        # A blink is a repaint, twice a second, for as long as the field is open.
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        return _printable(value)


def _printable(text: str) -> str:
    return Span(text).text


def _text(text: str) -> Static:
    return Static(Content(_printable(text)))


def _box(heading: str, *children: Widget) -> Vertical:
    box = Vertical(*children, classes="box")
    box.border_title, box.border_subtitle = Content(heading), "esc cancels"
    return box


class Palette(CommandPalette):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual's list raises KeyError on a page key while it has no room, as before its first layout."""
        return action != "command_list" or bool(self.query_one(CommandList).scrollable_content_region)
