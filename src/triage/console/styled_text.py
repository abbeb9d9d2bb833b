"""Styled text with no markup, and its layout. All that a pane shows is made of these."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from triage.text.sanitize import printable


@dataclass(slots=True)
class Span:
    """Its text is made safe here, so no view can forget to."""

    text: str
    # Names from `theme.py`, with spaces between.
    style: str = ""
    # What a click runs. Never built from a child's or a user's text.
    action: str = ""

    def __post_init__(self) -> None:
        if not self.text.isprintable():
            self.text = printable(self.text).replace("\n", " ")


Line = Sequence[Span]


@dataclass(frozen=True)
class Page:
    lines: Sequence[Line] = ()
    # The left and the right end of the box's top edge.
    title: Line = ()
    caption: Line = ()
    # Lines that exist but were not drawn, for the scroll bar.
    above: int = 0
    below: int = 0
    # A line to keep in view.
    cursor: int | None = None


def width_of(line: Line) -> int:
    return sum(cell_len(span.text) for span in line)


def gap(width: int) -> Span:
    return Span(" " * width)


def styled(line: Line, style: str = "", action: str = "") -> Line:
    return [Span(span.text, f"{style} {span.style}", span.action or action) for span in line]


def separated(parts: Iterable[Line], cells: int) -> Line:
    return [span for part in parts for span in (gap(cells), *part)][1:]


def runs(cells: Iterable[tuple[str, str]]) -> Line:
    """Makes one span of each run of texts that have the same style."""
    by_style = groupby(cells, key=lambda cell: cell[1])
    return [Span("".join(text for text, _ in run), style) for style, run in by_style]


def clip(line: Line, width: int) -> Line:
    """At most `width` cells, with an ellipsis where something was cut."""
    if width_of(line) <= width:
        return line
    kept: list[Span] = []
    room = width - 1
    for span in line:
        size = cell_len(span.text)
        if size > room >= 0:
            return [*kept, Span(set_cell_size(span.text, room) + "…", span.style, span.action)]
        kept.append(span)
        room -= size
    return []


def fit(line: Line, width: int, right: bool = False) -> Line:
    """Exactly `width` cells."""
    spare = width - width_of(line)
    if spare <= 0:
        return clip(line, width)
    return [gap(spare), *line] if right else [*line, gap(spare)]


def row(line: Line, width: int, selected: bool, action: str) -> Line:
    """A pointer marks the selected row, so that colour is not all that does."""
    pointer = Span("▸ " if selected else "  ", "accent")
    return styled(fit([pointer, *line], width), "selected" if selected else "", action)


def skip(line: Line, characters: int) -> Line:
    """A line scrolled sideways."""
    kept = []
    for span in line:
        if characters < len(span.text):
            kept.append(Span(span.text[characters:], span.style, span.action) if characters else span)
        characters = max(characters - len(span.text), 0)
    return kept


def spread(left: Line, right: Line, width: int) -> Line:
    """The left part gives way when both do not fit."""
    right = clip(right, width)
    return [*fit(left, max(width - width_of(right), 0)), *right]


def wrap(line: Line, width: int, indent: int = 0, most: int | None = None) -> list[Line]:
    """Lines after the first are indented. Past `most` lines, the last ends in an ellipsis."""
    if width_of(line) <= width:
        return [line]
    indent = indent if indent < width // 2 else 0
    lines: list[list[Span]] = [[]]
    used = 0
    for word in _words(line, max(width - indent, 2)):
        if used + cell_len(word.text.rstrip()) > width and len(lines) != most:
            lines.append([gap(indent)])
            used = indent
        lines[-1].append(word)
        used += cell_len(word.text)
    for *_, last in filter(None, lines):
        last.text = last.text.rstrip()
    return [clip(each, width) for each in lines]


def paragraph(text: str, width: int, style: str = "") -> list[Line]:
    return wrap([Span(text, style)], width)


def bullets(texts: Sequence[str], width: int, style: str = "", mark: str = "•") -> list[Line]:
    return [line for text in texts for line in wrap([Span(f"{mark} ", style or "dim"), Span(text)], width, 2)]


def section(title: str, lines: Sequence[Line]) -> list[Line]:
    """Nothing at all when it has no lines."""
    return [[Span(title, "heading")], *lines] if lines else []


def stacked(*blocks: Sequence[Line]) -> list[Line]:
    """The blocks that have lines, with a blank line between them."""
    return [line for block in blocks if block for line in ((), *block)][1:]


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    rule = Span(" │ ", "faint")
    return [[*fit(one, left_width), rule, *other] for one, other in zip_longest(left, right, fillvalue=())]


def table(rows: Sequence[Sequence[Span]], widest: int) -> list[Line]:
    """Columns two cells apart. The last cell of a row is never cut, and widens no column."""
    columns = zip_longest(*(row[:-1] for row in rows), fillvalue=Span(""))
    widths = [min(max(cell_len(cell.text) for cell in column), widest) for column in columns]
    return [separated([*map(fit, ([cell] for cell in row[:-1]), widths), row[-1:]], 2) for row in rows]


def labelled(pairs: Sequence[tuple[str, Span]], width: int) -> list[Line]:
    """Names and their values, which wrap."""
    names = min(max((cell_len(name) for name, _ in pairs), default=0), width // 2 - 3)
    rows = [[*fit([Span(name, "dim")], names), gap(2), value] for name, value in pairs]
    return [line for row in rows for line in wrap(row, width, names + 2)]


def _words(line: Line, longest: int) -> Iterator[Span]:
    for span in line:
        for word in re.findall(r"[^ ]+ *| +", span.text):
            for piece in chop_cells(word, longest) if cell_len(word.rstrip()) > longest else [word]:
                yield Span(piece, span.style, span.action)
