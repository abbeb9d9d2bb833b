"""The ops around a difference, side by side."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

from triage.model.ops import OpPair
from triage.ops.checks.difference.alignment import Alignment

_AROUND = 8


def rows_around(alignment: Alignment, row: int, right_row: int | None = None) -> tuple[OpPair, ...]:
    """`row` is the left op that differs first. Give `right_row` if only the right run has that op."""
    rows = range(max(row - _AROUND, 0), min(row + _AROUND + 1, len(alignment.left)))
    places = list(_places(alignment, rows))
    first = (row, int(alignment.partner[row])) if right_row is None else (-1, right_row)
    if first not in places:
        places.insert(places.index((row, int(alignment.partner[row]))), first)
    middle = places.index(first)
    before = (_pair(alignment, *place) for place in places[max(middle - _AROUND, 0) : middle])
    return (
        *map(_as_passed_over, before),
        replace(_pair(alignment, *first), state="first"),
        *(_pair(alignment, *place) for place in places[middle + 1 : middle + _AROUND + 1]),
    )


def first_differing_output(alignment: Alignment, row: int) -> int:
    """Its position among the op's outputs."""
    outputs = alignment.left.outputs.of(row)
    return next((each - outputs.start for each in outputs if alignment.outputs.differs[each]), 0)


def _as_passed_over(pair: OpPair) -> OpPair:
    return replace(pair, state="unused") if pair.left and pair.right and pair.state == "differs" else pair


def _places(alignment: Alignment, rows: range) -> Iterator[tuple[int, int]]:
    """A left row and a right row, or -1. What only the right run has follows the op that it ran after."""
    for row in rows:
        partner = int(alignment.partner[row])
        yield row, partner
        following = range(partner + 1, len(alignment.right)) if partner >= 0 else ()
        alone = takewhile(lambda each: alignment.right_partner[each] < 0, following)
        yield from ((-1, each) for each in islice(alone, _AROUND // 2))


def _pair(alignment: Alignment, row: int, partner: int) -> OpPair:
    left, right = alignment.left, alignment.right
    if row < 0 or partner < 0:
        return OpPair(
            left.op(row) if row >= 0 else None, right.op(partner) if partner >= 0 else None, "differs"
        )
    output = first_differing_output(alignment, row)
    differs = any(alignment.outputs.differs[each] for each in left.outputs.of(row))
    return OpPair(left.op(row, output), right.op(partner, output), "differs" if differs else "equal")
