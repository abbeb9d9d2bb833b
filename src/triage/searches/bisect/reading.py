"""Reads a bisect's answer. It is never offered, since only the user knows a good commit."""

from triage.analysis.answer.search import AnswerReader
from triage.searches.tables import tried_blocks

READER = AnswerReader(
    found=lambda state: state.commit,
    blocks=lambda session, state: tried_blocks(session, state, "commit", "the bad end"),
)
