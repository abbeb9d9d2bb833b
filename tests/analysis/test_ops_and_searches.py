"""Op findings and searches in the conclusion, the exit status and the JSON."""

from dataclasses import replace

import pytest
from made_op_logs import compared
from simulated_sessions import simulate

from triage.analysis.answer.summary import summarise
from triage.model.ops import Op, OpComparison, OpDifference
from triage.model.search import Search, SearchState
from triage.report.summary_json import summary_json
from triage.session.replay import apply

OP = Op("index_add", "/w/train.py", 57, shape=(4, 8), text="the bits first differ in `index_add`")


@pytest.mark.parametrize(
    ("scope", "same_digests", "kind", "status"),
    [
        ("trials", False, "digests-vary", 1),
        ("arms", False, "no-failures", 0),
        ("arms", True, "digests-vary", 1),
    ],
)
def test_op_hashes_count_as_digests_do(scope, same_digests, kind, status):
    session = simulate(lambda arm, index: False, trials=2, ops="hash", same_digests=same_digests)
    comparison = OpComparison(scope, 1, 2, 9, OpDifference(OP, "equal-inputs"))
    summary = summarise(apply(session, compared(comparison)))
    data = summary_json(summary)
    assert (summary.conclusion.kind, summary.exit_status) == (kind, status)
    assert (data["first_difference"]["shape"], data["first_nan"], data["search"]) == ([4, 8], None, None)


@pytest.mark.parametrize(
    ("state", "found", "status"),
    [("found", {"batch": "24"}, 0), ("capped", None, 1), ("none", None, 1), ("cannot-run", None, 125)],
)
def test_a_search_leads_with_its_own_sentence_and_exits_by_its_answer(state, found, status):
    session = simulate(lambda arm, index: arm == "a", trials=2)
    schedule = replace(session.schedule, plan=replace(session.plan, search=Search("shrink")))
    search = SearchState(state, "It needs batch=24", values={"batch": "24"})
    summary = summarise(replace(session, schedule=schedule, search=search))
    assert (summary.conclusion.text, summary.exit_status) == ("It needs batch=24.", status)
    assert summary_json(summary)["search"]["found"] == found
    assert [step.command for step in summary.next_steps] == (["resume"] if state == "capped" else [])
