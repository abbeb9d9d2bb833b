"""A comparison of sessions, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.op_findings import comparison_text as ops_text
from triage.analysis.answer.summary import summarise
from triage.analysis.session_diff import Comparison, DiffRow, DiffSection, compare
from triage.logs.open_any import open_reader
from triage.model.ops import OpComparison
from triage.model.serialization import encode
from triage.report.report_data import Privacy, shown_path
from triage.report.sections.ops import side_by_side
from triage.report.session_ops import with_ops
from triage.report.summary_json import Json
from triage.report.wording import ABSENT
from triage.session.layout import JSON_FORMAT
from triage.text.humanize import as_sentence
from triage.text.sanitize import one_line

_WIDTH = 110


def compare_paths(paths: Sequence[Path], privacy: Privacy) -> Comparison:
    """All are redacted alike, or a session would seem to differ from its own bundle in host and paths."""
    with ExitStack() as readers:
        summaries, folders, redactions = [], [], []
        for path in paths:
            reader = readers.enter_context(closing(open_reader(path, follow=False)))
            session = reader.read_all()
            records = privacy.records(session, reader.folder)
            shown = Path(shown_path(path, records.redactor))
            summaries.append(summarise(replace(records.session(session), path=shown)))
            folders.append(reader.folder)
            redactions.append(records)
        comparison = with_ops(compare(summaries), folders)
    ops = comparison.ops
    for records in redactions:
        ops = records.clean(ops)
    return replace(comparison, ops=ops)


def comparison_json(comparison: Comparison) -> Json:
    sessions = [
        {
            "letter": letter,
            "session": str(summary.session.path),
            "simulated": summary.session.plan.simulated,
            "conclusion": encode(summary.conclusion),
            "arms": [
                {"name": arm.name, **encode(arm.tally.rate), "interval": arm.tally.rate.interval}
                for arm in summary.arms
            ],
        }
        for letter, summary in zip(comparison.letters, comparison.summaries, strict=True)
    ]
    difference = comparison.ops and comparison.ops.difference
    return {
        "format": JSON_FORMAT,
        "comparable": not comparison.problems,
        "problems": comparison.problems,
        "sessions": sessions,
        "first_difference": encode(difference.op) if difference else None,
        "ops_compared": comparison.ops.compared if comparison.ops else None,
        **{
            section.key: [
                {"name": row.label, "values": row.cells, "differs": row.differs} for row in section.rows
            ]
            for section in comparison.sections
        },
    }


def comparison_text(comparison: Comparison) -> str:
    lines = []
    for letter, summary in zip(comparison.letters, comparison.summaries, strict=True):
        lines += [
            f"{letter}  {one_line(str(summary.session.path), 1000)}",
            *_wrapped(summary.conclusion.text),
        ]
    if comparison.problems:
        lines += ["", "These sessions are not comparable:"]
        lines += [line for problem in comparison.problems for line in _wrapped(problem)]
    if comparison.ops:
        lines += ["", "Ops", *_ops_lines(comparison.ops, comparison.op_sides)]
    for section in comparison.sections:
        lines += ["", section.title, *_section_lines(section, comparison.letters)]
    if any(row.differs for section in comparison.sections for row in section.rows):
        lines += ["", "* marks values that are not the same. It is no test of significance."]
    return "\n".join(lines) + "\n"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(one_line(text, 1000), _WIDTH, initial_indent="   ", subsequent_indent="   ")


def _ops_lines(ops: OpComparison, sides: Sequence[str]) -> Iterator[str]:
    yield from _wrapped(as_sentence(ops_text(ops, sides)))
    for text in (ops.difference and ops.difference.remedy, *ops.notes):
        yield from _wrapped(text or "")
    if ops.difference:
        rows = side_by_side(ops.difference.rows, sides)
        grid = [list(map(one_line, cells)) for cells in (rows.columns, *rows.rows)]
        yield from _padded(grid, [position - 1 in rows.failing for position in range(len(grid))])


def _section_lines(section: DiffSection, letters: Sequence[str]) -> Iterator[str]:
    if not section.rows:
        yield f"   {section.empty}"
        return
    grid = [["", *letters], *([row.label, *(cell or ABSENT for cell in row.cells)] for row in section.rows)]
    if sum(width + 3 for width in _widths(grid)) > _WIDTH:
        yield from (line for row in section.rows for line in _stacked(row, letters))
    else:
        yield from _padded(grid, [False, *(row.differs for row in section.rows)])


def _widths(grid: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*grid, strict=True)]


def _padded(grid: Sequence[Sequence[str]], marks: Sequence[bool]) -> Iterator[str]:
    widths = _widths(grid)
    for cells, differs in zip(grid, marks, strict=True):
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        yield f" {'*' if differs else ' '} {'   '.join(padded)}".rstrip()


def _stacked(row: DiffRow, letters: Sequence[str]) -> Iterator[str]:
    """For a table that is too wide: a line for each different value."""
    yield f" {'*' if row.differs else ' '} {row.label}"
    for value in dict.fromkeys(row.cells):
        whose = ",".join(letter for letter, cell in zip(letters, row.cells, strict=True) if cell == value)
        yield f"     {whose}  {value or ABSENT}"
