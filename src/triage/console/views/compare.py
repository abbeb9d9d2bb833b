"""Sessions side by side, a column each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len

from triage.analysis.session_diff import Comparison, DiffRow, DiffSection
from triage.console.styled_text import Line, Span, bullets, fit, gap, section, separated, stacked, wrap
from triage.console.views.ops import difference_lines
from triage.report.wording import ABSENT

ABOUT = (
    "Comparison: a column for each session. ≠ marks a row whose values are not the same; for rates and "
    "latency that is no test of significance. Only the environment facts that differ are listed."
)
_NARROWEST_COLUMN = 16
# The first difference is among so many lines of its section.
_OP_LINES = 11


def comparison_lines(comparison: Comparison, only_differences: bool, width: int) -> list[Line]:
    longest = max((cell_len(row.label) for each in comparison.sections for row in each.rows), default=0)
    labels = min(max(longest, 12), width // 3)
    column = max((width - labels - 2) // len(comparison.summaries) - 2, _NARROWEST_COLUMN)
    cells = (cell or "" for each in comparison.sections for row in each.rows for cell in row.cells)
    column = min(column, max(_NARROWEST_COLUMN, max(map(cell_len, cells), default=0) + 2))
    widths = [labels, *[column] * len(comparison.summaries)]
    problems = bullets([f"Not comparable: {each}" for each in comparison.problems], width, "bold warn", "!")
    sections = (_section(each, comparison.letters, only_differences, widths) for each in comparison.sections)
    return stacked(_sessions(comparison, width), problems, _first_difference(comparison, width), *sections)


def _first_difference(comparison: Comparison, width: int) -> list[Line]:
    if (found := comparison.ops) is None:
        return []
    lines = difference_lines(found, comparison.op_sides, width, _OP_LINES)
    return section("Op logs", [*lines, *bullets(found.notes, width, "warn", "!")])


def _sessions(comparison: Comparison, width: int) -> list[Line]:
    lines: list[Line] = []
    for letter, summary in zip(comparison.letters, comparison.summaries, strict=True):
        session = summary.session
        simulated = [gap(1), Span(" SIMULATED ", "chip-warn")] if session.plan.simulated else []
        lines += wrap([Span(f" {letter} ", "chip"), Span(f" {session.path}", "bold"), *simulated], width, 4)
        lines += wrap([gap(4), Span(summary.conclusion.text)], width, 4)
    return lines


def _section(
    found: DiffSection, letters: Sequence[str], only_differences: bool, widths: list[int]
) -> list[Line]:
    heading = [Span(found.title, "heading")]
    rows = [row for row in found.rows if row.differs or not only_differences]
    if not rows:
        return [heading, [Span(f"  {'No row differs.' if found.rows else found.empty}", "dim")]]
    names = _columns([Span(""), *(Span(letter, "key") for letter in letters)], widths, False)
    return [heading, *names, *(line for row in rows for line in _row(row, widths))]


def _row(row: DiffRow, widths: list[int]) -> list[Line]:
    style = "changed" if row.differs else ""
    cells = [Span(ABSENT, "dim") if cell is None else Span(cell, style) for cell in row.cells]
    return _columns([Span(row.label), *cells], widths, row.differs)


def _columns(cells: list[Span], widths: list[int], differs: bool) -> list[Line]:
    wrapped = [wrap([cell], width) for cell, width in zip(cells, widths, strict=True)]
    return [
        [Span("≠ " if differs and not y else "  ", "bold changed"), *separated(map(fit, parts, widths), 2)]
        for y, parts in enumerate(zip_longest(*wrapped, fillvalue=()))
    ]
