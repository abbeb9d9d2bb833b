"""A list of the launcher: Textual's OptionList, with the console's keys and styles."""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.content import Content
from textual.strip import Strip
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from triage.console import keys
from triage.console.styled_text import Line, Span, gap
from triage.console.theme import style_of


class Menu(OptionList, inherit_bindings=False):
    BINDINGS = keys.bindings(keys.MOVING)
    DEFAULT_CSS = """
    Menu, Menu:focus {
        border: round $foreground 25%; border-title-color: $foreground; border-title-style: bold;
        border-subtitle-color: $foreground 60%; background: $background; background-tint: transparent;
        text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1;
    }
    Menu > .option-list--option-highlighted { background: $background; }
    Menu:focus { border: heavy $accent; }
    Menu:focus > .option-list--option-highlighted {
        color: $foreground; background: $panel; text-style: none;
    }
    """

    def __init__(self, title: str, rows: Callable[[int], Sequence[Line]], empty: str, about: str) -> None:
        """`rows` takes the width. `empty` is shown when there are none."""
        super().__init__(id=title.lower())
        self.border_title, self.about = title, about
        self._rows, self._empty = rows, empty

    def redraw(self) -> None:
        cursor, scrolled = self.highlighted or 0, self.scroll_y
        rows = [Option(self._content([gap(2), *row])) for row in self._rows(max(self.size.width - 2, 1))]
        self.set_options(rows or [Option(self._content([Span(self._empty, "dim")]), disabled=True)])
        self.scroll_y, self.highlighted = scrolled, cursor if rows else None

    def render_line(self, y: int) -> Strip:
        """A pointer marks the selected row, so that colour is not all that does."""
        line = super().render_line(y)
        if self.scroll_offset.y + y != self.highlighted:
            return line
        style = style_of("selected accent" if self.has_focus else "dim", self.app.theme)
        return Strip([Segment("▸ ", style), *line.crop(2)])

    def on_mount(self) -> None:
        self.watch(self.app, "theme", self.redraw)

    def on_resize(self) -> None:
        self.redraw()

    async def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.style.meta.get("option", -1) == self.highlighted:
            await self.run_action("screen.choose")

    def action_move(self, lines: int) -> None:
        """A step past an end goes on to the other list."""
        before = self.highlighted
        if before is not None:
            self.highlighted = before + lines
        if self.highlighted == before and abs(lines) == 1:
            self.screen.query(Menu)[-1 if lines > 0 else 0].focus()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 2))

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * (self.option_count + 1))

    def _content(self, line: Line) -> Content:
        parts = ((span.text, style_of(span.style, self.app.theme, base="")) for span in line)
        return Content.from_rich_text(Text.assemble(*parts))
