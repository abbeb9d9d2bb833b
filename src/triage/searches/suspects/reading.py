"""Reads which suspects changed the failure, and what that implies."""

from collections.abc import Iterator

from triage.analysis.answer.search import AnswerReader
from triage.model.blocks import Block, Bullets, table
from triage.model.next_step import NextStep
from triage.model.search import SearchState
from triage.searches.tables import rate_cells
from triage.session.model import Session

# In the order of the table.
_EFFECT_WORDS = {
    "vanishes": "vanishes",
    "more-frequent": "more frequent",
    "changes": "another form",
    "open": "not decided",
    "dropped": "none shown",
    "cannot-run": "cannot run",
}


def _blocks(session: Session, state: SearchState) -> Iterator[Block]:
    suspects = sorted(state.suspects, key=lambda suspect: list(_EFFECT_WORDS).index(suspect.effect))
    rows = [
        (
            suspect.name,
            *rate_cells(suspect.failed, suspect.valid),
            _EFFECT_WORDS[suspect.effect],
            suspect.switch,
        )
        for suspect in suspects
    ]
    yield table(
        ("Suspect", "Failed", "95% interval", "Effect", "Switch"),
        [("baseline", *rate_cells(state.start_failed, state.start_valid), "", ""), *rows],
        (row for row, suspect in enumerate(suspects, 1) if suspect.matters),
        optional=("95% interval", "Switch"),
        mark="▶",
    )
    yield Bullets([f"{suspect.name}: {suspect.implies}" for suspect in suspects if suspect.implies])


READER = AnswerReader(
    found=lambda state: [suspect.name for suspect in state.suspects if suspect.matters],
    blocks=_blocks,
    offer=lambda plan, failing, clean: NextStep(
        "Find a switch that makes it go away", "suspects", arm=failing
    ),
    next_arm=lambda plan, state: plan.arms[0],
)
