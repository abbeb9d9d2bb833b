"""Makes findings about ops, with their tables. The checks and the migration of old journals share it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import indent
from typing import Any

from triage.model.blocks import Block, Bullets, Code, Folded, Table, table, with_content
from triage.model.finding import CAUSE, DETAIL, Finding
from triage.model.ops import Op, OpComparison, OpPair, OpsInFlight, TrialPair

TOPIC = "Ops"
# The kinds that readers look for, and that redaction therefore keeps.
IN_FLIGHT, FIRST_NAN, EQUAL_INPUTS = "op-in-flight", "first-nan", "equal-inputs"
CHANGES_BITS, INACCURATE, LEAVES_REFERENCE = "changes-bits", "inaccurate", "leaves-reference"
# It says how many ops `twice` or `golden` could check, if they could check any.
OPS_CHECKED = "ops-checked"
OP_KINDS = (IN_FLIGHT, FIRST_NAN, EQUAL_INPUTS, CHANGES_BITS, INACCURATE, LEAVES_REFERENCE, OPS_CHECKED)

_COLUMNS, _OPTIONAL = ("#", "Op", "Module", "Line", "Output"), ("Output", "Module", "#", "Bits")
_STATES = {"equal": "", "first": "first difference", "unused": "differs, unused", "differs": "differs"}
_ROWS_AROUND = 3
_MOST_CALLS = 4


def op_finding(kind: str, op: Op | None, priority: int = CAUSE, **fields: Any) -> Finding:
    """Make a finding at an op's line. Unless they are given, its text and its one row are the op's."""
    if op:
        place = {"file": op.file, "line": op.line, "op": op.op, "module": op.module, "rank": op.rank}
        fields = {"text": op.text, "blocks": (ops_table([op]),), **place, **fields}
    return Finding(kind, priority=priority, topic=TOPIC, call=op, **fields)


def ops_table(ops: Sequence[Op]) -> Table:
    """Make a table that marks the last op."""
    return table(_COLUMNS, map(_cells, ops), [len(ops) - 1], "▶", _OPTIONAL)


def rerun_with(ops: str, purpose: str) -> dict[str, Any]:
    """Return the `data` by which a finding offers a run with another `--ops` as the next step."""
    return {"rerun": {"ops": ops, "purpose": purpose}}


def in_flight_finding(process: OpsInFlight) -> Finding:
    """Say where one process's ops stood. It is a detail, since the trial's failure says it too."""
    # If several are unsynchronized, `op` stands for them all, and is not one more.
    is_one = process.op is not None and len(process.unsynchronized) < 2
    states = {
        "finished": process.finished,
        "in flight": (process.op,) if process.op and is_one else (),
        "not known to have finished": () if is_one else process.unsynchronized,
        "queued": process.queued,
    }
    rows = [(*_cells(op), state) for state, ops in states.items() for op in ops]
    stuck = range(len(process.finished), len(rows) - len(process.queued))
    blocks = with_content(
        [
            *_near(table((*_COLUMNS, "State"), rows, stuck, "▶", _OPTIONAL)),
            _arguments([*states["in flight"], *states["not known to have finished"]]),
        ]
    )
    fields = {"text": process.text, "rank": process.rank, "blocks": blocks, "data": {"pid": process.pid}}
    return op_finding(IN_FLIGHT if stuck else "no-op-in-flight", process.op, DETAIL, **fields)


def comparison_finding(comparison: OpComparison, sides: Sequence[str] = ()) -> Finding:
    """State a comparison, also one that found no difference. `sides` head the two columns of hashes."""
    numbers, found = (comparison.left, comparison.right), comparison.difference
    pair = TrialPair(
        comparison.scope,
        *numbers,
        comparison.compared,
        passed_over=comparison.passed_over,
        has_gaps=comparison.has_gaps,
    )
    rows = _side_by_side(found.rows if found else (), sides or [f"trial {number}" for number in numbers])
    blocks = with_content([*_near(rows), Bullets(comparison.notes)])
    fields: dict[str, Any] = {"pair": pair, "trials": numbers, "blocks": blocks}
    if found:
        # Arms and cards may compute other bits on purpose.
        is_failure = pair.scope == "trials"
        return op_finding(
            found.kind, found.op, remedy=found.remedy, is_failure=is_failure, data=found.data, **fields
        )
    if pair.compared:
        return op_finding("same-bits", None, DETAIL, text="two trials gave the same bits", **fields)
    return op_finding("not-compared", None, DETAIL, text="two trials' bits were not compared", **fields)


def _arguments(ops: Sequence[Op]) -> Code:
    """Show the whole calls of the latest few, which are the first thing that a maintainer asks for."""
    calls = dict.fromkeys(
        f"{op.op}(  # {op.location}\n{indent(op.arguments, '    ')}\n)" for op in ops if op.arguments
    )
    return Code("\n".join([*calls][-_MOST_CALLS:]))


def _side_by_side(pairs: Sequence[OpPair], sides: Sequence[str]) -> Table:
    """Make a row of each pair, or two where the runs called different ops."""
    rows: list[tuple[object, ...]] = []
    for pair in pairs:
        left, right = pair.left, pair.right
        is_same_op = left and right and (left.op, left.location) == (right.op, right.location)
        for ours, theirs in [(left, right)] if is_same_op else [(left, None), (None, right)]:
            if op := ours or theirs:
                rows.append((*_cells(op), _bits(ours), _bits(theirs), _STATES[pair.state]))
    first = (position for position, row in enumerate(rows) if row[-1] == _STATES["first"])
    return table((*_COLUMNS, *sides, "Bits"), rows, first, "▶", _OPTIONAL)


def _near(whole: Table) -> Iterator[Block]:
    """Yield the rows near the marked ones, or else the last ones, and all of them folded."""
    marked = whole.failing or {len(whole.rows)}
    start = max(min(marked) - _ROWS_AROUND, 0)
    rows = whole.rows[start : max(marked) + _ROWS_AROUND + 1]
    yield replace(whole, rows=rows, failing=frozenset(position - start for position in whole.failing))
    if len(rows) < len(whole.rows):
        yield Folded("More of the ops around it", [whole])


def _cells(op: Op) -> tuple[object, ...]:
    name = op.op + (" (backward)" if op.backward and "backward" not in op.op else "")
    return op.number, name, op.module, op.location, op.output


def _bits(op: Op | None) -> str:
    return "not run" if op is None else op.hash or "no hash"
