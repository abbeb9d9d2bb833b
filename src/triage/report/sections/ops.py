"""What the op logs show: the first difference, the first nan, and the ops in flight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from triage.analysis.answer.op_findings import OpFindings, comparison_text, differing_ops, side_names
from triage.analysis.answer.summary import Summary
from triage.model.blocks import Block, Bullets, Paragraph, Table, table
from triage.model.ops import Op, OpPair, OpsInFlight
from triage.session.model import Session
from triage.text.humanize import as_sentence, listed

STATE_WORDS = {"equal": "", "first": "first difference", "unused": "differs, unused", "differs": "differs"}

_ROWS_AROUND = 3
_MOST_PROCESSES = 4


def ops(summary: Summary) -> Iterator[Block]:
    session = summary.session
    findings = summary.ops
    yield from _difference(session, findings)
    if findings.nan_text:
        yield Paragraph(as_sentence(findings.nan_text))
    yield from _in_flight(session)
    yield Bullets(_notes(session, findings))


def side_by_side(rows: Sequence[OpPair], sides: Sequence[str]) -> Table:
    """The rows nearest to the first difference."""
    first = next((position for position, row in enumerate(rows) if row.state == "first"), 0)
    near = rows[max(first - _ROWS_AROUND, 0) : first + _ROWS_AROUND + 1]
    cells = [
        (*_op_cells(op), _bits(row.left), _bits(row.right), STATE_WORDS[row.state])
        for row in near
        if (op := row.left or row.right)
    ]
    failing = [position for position, row in enumerate(near) if row.state == "first"]
    return table(
        ("Op", "Module", "Line", "Output", *sides, "Bits"), cells, failing, "▶", ("Output", "Module", "Bits")
    )


def _difference(session: Session, findings: OpFindings) -> Iterator[Block]:
    difference = findings.comparison and findings.comparison.difference
    if not (findings.comparison and difference):
        yield Paragraph(as_sentence(findings.text))
        return
    sides = side_names(session, findings.comparison)
    yield Paragraph(as_sentence(comparison_text(findings.comparison, sides)))
    yield Paragraph(difference.remedy or "")
    yield side_by_side(difference.rows, sides)


def _in_flight(session: Session) -> Iterator[Block]:
    stuck = (trial for trial in session.trials if trial.ops and trial.ops.in_flight)
    trial = min(stuck, key=lambda trial: not trial.failed, default=None)
    if trial is None or trial.ops is None:
        return
    processes = trial.ops.in_flight
    yield Paragraph(f"In trial {trial.number}, {processes[0].text}.")
    yield table(("State", "Op", "Module", "Line", "Output"), _queue_rows(processes[0]))
    yield Bullets([as_sentence(each.text) for each in processes[1:_MOST_PROCESSES] if each.text])


def _queue_rows(process: OpsInFlight) -> Iterator[tuple[str | None, ...]]:
    states = {
        "finished": process.finished[-_ROWS_AROUND:],
        "in flight": (process.op,) if process.op else (),
        "queued": process.queued[:_ROWS_AROUND],
        "not known to have finished": process.unsynchronized,
    }
    return ((state, *_op_cells(op)) for state, each in states.items() for op in each)


def _notes(session: Session, findings: OpFindings) -> list[str]:
    trials: dict[str, list[str]] = {}
    for trial in session.trials:
        for note in trial.ops.notes if trial.ops else ():
            trials.setdefault(note, []).append(str(trial.number))
    return [
        *filter(None, [differing_ops(session)]),
        *(findings.comparison.notes if findings.comparison else ()),
        *(
            f"{'Trials' if len(which) > 1 else 'Trial'} {listed(which)}: {note}"
            for note, which in trials.items()
        ),
    ]


def _op_cells(op: Op) -> tuple[str | None, ...]:
    return (
        op.op + (" (backward)" if op.backward and "backward" not in op.op else ""),
        op.module,
        op.location,
        op.output,
    )


def _bits(op: Op | None) -> str:
    return "not run" if op is None else op.hash or "no hash"
