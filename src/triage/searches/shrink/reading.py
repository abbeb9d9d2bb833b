"""Reads a shrink's answer."""

from triage.analysis.answer.search import AnswerReader
from triage.searches.shrink.offer import offer
from triage.searches.tables import tried_blocks

READER = AnswerReader(
    found=lambda state: state.data.get("tests", state.values),
    blocks=lambda session, state: tried_blocks(session, state, "setting", "the original"),
    offer=offer,
    next_arm=lambda plan, state: None if plan.settings.get("tests") else plan.arm(state.arm or ""),
)
