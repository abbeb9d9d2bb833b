"""A rectangle of lines in a box. It paints only the rows that changed, and scrolls without a new layout."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment
from textual import events, work
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget
from textual.worker import Worker

from triage.console import keys
from triage.console.styled_text import Line, Page, Span, clip, fit, skip, width_of
from triage.console.theme import style_of

# From a width and a height to what fills them.
Drawing = Callable[[int, int], Page]

_SIDEWAYS_STEP = 12
_WHEEL_STEP = 3


@dataclass(frozen=True)
class Box:
    # A short screen has no row to spare between two panes, so they share an edge.
    joined_above: bool = False
    open_below: bool = False
    focused: bool = False

    # An edge and a space on each side.
    columns = 4

    @property
    def rows(self) -> int:
        return 1 if self.open_below else 2

    def around(self, page: Page, visible: Sequence[Line], top: int, width: int, height: int) -> list[Line]:
        style, inside = "accent" if self.focused else "faint", height - self.rows
        thumb = _thumb(page.above + top, page.above + len(page.lines) + page.below, inside)
        left, right = Span("│ ", style), Span(" │", style)
        bar = Span(" ┃", "accent" if self.focused else "dim")
        lines = [*visible, *[()] * (inside - len(visible))]
        return [
            self._top_edge(page, width, style),
            *([left, *fit(line, width - 4), bar if y in thumb else right] for y, line in enumerate(lines)),
            *([] if self.open_below else [[Span(f"╰{'─' * (width - 2)}╯", style)]]),
        ]

    def _top_edge(self, page: Page, width: int, style: str) -> Line:
        start, end = "├┤" if self.joined_above else "╭╮"
        title = _padded(clip(page.title, width - 6))
        room = width - width_of(title) - 7
        caption = _padded(clip(page.caption, room)) if room > 5 else ()
        # The heavy rule tells the focus where there is no colour.
        rule = "━" if self.focused else "─"
        between = Span(rule * (width - 4 - width_of(title) - width_of(caption)), style)
        return [Span(start + rule, style), *title, between, *caption, Span(rule + end, style)]


def _padded(line: Line) -> Line:
    return [Span(" "), *line, Span(" ")] if line else ()


def _thumb(first: int, total: int, height: int) -> range:
    if not 0 < height < total:
        return range(0)
    length = max(height * height // total, 1)
    start = round((height - length) * first / (total - height))
    return range(start, start + length)


class Pane(Widget):
    """Classes `joins-above` and `joins-below` name the edges that it shares on a short screen."""

    BINDINGS = keys.bindings(keys.MOVING)
    DRAWS_IN_THREAD = False

    def __init__(
        self,
        drawing: Drawing | None = None,
        *,
        id: str | None = None,
        classes: str = "",
        framed: bool = True,
        focusable: bool = True,
        about: str = "",
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.can_focus = framed and focusable
        self.auto_links = False
        self.about = about
        self.page = Page()
        self.top = self.left = 0
        self.worker: Worker[None] | None = None
        self._is_stale = False
        self._drawing = drawing
        self._framed = framed
        self._rows: list[Line] = []

    @property
    def box(self) -> Box | None:
        if not self._framed:
            return None
        shares = self.screen.has_class("-short") and not self.is_maximized
        return Box(
            shares and self.has_class("joins-above"), shares and self.has_class("joins-below"), self.has_focus
        )

    @property
    def inner(self) -> Size:
        """A pane with no lines yet has not been laid out, so it is taken to span the screen."""
        box, (width, height) = self.box, self.outer_size
        columns, rows = (box.columns, box.rows) if box else (0, 0)
        return Size(max((width if height else self.app.size.width) - columns, 1), max(height - rows, 1))

    def drawing(self) -> Drawing | None:
        """It may run on a thread, so it must hold all that it needs."""
        return self._drawing

    def redraw(self) -> None:
        if not self.is_attached or not self.display or not (drawing := self.drawing()):
            return
        if not self.DRAWS_IN_THREAD:
            self.show(drawing(*self.inner))
            return
        self._is_stale = True
        if self.worker is None or self.worker.is_finished:
            self.worker = self._draw_in_thread()

    @work
    async def _draw_in_thread(self) -> None:
        """One drawing at a time, of the latest state. An exclusive worker would leave old threads running."""
        while self._is_stale and self.is_attached and (drawing := self.drawing()):
            self._is_stale = False
            self.show(await asyncio.to_thread(drawing, *self.inner))

    def show(self, page: Page) -> None:
        if not self.is_attached:
            return
        if len(page.lines) != len(self.page.lines) and self.styles.is_auto_height:
            self.refresh(layout=True)
        self.page = page
        if page.cursor is not None:
            self.top = min(max(self.top, page.cursor - self.inner.height + 1), page.cursor)
        self._paint()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.page.lines) + (self.box.rows if self.box else 0)

    def render_line(self, y: int) -> Strip:
        theme, row = self.app.theme, self._rows[y] if y < len(self._rows) else ()
        return Strip([Segment(span.text, style_of(span.style, theme)) for span in row if span.text])

    def action_move(self, lines: int) -> None:
        self.top += lines
        self._paint()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(self.inner.height - 1, 1))

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * (self.page.above + len(self.page.lines) + self.page.below))

    def action_sideways(self, direction: int) -> None:
        hidden = max(map(width_of, self._visible()), default=0) - self.inner.width
        self.left = max(min(self.left + direction * _SIDEWAYS_STEP, hidden), 0)
        self._paint()

    def on_resize(self) -> None:
        self._paint()
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        """In place of Textual's, which restyles the widget: no rule of ours depends on the focus."""
        if self.is_attached:
            self._paint()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.wheel(1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.wheel(-1)

    def wheel(self, direction: int) -> None:
        self.action_move(direction * _WHEEL_STEP)

    async def on_click(self, event: events.Click) -> None:
        end = 0
        for span in self._rows[event.y] if 0 <= event.y < len(self._rows) else ():
            end += cell_len(span.text)
            if event.x < end:
                if span.action:
                    await self.run_action(span.action)
                return

    def _visible(self) -> list[Line]:
        height = self.inner.height
        self.top = max(min(self.top, len(self.page.lines) - height), 0)
        return list(self.page.lines[self.top : self.top + height])

    def _paint(self) -> None:
        box, (width, height) = self.box, self.outer_size
        visible = [skip(line, self.left) for line in self._visible()] if self.left else self._visible()
        if box:
            rows = box.around(self.page, visible, self.top, width, height)
        else:
            rows = [fit(line, width) for line in visible]
        before, self._rows = self._rows, rows
        if len(rows) != len(before):
            self.refresh()
        elif changed := [Region(0, y, width, 1) for y, row in enumerate(rows) if row != before[y]]:
            self.refresh(*changed)
