"""Reads what a provocation has tried and found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from triage.analysis.answer.search import AnswerReader
from triage.model.blocks import Block, table
from triage.model.search import SearchState
from triage.model.serialization import DecodeError, decode, encode
from triage.searches.tables import rate_cells
from triage.session.model import Session

_CARRIED = {"provoke": str, "ops": str, "same-digests": bool, "stall": int, "startup": int}


@dataclass(frozen=True)
class Tried:
    arm: str
    failed: int
    trials: int


@dataclass(frozen=True)
class Place:
    way: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Answer:
    tried: tuple[Tried, ...] = ()
    places: tuple[Place, ...] = ()
    # The options with which any other command sees the failure too.
    options: Mapping[str, Any] = field(default_factory=dict)


def _answer(state: SearchState) -> Answer:
    try:
        return decode(Answer, state.data)
    except DecodeError:
        return Answer()


def _options(state: SearchState) -> dict[str, Any]:
    """A stranger's bundle may hold anything here."""
    options = _answer(state).options
    return {
        key: options[key] for key, kind in _CARRIED.items() if isinstance(options.get(key, ...), kind | None)
    }


def _blocks(session: Session, state: SearchState) -> Iterator[Block]:
    tried = _answer(state).tried
    rows = [(row.arm, *rate_cells(row.failed, row.trials)) for row in tried]
    marked = (position for position, row in enumerate(tried) if row.arm == state.arm)
    yield table(("Tried", "Failed", "95% interval"), rows, marked, optional=("95% interval",), mark="▶")


READER = AnswerReader(
    found=lambda state: encode(_answer(state).places),
    blocks=_blocks,
    next_arm=lambda plan, state: plan.arm(state.arm or ""),
    next_options=_options,
)
