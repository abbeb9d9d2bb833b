"""The box around a pane: its title and caption in the top edge, its scroll bar in the right one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from triage.console.styled_text import Line, Page, Span, clip, fit, width_of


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
        left, right, bar = (
            Span("│ ", style),
            Span(" │", style),
            Span(" ┃", "accent" if self.focused else "dim"),
        )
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
