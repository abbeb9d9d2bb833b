"""Reads the list of a `why`'s experiments."""

from collections.abc import Iterator
from dataclasses import dataclass

from triage.analysis.answer.search import AnswerReader
from triage.model.blocks import Block, table
from triage.model.search import SearchState
from triage.model.serialization import DecodeError, decode
from triage.session.model import Session
from triage.text.humanize import duration


@dataclass(frozen=True)
class Experiment:
    question: str
    # Such as `run` or `provoke`.
    command: str
    # Its session, from the folder of the `why`. Empty for the first, whose trials are that one's own.
    folder: str = ""
    # The first sentence of its answer, or of what it has so far.
    result: str = ""
    seconds: float = 0.0
    is_done: bool = False
    has_found: bool = False


def experiments_of(state: SearchState | None) -> tuple[Experiment, ...]:
    """A stranger's bundle may hold anything in the state's data."""
    try:
        return tuple(decode(Experiment, row) for row in state.data.get("experiments", ())) if state else ()
    except (DecodeError, TypeError):
        return ()


def _blocks(session: Session, state: SearchState) -> Iterator[Block]:
    experiments = experiments_of(state)
    rows = [(row.question, duration(min(max(row.seconds, 0), 1e9)), row.result) for row in experiments]
    found = (position for position, row in enumerate(experiments) if row.has_found)
    yield table(("Experiment", "Time", "Result"), rows, found, mark="▶")


READER = AnswerReader(found=lambda state: state.data.get("cause"), blocks=_blocks, takes_steps=True)
