"""Reads a shrink's answer."""

from triage.analysis.answer.search import AnswerReader
from triage.model.plan import Arm, Plan
from triage.model.search import SearchState
from triage.searches.shrink.offer import offer
from triage.searches.tables import tried_blocks


def _next_arm(plan: Plan, state: SearchState) -> Arm | None:
    """Of tests, only one that fails alone now and then leaves a question."""
    if plan.settings.get("tests"):
        return plan.arms[0] if state.data.get("is_flaky") else None
    return plan.arm(state.arm or "")


READER = AnswerReader(
    found=lambda state: state.data.get("tests", state.values),
    blocks=lambda session, state: tried_blocks(session, state, "setting", "the original"),
    offer=offer,
    next_arm=_next_arm,
)
