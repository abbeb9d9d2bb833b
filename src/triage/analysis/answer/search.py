"""A search's answer as a finding. All that is particular to a kind of search comes from its folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from triage.model.blocks import Block, Code, Paragraph
from triage.model.finding import ANSWER, Finding
from triage.model.next_step import NextStep
from triage.model.plan import Arm, Plan
from triage.model.search import SearchState
from triage.model.search_table import SEARCHES, search_part
from triage.session.model import Session

TOPIC = "Search"


@dataclass(frozen=True)
class AnswerReader:
    """How one kind of search is read. The defaults show a search of an unknown kind by its sentence."""

    # Gives the JSON's `search.found`, once there is an answer.
    found: Callable[[SearchState], object] = lambda state: None
    blocks: Callable[[Session, SearchState], Iterable[Block]] = lambda session, state: ()
    # Offers this search as a next step, given the arm that fails and those that do not.
    offer: Callable[[Plan, Arm, Sequence[Arm]], NextStep | None] = lambda plan, failing, clean: None
    # It takes the safe next steps by itself, which leaves the others to the user.
    takes_steps: bool = False
    # Gives the arm from which the next steps go on, once this search has ended.
    next_arm: Callable[[Plan, SearchState], Arm | None] = lambda plan, state: None
    # Gives the options that those steps need as well.
    next_options: Callable[[SearchState], Mapping[str, Any]] = lambda state: {}
    # Gives the exit status, from the search's own.
    exit_status: Callable[[str], int] = lambda status: {"found": 0, "cannot-run": 125}.get(status, 1)


def reader_of(kind: str) -> AnswerReader:
    return search_part(kind, "reading").READER if kind in SEARCHES else AnswerReader()


def search_findings(session: Session) -> Iterator[Finding]:
    """Yields the answer, or the best so far. It is worked out on reading, so the journal holds no table."""
    search, state = session.plan.search, session.search
    # A search that has stored findings has its answer among them.
    if search and state and not session.findings.get(search.kind):
        blocks = (*_lead(state), *reader_of(search.kind).blocks(session, state))
        text = state.text[:1].lower() + state.text[1:].partition("\n")[0].removesuffix(".")
        yield Finding(search.kind, text, ANSWER, topic=TOPIC, blocks=blocks)


def _lead(state: SearchState) -> Iterator[Block]:
    if state.failure:
        yield Paragraph(f"The failure that it searched for: {state.failure}. The counts are of it alone.")
    if state.command:
        yield Paragraph(
            "To run the answer by hand:" if state.status == "found" else "The best so far, by hand:"
        )
        yield Code(state.command, "sh")
