"""Ops as the rows of a table, which leaves out the columns that a narrow pane has no room for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from triage.console.styled_text import Line, Span, styled, table, width_of
from triage.model.ops import Op

# The columns after the sign, and those that may go, the least useful first.
_HEADINGS = ("#", "op", "module", "called at", "output")
_OPTIONAL = ("output", "module", "#")
_WIDEST_COLUMN, _NARROWEST_COLUMN = 56, 12


@dataclass(frozen=True)
class OpRow:
    sign: str
    op: Op
    style: str
    # The cells of the caller's own columns, at the right.
    more: Sequence[str]
    # For those cells and the sign.
    accent: str = ""


def op_table(rows: Sequence[OpRow], more_headings: Sequence[str], width: int) -> list[Line]:
    """The first line holds the headings."""
    cells = [_cells(row.op) for row in rows]
    filled = [name for name in _HEADINGS if name == "op" or any(each[name] for each in cells)]

    def draw(names: list[str], widest: int) -> list[Line]:
        headings = [Span(text, "dim") for text in ("", *names, *more_headings)]
        body = (
            [
                Span(row.sign, row.accent),
                *(Span(each[name]) for name in names),
                *(Span(text, row.accent) for text in row.more),
            ]
            for row, each in zip(rows, cells, strict=True)
        )
        return table([headings, *body], right=[1] if "#" in names else [], widest=widest)

    for count in range(len(_OPTIONAL) + 1):
        names = [name for name in filled if name not in _OPTIONAL[:count]]
        lines = draw(names, _WIDEST_COLUMN)
        if (excess := max(map(width_of, lines)) - width) <= 0:
            break
    else:
        longest = min(max(len(each[name]) for each in cells for name in names), _WIDEST_COLUMN)
        lines = draw(names, max(longest - excess, _NARROWEST_COLUMN))
    return [lines[0], *(styled(line, row.style) for line, row in zip(lines[1:], rows, strict=True))]


def _cells(op: Op) -> dict[str, str]:
    name = op.op + (" (backward)" if op.backward and "backward" not in op.op else "")
    values = (str(op.number or ""), name, op.module or "", op.location or "", op.output)
    return dict(zip(_HEADINGS, values, strict=True))
