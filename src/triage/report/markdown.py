"""A document as GitHub's Markdown, short enough for an issue body."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from triage.model.blocks import (
    NAME_AS_CODE,
    Block,
    Bullets,
    Chart,
    Code,
    Document,
    Folded,
    Paragraph,
    Section,
    Subheading,
    Table,
)
from triage.text.humanize import plural
from triage.text.sanitize import one_line, printable

# GitHub takes 65,536 characters. This is on the safe side, and leaves the user room for a few words.
MOST_BYTES = 64_000

_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|(?<!\S)#")
# A name, or an option to paste. In a table, a pipe in that would end the cell.
_AS_CODE = re.compile(r"(?<!`)(`[\w.:]+`|`--[a-z-]+ [^`]*[^`\\]`)(?!`)")
_BLOCK_START = re.compile(r"^(\d{1,9}(?=[.)](?: |$))|(?=[-+=]))")
# A tracker would notify the account of that name, whatever the escapes.
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
_SHORTENED = "*Shortened to fit an issue body. The bundle has all of it.*"


class Limits(NamedTuple):
    rows: int
    columns: int
    line: int
    code: int


_LIMITS = (
    Limits(60, 16, 1200, 16_000),
    Limits(20, 12, 400, 5_000),
    Limits(8, 8, 200, 2_000),
    Limits(4, 6, 100, 800),
)


def markdown(document: Document) -> str:
    """The longest part gives way first, so that a flood of results cannot push out the rest."""
    title = [f"# {_escaped(document.title, 200)}"] if document.title else []
    versions = [part for section in document.sections for part in _parts(section)]
    texts = [next(version) for version in versions]
    sizes = [len(text.encode()) + 2 for text in texts]
    while sum(sizes) > MOST_BYTES - len("".join(title).encode()) - 2:
        longest = sizes.index(max(sizes))
        texts[longest] = next(versions[longest], "")
        sizes[longest] = len(texts[longest].encode()) + 2 if texts[longest] else 0
    return "\n\n".join(filter(None, [*title, *texts])) + "\n"


def _parts(section: Section) -> Iterator[Iterator[str]]:
    """Its heading, each fold, and each run of other blocks, in ever shorter versions."""
    yield iter([f"## {_escaped(section.title, 200)}" if section.title else ""])
    for _, run in groupby(section.blocks, lambda block: isinstance(block, Folded) and id(block)):
        blocks = list(run)
        if isinstance(fold := blocks[0], Folded):
            yield map(partial(_details, fold.title), _ever_shorter(list(fold.blocks)))
        else:
            yield _ever_shorter(blocks)


def _ever_shorter(blocks: Sequence[Block]) -> Iterator[str]:
    for limits in _LIMITS:
        texts = [_block(block, limits) for block in blocks]
        yield "\n\n".join([*texts, *([] if limits is _LIMITS[0] else [_SHORTENED])])
    while texts:
        del texts[len(texts) * 9 // 10 :]
        yield "\n\n".join([*texts, _SHORTENED])


def _block(block: Block, limits: Limits) -> str:
    match block:
        case Paragraph(text, strong):
            return f"**{_escaped(text, 2000)}**" if strong else _opening(text, 2000)
        case Subheading(text):
            return f"### {_escaped(text, 200)}"
        case Bullets(items):
            more = [f"and {len(items) - limits.rows} more"] if len(items) > limits.rows else []
            return "\n".join(f"- {_opening(item, limits.line)}" for item in [*items[: limits.rows], *more])
        case Table():
            return _table(block, limits)
        case Code():
            return _code(block, limits)
        case Chart(title):
            return f"{_opening(title, 200)}\n\n{_table(block.as_table(), limits)}"
        case Folded(title, blocks):
            return _details(title, "\n\n".join(_block(inner, limits) for inner in blocks))


def _details(title: str, text: str) -> str:
    """The title is HTML, where Markdown's escapes would show."""
    summary = _MENTION.sub("@\u2060", html.escape(one_line(title, 200), quote=False))
    return f"<details><summary>{summary}</summary>\n\n{text}\n\n</details>"


def _table(table: Table, limits: Limits) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (_escaped(cell, limits.line, in_table=True) for cell in cells[: limits.columns])
        return "| " + " | ".join(texts) + " |"

    rows = [
        line([f"{table.mark} {cells[0]}", *cells[1:]] if position in table.failing else cells)
        for position, cells in table.shortened(limits.rows).items()
    ]
    text = "\n".join([line(table.columns), line(["---"] * len(table.columns)), *rows])
    hidden = {"row": len(table.rows) - len(rows), "column": len(table.columns) - limits.columns}
    more = " and ".join(plural(count, f"more {noun}") for noun, count in hidden.items() if count > 0)
    return f"{text}\n\n*Not shown: {more}.*" if more else text


def _code(code: Code, limits: Limits) -> str:
    text = printable(code.text).strip("\n")
    if len(text) > limits.code:
        half = limits.code // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{code.language}\n{text}\n{fence}"


def _opening(text: str, limit: int) -> str:
    """Text at the start of a line, where more characters have a meaning."""
    return _BLOCK_START.sub(r"\1\\", _escaped(text, limit))


def _escaped(text: str, limit: int, in_table: bool = False) -> str:
    pieces = (NAME_AS_CODE if in_table else _AS_CODE).split(one_line(text, limit))
    return "".join(piece if at % 2 else _as_text(piece) for at, piece in enumerate(pieces))


def _as_text(text: str) -> str:
    text = _SPECIAL.sub(r"\\\g<0>", text)
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text).replace("<", "&lt;").replace(">", "&gt;")
    return _MENTION.sub("@\u2060", text)
