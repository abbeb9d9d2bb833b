"""Reads a diff's answer. The rest of it is stored as findings."""

from triage.analysis.answer.search import AnswerReader

READER = AnswerReader(
    found=lambda state: state.data.get("places"),
    exit_status=lambda status: {"none": 0, "found": 1}.get(status, 125),
)
