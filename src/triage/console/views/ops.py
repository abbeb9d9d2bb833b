"""The Ops tab: the op that a trial is stuck in, the first difference between trials, and the first nan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from triage.analysis.answer.op_findings import comparison_text, difference_of, op_findings, side_names
from triage.console.styled_text import Line, Span, bullets, paragraph, section, stacked, wrap
from triage.console.view_state import ViewState
from triage.console.views.op_table import OpRow, op_table
from triage.model.ops import Op, OpComparison, OpPair, OpsInFlight, TrialOps
from triage.text.humanize import as_sentence, plural

ABOUT = (
    "Ops: what the op logs show. In a comparison each row is an op, with the hash of its outputs in two "
    "trials: ▶ is the first difference that matters, ≠ a later one, and ~ one that no later op uses. "
    "At a hang or an error, ▶ is the op in flight, ✓ has finished, and · was queued behind it. "
    "On ttnn, any op with a ? may be the one."
)
# A sign, the style of the row, and that of its hashes.
_PAIR_MARKS = {
    "equal": ("", "", "dim"),
    "unused": ("~", "dim", ""),
    "first": ("▶", "bold changed selected", ""),
    "differs": ("≠", "", "changed"),
}
_KINDS = {
    "equal-inputs": "equal inputs gave other bits",
    "unseeded": "random numbers with no seed",
    "outside": "an input came from outside the framework",
    "path": "the two runs took different paths",
    "unknown": "its inputs could not all be compared",
}
_MOST_PROCESSES = 8
_HASH_DIGITS = 8


def ops(state: ViewState, width: int, height: int) -> list[Line]:
    own, findings = (state.trial.ops if state.trial else None) or TrialOps(), op_findings(state.session)
    selected = difference_of(state.session, state.trial) if state.trial and state.selection.trial else None
    comparison = selected or findings.comparison
    nan = own.first_nan.text if own.first_nan else findings.nan_text
    blocks = [
        *(_in_flight(each, width, height) for each in own.in_flight[:_MOST_PROCESSES]),
        paragraph(as_sentence(nan), width, "bold warn") if nan else [],
    ]
    if comparison and comparison.difference:
        # The conclusion, just above, usually has the sentence. Twice, it would leave no room for the ops.
        is_told = comparison.difference.op.text.lower() in state.summary.conclusion.headline.lower()
        sides = side_names(state.session, comparison)
        blocks.append(difference_lines(comparison, sides, width, height, brief=is_told))
    elif findings.text:
        blocks.append(paragraph(as_sentence(findings.text), width))
    notes = list(dict.fromkeys([*own.notes, *(comparison.notes if comparison else ())]))
    return stacked(
        stacked(*blocks) or paragraph(_why_empty(state), width, "dim"),
        section("Notes on the op logs", bullets(notes, width, "warn", "!")),
    )


def difference_lines(
    comparison: OpComparison, sides: Sequence[str], width: int, height: int, brief: bool = False
) -> list[Line]:
    sentence = paragraph(as_sentence(comparison_text(comparison, sides)), width, "bold")
    if (difference := comparison.difference) is None:
        return sentence
    kind = [Span("First difference: ", "heading"), Span(_KINDS[difference.kind], "bold")]
    text = wrap(kind, width) if brief else sentence
    remedy = wrap([Span("Remedy: ", "heading"), Span(difference.remedy)], width) if difference.remedy else []
    rows = [row for pair in difference.rows for row in _pair_rows(pair)]
    return _under([*text, *remedy], rows, sides, width, height)


def _pair_rows(pair: OpPair) -> Iterator[OpRow]:
    """Where the two runs called different ops, each gets a row."""
    (sign, style, accent), left, right = _PAIR_MARKS[pair.state], pair.left, pair.right
    if left and right and (left.op, left.location) == (right.op, right.location):
        yield OpRow(sign, left, style, [_hash(left), _hash(right)], accent)
        return
    if left:
        yield OpRow(sign, left, style, [_hash(left), "not run"], accent)
    if right:
        yield OpRow(sign, right, style, ["not run", _hash(right)], accent)


def _hash(op: Op) -> str:
    return (op.hash or "–")[:_HASH_DIGITS]


def _in_flight(found: OpsInFlight, width: int, height: int) -> list[Line]:
    groups = (
        ("✓", found.finished, "dim", "finished"),
        ("▶", (found.op,) if found.op else (), "bold warn selected", "in flight"),
        ("?", found.unsynchronized, "warn", "not confirmed"),
        ("·", found.queued, "", "queued"),
    )
    rows = [OpRow(sign, op, style, [word]) for sign, each, style, word in groups for op in each]
    return _under(paragraph(as_sentence(found.text), width, "bold"), rows, ["state"], width, height)


def _under(
    text: list[Line], rows: list[OpRow], headings: Sequence[str], width: int, height: int
) -> list[Line]:
    """The earliest rows are left out if they would push the marked one out of view."""
    if not rows:
        return text
    marked = next((at for at, row in enumerate(rows) if row.sign in ("▶", "?")), len(rows))
    room = height - len(text) - 1
    before = max(room - min(len(rows) - marked, max(room // 3, 1)), 1)
    return [*text, *op_table(rows[max(marked - before, 0) :], headings, width)]


def _why_empty(state: ViewState) -> str:
    trial, session = state.trial, state.session
    count = f"Trial {trial.number} ran {plural(trial.ops.count, 'op')}. " if trial and trial.ops else ""
    if session.plan.ops == "log":
        return f"{count}At a hang or an error, the op in flight is named here. --ops hash compares bits too."
    return f"{count}Once two trials have ended, the first op whose bits differ is named here."
