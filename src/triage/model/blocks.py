"""What the reports and the console draw. Every string is plain text, which each escapes in its own way.

A block is stored as a JSON object whose `block` is its tag. It may come from a repro or a stranger's bundle,
so it mends its own shape as it is made.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

# The only markup: a plain name in backticks is shown as code.
NAME_AS_CODE = re.compile(r"(?<!`)(`[\w.:]+`)(?!`)")
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?( ?(s|min|h|B|kB|MB|GB))?|")
_MOST_COLUMNS = 256
_BAR_WIDTH = 12
_LARGEST = 1e300

# No mark is for rows that say in their own words that they failed. A terminal gives them ✗ all the same.
Mark = Literal["✗", "≠", "▶", ""]


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False
    block: Literal["paragraph"] = "paragraph"


@dataclass(frozen=True)
class Subheading:
    text: str
    block: Literal["subheading"] = "subheading"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    block: Literal["bullets"] = "bullets"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    # The positions of rows that show a failure. They are the last to go when a table is shortened.
    failing: frozenset[int] = frozenset()
    # The sign of those rows, where there is no colour.
    mark: Mark = "✗"
    # The columns that a narrow pane may leave out, the least useful first.
    optional: Sequence[str] = ()
    block: Literal["table"] = "table"

    def __post_init__(self) -> None:
        unnamed = max(map(len, self.rows), default=0) - len(self.columns)
        object.__setattr__(self, "columns", (*self.columns, *[""] * unnamed)[:_MOST_COLUMNS])

    def shortened(self, most: int) -> dict[int, list[str]]:
        """Return the rows to show by their positions, each with a cell for every column."""
        # Of the other rows, the first ones stay, or those around a pointer.
        centre = min(self.failing, default=0) if self.mark == "▶" else 0
        ranked = sorted(range(len(self.rows)), key=lambda row: (row not in self.failing, abs(row - centre)))
        count = len(self.columns)
        return {position: [*self.rows[position], *[""] * count][:count] for position in sorted(ranked[:most])}


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "text"
    block: Literal["code"] = "code"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9+]{0,15}", self.language):
            object.__setattr__(self, "language", "text")


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    # The name of the curve that it lies on.
    curve: str = ""
    label: str = ""
    marked: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    # The names of the axes.
    across: str = "x"
    up: str = "y"
    points: Sequence[Point] = ()
    # Whether the values have a log scale. Zero then lies on the floor.
    log: bool = False
    block: Literal["chart"] = "chart"

    def __post_init__(self) -> None:
        finite = (point for point in self.points if abs(point.x) < _LARGEST and abs(point.y) < _LARGEST)
        object.__setattr__(self, "points", tuple(sorted(finite, key=lambda point: point.x)))

    @property
    def floor(self) -> float:
        """Return the value at the foot of the scale."""
        if self.log:
            return max(min((point.y for point in self.points if point.y > 0), default=1) / 2, 1 / _LARGEST)
        return min([0.0, *(point.y for point in self.points)])

    def as_table(self) -> Table:
        """Return the points as rows with bars, for where there is no picture."""
        floor, scale = self.floor, math.log if self.log else float
        heights = [scale(max(point.y, floor)) - scale(floor) for point in self.points]
        tallest = max(heights, default=0) or 1
        bars = ("█" * math.ceil(height / tallest * _BAR_WIDTH) for height in heights)
        rows = (
            (f"{point.x:.9g}", point.curve, f"{float(f'{point.y:.3g}'):g}", bar, point.label)
            for point, bar in zip(self.points, bars, strict=True)
        )
        marked = (position for position, point in enumerate(self.points) if point.marked)
        return table((self.across, "", self.up, "log scale" if self.log else "", ""), rows, marked, "▶")


@dataclass(frozen=True)
class Folded:
    """Detail that a reader opens by its title. Folds are two deep at most."""

    title: str
    blocks: Iterable[Block]
    block: Literal["folded"] = "folded"

    def __post_init__(self) -> None:
        blocks = (
            replace(block, blocks=_unfolded(block.blocks)) if isinstance(block, Folded) else block
            for block in self.blocks
        )
        object.__setattr__(self, "blocks", with_content(blocks))


Block = Paragraph | Subheading | Bullets | Table | Code | Chart | Folded


@dataclass(frozen=True)
class Section:
    # Empty for the lead, which follows the document's title.
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Document:
    title: str
    sections: tuple[Section, ...]


def document(title: str, *parts: tuple[str, Iterable[Block]]) -> Document:
    """Make a section of each part that has something to say. Parts with one heading share a section."""
    merged: dict[str, tuple[Block, ...]] = {}
    for heading, blocks in parts:
        merged[heading] = merged.get(heading, ()) + with_content(blocks)
    return Document(title, tuple(Section(heading, blocks) for heading, blocks in merged.items() if blocks))


def under_subheadings(parts: Iterable[tuple[str, Iterable[Block]]]) -> tuple[Block, ...]:
    """Return the blocks of each part that has any, after its heading."""
    sections = document("", *parts).sections
    return with_content(
        block for section in sections for block in (Subheading(section.title), *section.blocks)
    )


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    failing: Iterable[int] = (),
    mark: Mark = "",
    optional: Sequence[str] = (),
) -> Table:
    """Make a table without the columns that are empty in every row."""
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    used = [position for position in range(len(columns)) if any(row[position] for row in cells)]
    kept = tuple(tuple(row[at] for at in used) for row in cells)
    return Table([columns[at] for at in used], kept, frozenset(failing), mark, tuple(optional))


def facts(values: Mapping[str, object]) -> Table:
    """Make a table of names and their values, with no headings. A name with no value is left out."""
    return table(("", ""), (pair for pair in values.items() if pair[1] is not None))


def are_numbers(cells: Iterable[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells)


def leading_rows(whole: Table, most: int, title: str) -> Iterator[Block]:
    """Yield a long table's first rows, and all of it folded."""
    if len(whole.rows) <= most:
        yield whole
        return
    yield replace(whole, rows=whole.rows[: most - 2])
    rest = len(whole.rows) - most + 2
    failing = sum(at >= most - 2 for at in whole.failing)
    yield Paragraph(f"Of the other {rest}, {failing or 'none'} failed.")
    yield Folded(title, [whole])


def with_folds_in(title: str, whole: Document, up_to: str) -> Document:
    """Moves the folds up to one section to the end of another, so that the raw text too starts short."""
    titles = [section.title for section in whole.sections]
    early = whole.sections[: titles.index(up_to) + 1] if up_to in titles else ()
    folds = [block for section in early for block in section.blocks if isinstance(block, Folded)]
    parts = {section.title: list(section.blocks) for section in whole.sections}
    for section in early:
        parts[section.title] = [block for block in section.blocks if not isinstance(block, Folded)]
    parts[title] += folds
    return document(whole.title, *parts.items())


def with_content(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Leave out the blocks that are empty."""
    contents = {"folded": "blocks", "table": "columns", "bullets": "items", "chart": "points"}
    return tuple(block for block in blocks if getattr(block, contents.get(block.block, "text")))


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from (Subheading(block.title), *block.blocks) if isinstance(block, Folded) else (block,)
