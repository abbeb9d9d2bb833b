"""What the reports and the console draw. Every string is plain text, which each escapes in its own way.

A block is stored as a JSON object whose `block` is its tag.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

# The only markup: a plain name in backticks is shown as code.
NAME_AS_CODE = re.compile(r"(?<!`)(`[\w.:]+`)(?!`)")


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
    block: Literal["table"] = "table"

    def shortened(self, most: int) -> list[int]:
        """The positions of the rows to show."""
        return sorted(sorted(range(len(self.rows)), key=lambda row: row not in self.failing)[:most])


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "text"
    block: Literal["code"] = "code"


@dataclass(frozen=True)
class Folded:
    """Detail that a reader opens by its title."""

    title: str
    blocks: Iterable[Block]
    block: Literal["folded"] = "folded"


Block = Paragraph | Subheading | Bullets | Table | Code | Folded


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
    """A part with nothing to say gets no section."""
    sections = (Section(heading, _with_content(blocks)) for heading, blocks in parts)
    return Document(title, tuple(section for section in sections if section.blocks))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], failing: Iterable[int] = ()) -> Table:
    """Without the columns that are empty in every row."""
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    used = [position for position in range(len(columns)) if any(row[position] for row in cells)]
    return Table(
        [columns[at] for at in used], [[row[at] for at in used] for row in cells], frozenset(failing)
    )


def leading_rows(whole: Table, most: int, title: str) -> Iterator[Block]:
    """A long table's first rows, with all of it folded."""
    if len(whole.rows) <= most:
        yield whole
        return
    yield Table(whole.columns, whole.rows[: most - 2], frozenset(at for at in whole.failing if at < most - 2))
    rest = len(whole.rows) - most + 2
    failing = sum(at >= most - 2 for at in whole.failing)
    yield Paragraph(f"Of the other {rest}, {failing or 'none'} failed.")
    yield Folded(title, [whole])


def with_folds_in(title: str, whole: Document, up_to: str) -> Document:
    """Moves the folds up to one section to the end of another, so that the raw text too starts short."""
    titles = [section.title for section in whole.sections]
    early = whole.sections[: titles.index(up_to) + 1] if up_to in titles else ()
    folds = [each for section in early for each in section.blocks if isinstance(each, Folded)]
    parts = {section.title: list(section.blocks) for section in whole.sections}
    for section in early:
        parts[section.title] = [each for each in section.blocks if not isinstance(each, Folded)]
    parts[title] += folds
    return document(whole.title, *parts.items())


def _with_content(blocks: Iterable[Block]) -> tuple[Block, ...]:
    inner = (
        Folded(each.title, _with_content(each.blocks)) if isinstance(each, Folded) else each
        for each in blocks
    )
    return tuple(filter(_has_content, inner))


def _has_content(block: Block) -> bool:
    if isinstance(block, Folded):
        return bool(block.blocks)
    if isinstance(block, Table):
        return bool(block.columns)
    return bool(block.items if isinstance(block, Bullets) else block.text)
