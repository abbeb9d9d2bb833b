"""The report's blocks, laid out for a pane."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from zlib import crc32

from rich.cells import cell_len

from triage.console.styled_text import Line, Span, bullets, fit, gap, paragraph, separated, styled, wrap
from triage.console.views.charts.points import point_lines
from triage.model.blocks import (
    Block,
    Bullets,
    Chart,
    Code,
    Folded,
    Paragraph,
    Subheading,
    Table,
    are_numbers,
)
from triage.text.humanize import plural
from triage.text.sanitize import one_line, printable

_MOST_ROWS, _MOST_CELLS = 200, 4000
_MOST_CODE_LINES = 2000
_LONGEST_TEXT = 4000
# A column is not wrapped to fewer cells, or left with more in a table that has to be scrolled.
_NARROWEST, _WIDEST = 14, 60
# No column is left out to make more room than this for another.
_WRAPS_ANYWAY = 80
# So few points read better as bars with their figures.
_MOST_BARS = 24
_MARK_STYLES = {"✗": "bad", "≠": "changed", "▶": "bold changed selected"}


@dataclass(frozen=True)
class Folds:
    """Which folds are open."""

    everything: bool = False
    # The checksums of the titles that were clicked, as an action may hold no text of a child's.
    clicked: frozenset[int] = frozenset()


_CLOSED = Folds()


def block_lines(
    blocks: Iterable[Block], width: int, height: int | None = None, folds: Folds = _CLOSED
) -> list[Line]:
    """Draw the blocks. Given a height, a table that starts in view keeps its first marked row in view."""
    lines: list[Line] = []
    before: Block | None = None
    for block in blocks:
        starts_part = isinstance(block, Subheading | Chart) or isinstance(before, Table | Chart)
        starts_part |= isinstance(before, Code) and isinstance(block, Code)
        if starts_part and lines and not isinstance(before, Subheading):
            lines.append(())
        lines += _lines(block, width, height - len(lines) if height else 0, folds)
        before = block
    return lines


def _lines(block: Block, width: int, room: int, folds: Folds) -> list[Line]:
    match block:
        case Paragraph(text, strong):
            return paragraph(one_line(text, _LONGEST_TEXT), width, "bold" if strong else "")
        case Subheading(text):
            return paragraph(one_line(text, _LONGEST_TEXT), width, "heading")
        case Bullets(items):
            shown = [one_line(item, _LONGEST_TEXT) for item in items[:_MOST_ROWS]]
            return [*bullets(shown, width), *_rest(len(items) - _MOST_ROWS, "item")]
        case Code(text):
            rows = printable(text).strip("\n").split("\n")
            wrapped = [line for row in rows[:_MOST_CODE_LINES] for line in _code(row, width)]
            return [*wrapped, *_rest(len(rows) - _MOST_CODE_LINES, "line")]
        case Table():
            return _table(block, width, room, folds.everything)
        case Chart(title, points=points):
            heading = paragraph(one_line(title), width, "heading")
            if len(points) <= _MOST_BARS:
                return [*heading, *_table(block.as_table(), width, 0, True)]
            values = Folded(f"The values: {block.up} by {block.across}", [block.as_table()])
            return [*heading, *point_lines(block, width), *_lines(values, width, 0, folds)]
        case Folded(title, blocks):
            number = crc32(one_line(title).encode())
            is_open = folds.everything != (number in folds.clicked)
            line = [Span("▾ " if is_open else "▸ ", "key"), Span(one_line(title), "bold")]
            inner = block_lines(blocks, width - 2, None, folds) if is_open else []
            return [styled(line, "", f"fold({number})"), *([gap(2), *row] for row in inner)]


def _code(row: str, width: int) -> list[Line]:
    indent = len(row) - len(row.lstrip())
    return wrap([gap(2), Span(row[:_LONGEST_TEXT], "accent")], width, indent + 4)


def _table(table: Table, width: int, room: int, is_whole: bool) -> list[Line]:
    """Leave out optional columns, then wrap the widest. What is still too wide has to be scrolled."""
    shown = table.shortened(min(_MOST_ROWS, _MOST_CELLS // (len(table.columns) or 1)))
    grid = [[one_line(cell, _LONGEST_TEXT) for cell in row] for row in (table.columns, *shown.values())]
    columns = list(zip(*grid, strict=True))
    width -= 2 if table.failing else 0
    for name in () if is_whole else table.optional[: len(columns) - 1]:
        if sum(min(max(map(cell_len, column)), _WRAPS_ANYWAY) + 2 for column in columns) - 2 > width:
            columns = [column for column in columns if column[0] != name] or columns
    widths = _widths(columns, width)
    numeric = [any(table.columns) and are_numbers(column[1:]) for column in columns]

    def draw(cells: Sequence[str], style: str, mark: str = "") -> list[Line]:
        # In a table with no headings, the first column holds the names.
        styles = ["" if any(table.columns) else "dim", *[""] * (len(cells) - 1)]
        wrapped = zip_longest(*map(paragraph, cells, widths, styles), fillvalue=())
        margin = [Span(mark.ljust(2)), gap(2)] if table.failing else [gap(0)] * 2
        lines = (separated(map(fit, parts, widths, numeric), 2) for parts in wrapped)
        return [styled([margin[y > 0], *line], style) for y, line in enumerate(lines)]

    headings, *cells = zip(*columns, strict=True)
    sign = table.mark or "✗"
    head = draw(headings, "dim") if any(headings) else []
    rows = [
        draw(row, _MARK_STYLES[sign], sign) if position in table.failing else draw(row, "")
        for position, row in zip(shown, cells, strict=True)
    ]
    marked = next((at for at, position in enumerate(shown) if position in table.failing), 0)
    if room > len(head) + 2 and not is_whole and (skipped := _rows_to_skip(rows, marked, room - len(head))):
        rows[:skipped] = [[[Span(f"▸ {plural(skipped, 'earlier row')}", "dim", "unfold")]]]
    return [*head, *(line for row in rows for line in row), *_rest(len(table.rows) - len(shown), "row")]


def _widths(columns: Sequence[Sequence[str]], width: int) -> list[int]:
    """Return the width of each column, with the widest cut to one limit so that all fit."""
    whole = [max(1, *map(cell_len, column)) for column in columns]
    for limit in range(width, _NARROWEST - 1, -1):
        if sum(min(size, limit) + 2 for size in whole) - 2 <= width:
            return [min(size, limit) for size in whole]
    return [*(min(size, _WIDEST) for size in whole[:-1]), whole[-1]]


def _rows_to_skip(rows: Sequence[Sequence[Line]], marked: int, room: int) -> int:
    """Return how many leading rows must give way to one line, for the marked row and the next to fit."""
    heights = [len(row) for row in rows[: marked + 2]]
    if sum(heights) <= room:
        return 0
    return next((count for count in range(marked) if sum(heights[count:]) < room), marked)


def _rest(count: int, noun: str) -> list[Line]:
    return [[Span(f"Not shown: {plural(count, f'more {noun}')}.", "dim")]] if count > 0 else []
