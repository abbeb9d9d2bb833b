"""Blocks as lines for a terminal or a CI log."""

from collections.abc import Iterable, Iterator

from triage.model.blocks import Block, Bullets, Chart, Code, Paragraph, Subheading, Table
from triage.text.humanize import plural
from triage.text.sanitize import one_line, printable

_WIDTH = 110
_LONGEST_LINE = 1000


def text_lines(blocks: Iterable[Block], most: int) -> Iterator[str]:
    """Yield the lines of all but the folds, with at most `most` rows of each table or list."""
    for block in blocks:
        match block:
            case Paragraph(text):
                yield one_line(text, _LONGEST_LINE)
            case Subheading(text):
                yield from ("", one_line(text, _LONGEST_LINE))
            case Bullets(items):
                yield from (f"  {one_line(item, _LONGEST_LINE)}" for item in items[:most])
                yield from _rest(len(items) - most)
            case Code(text, language):
                # Spaces and tabs stay, so that a command runs as it did.
                yield "  " * (language != "python") + "\t".join(map(printable, text.split("\t")))
            case Table():
                yield from _table(block, most)
            case Chart(title):
                yield from (one_line(title), *_table(block.as_table(), most))


def _table(table: Table, most: int) -> Iterator[str]:
    rows = {-1: table.columns, **table.shortened(most)}
    grid = [[one_line(cell, _LONGEST_LINE) for cell in cells] for cells in rows.values()]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    for name in table.optional:
        if sum(widths) > _WIDTH and name in grid[0]:
            at = grid[0].index(name)
            del widths[at]
            for cells in grid:
                del cells[at]
    # A long last column pushes nothing out of line.
    is_wide = sum(widths) > _WIDTH and sum(widths[:-1]) > _WIDTH * 3 // 5
    for position, cells in zip(rows, grid, strict=True):
        mark = (table.mark or "✗") if position >= 0 and position in table.failing else " "
        if not is_wide and any(cells):
            yield f"{mark} {'  '.join(map(str.ljust, cells, widths))}".rstrip()
        elif is_wide and position >= 0:
            yield f"{mark} {cells[0]}"
            yield from _stacked(grid[0][1:], cells[1:])
    yield from _rest(len(table.rows) - most)


def _stacked(names: list[str], cells: list[str]) -> Iterator[str]:
    """Yield a line for each different value in a row, with the columns that have it."""
    for value in filter(None, dict.fromkeys(cells)):
        whose = (name for name, cell in zip(names, cells, strict=True) if cell == value)
        yield f"    {','.join(whose)}  {value}"


def _rest(count: int) -> list[str]:
    return [f"  and {plural(count, 'more row')}"] if count > 0 else []
