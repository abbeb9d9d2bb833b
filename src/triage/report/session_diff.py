"""A comparison of sessions, as blocks and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.summary import summarise
from triage.analysis.session_diff import Comparison, compare
from triage.logs.open_any import open_reader
from triage.model.blocks import Block, Bullets, Paragraph, Table, under_subheadings
from triage.model.serialization import encode
from triage.report.plain_text import text_lines
from triage.report.report_data import Privacy, shown_path
from triage.report.session_ops import with_ops
from triage.report.summary_json import Json
from triage.report.wording import ABSENT
from triage.session.layout import JSON_FORMAT
from triage.text.humanize import as_sentence

_MOST_ROWS = 1000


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
    ops = comparison.ops
    return {
        "format": JSON_FORMAT,
        "comparable": not comparison.problems,
        "problems": comparison.problems,
        "sessions": sessions,
        "first_difference": encode(ops and ops.call),
        "ops_compared": ops and ops.pair and ops.pair.compared,
        **{
            section.key: [
                {"name": row.label, "values": row.cells, "differs": row.differs} for row in section.rows
            ]
            for section in comparison.sections
        },
    }


def comparison_text(comparison: Comparison) -> str:
    return "".join(f"{line}\n" for line in text_lines(comparison_blocks(comparison), _MOST_ROWS)).lstrip("\n")


def comparison_blocks(comparison: Comparison, only_differences: bool = False) -> tuple[Block, ...]:
    return under_subheadings(_parts(comparison, only_differences))


def _parts(comparison: Comparison, only_differences: bool) -> Iterator[tuple[str, Iterable[Block]]]:
    for letter, summary in zip(comparison.letters, comparison.summaries, strict=True):
        simulated = " (SIMULATED)" if summary.session.plan.simulated else ""
        yield f"{letter}: {summary.session.path}{simulated}", [Paragraph(summary.conclusion.text)]
    yield "These sessions are not comparable:", [Bullets(comparison.problems)]
    if ops := comparison.ops:
        yield "Ops", [Paragraph(as_sentence(ops.text)), Paragraph(ops.remedy or ""), *ops.blocks]
    for section in comparison.sections:
        rows = [row for row in section.rows if row.differs or not only_differences]
        cells = [(row.label, *(cell or ABSENT for cell in row.cells)) for row in rows]
        differing = frozenset(position for position, row in enumerate(rows) if row.differs)
        empty = Paragraph("No row differs." if section.rows else section.empty)
        yield section.title, [Table(("", *comparison.letters), cells, differing, "≠") if rows else empty]
    if any(row.differs for section in comparison.sections for row in section.rows):
        yield "", [Paragraph("≠ marks values that are not the same. It is no test of significance.")]
