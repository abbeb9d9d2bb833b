"""A comparison of sessions, as blocks and as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.op_findings import comparison_text as ops_sentence
from triage.analysis.answer.summary import summarise
from triage.analysis.session_diff import Comparison, compare
from triage.logs.open_any import open_reader
from triage.model.blocks import Block, Bullets, Paragraph, Table, under_subheadings, with_content
from triage.model.finding import Finding
from triage.model.serialization import encode
from triage.ops.comparison import Side, compare_trials, references_by_arm
from triage.report.plain_text import text_lines
from triage.report.report_data import Privacy, shown_path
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
            records = privacy.records(session, reader)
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


def with_ops(comparison: Comparison, folders: Sequence[Path | None]) -> Comparison:
    """The first session is held against each other one, arm by arm, up to the first difference."""
    found: list[Finding] = []
    for letter, ours, theirs in _pairs(comparison, folders):
        sides = (_name("A", ours), _name(letter, theirs))
        for finding in compare_trials("sessions", ours, theirs, not _was_edited(ours, theirs), sides):
            assert finding.pair
            found.append(replace(finding, text=ops_sentence(finding.pair, finding, sides)))
            if finding.call:
                notes = Bullets([*_own_differences("A", ours), *_own_differences(letter, theirs)])
                first = replace(found[-1], blocks=with_content([*finding.blocks, notes]))
                return replace(comparison, ops=first)
    # A pair that could not be compared must not hide behind one that agrees.
    least_compared = min(found, key=lambda one: bool(one.pair and one.pair.compared), default=None)
    return replace(comparison, ops=least_compared)


def _pairs(comparison: Comparison, folders: Sequence[Path | None]) -> Iterator[tuple[str, Side, Side]]:
    first, *others = (summary.session for summary in comparison.summaries)
    ours = references_by_arm(first)
    for letter, session, folder in zip(comparison.letters[1:], others, folders[1:], strict=True):
        theirs = references_by_arm(session)
        if not (folders[0] and folder and ours and theirs):
            continue
        shared = [(ours[arm], theirs[arm]) for arm in ours if arm in theirs]
        for left, right in shared or [(next(iter(ours.values())), next(iter(theirs.values())))]:
            yield letter, Side(first, folders[0], left), Side(session, folder, right)


def _was_edited(*sides: Side) -> bool:
    """Lines move when a file is edited."""
    ours, theirs = (
        {file.sha256 for file in side.session.provenance_of(side.trial).files if file.path.endswith(".py")}
        for side in sides
    )
    return ours != theirs


def _name(letter: str, side: Side) -> str:
    plan, trial = side.session.plan, side.trial
    arm = f" of {plan.label(trial.arm)}" if len(plan.arms) > 1 else ""
    return f"{letter} (trial {trial.number}{arm})"


def _own_differences(letter: str, side: Side) -> Iterator[str]:
    findings = (found for trial in side.session.trials for found in trial.findings)
    own = (found for found in findings if found.pair and found.pair.scope == "trials")
    if call := next((found.call for found in own if found.call), None):
        yield f"The trials of {letter} also differ from each other, first in {call.phrase}."
