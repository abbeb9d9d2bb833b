"""The Ops tab, and the first difference in a comparison."""

from dataclasses import replace
from pathlib import Path

import pytest
from console.driving import SMALL, console, watching
from console.staged_findings import TRAINING, differing_trials, first_difference, ops
from console.staging import Stage
from made_op_logs import stopped_in

from triage.analysis.session_diff import compare
from triage.console.screens.compare import CompareScreen
from triage.console.styled_text import width_of
from triage.console.views.blocks import block_lines
from triage.logs.open_any import read_summary
from triage.model.op_findings import comparison_finding
from triage.model.ops import OpComparison, OpPair, OpsInFlight

FOLDER = Path("session")


def difference_lines(found, sides, width, height):
    return block_lines(comparison_finding(found, sides).blocks, width, height)


def text_of(lines):
    return [" ".join("".join(span.text for span in line).split()) for line in lines]


async def test_a_difference_opens_on_its_ops_and_another_tab_brings_the_trials_back():
    async with watching(differing_trials(FOLDER).folder, SMALL) as user:
        await user.sees("on equal inputs", "use_deterministic_algorithms", "▶", "trial 1 trial 2")
        assert "Trials" not in user.text
        await user.press("end")
        await user.sees("A compiled region counts as one op.")
        await user.press("2")
        await user.sees("Trials", "2 pass")
        await user.press("7")
        await user.sees("▶")


async def test_a_session_without_op_logs_has_no_tab_and_says_how_to_get_one():
    stage = Stage(FOLDER)
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        assert "7 Ops" not in user.text
        await user.press("7")
        await user.sees("No finding has a tab there.", "--ops")


async def test_agreeing_trials_say_how_many_ops_were_compared():
    async with watching(differing_trials(FOLDER, OpComparison("trials", 1, 2, 9120)).folder) as user:
        assert "Trials" in user.text and "▶" not in user.text
        await user.sees("the same bits in 9,120")
        assert "7 Ops" not in user.text


async def test_unsynchronized_ops_and_the_first_nan_are_shown():
    stage, each = Stage(FOLDER, TRAINING), ops()
    stuck = OpsInFlight(finished=(each[0],), unsynchronized=tuple(each[1:3]), text="2 ops were enqueued")
    nan = replace(each[4], text="the first nan comes from `mm`")
    stage.begin("default")
    stage.record(stopped_in(stuck, 1, stage.now, nan))
    stage.end("hang", "no progress")
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        await user.sees("2 ops were enqueued", "▶ 4091 addmm", "▶ 4092 view", "▶ 4094 mm")


def test_runs_that_took_different_paths_show_each_ones_op():
    found, (shared, ours, theirs, extra) = first_difference(), ops(count=4)
    rows = (OpPair(shared, shared), OpPair(ours, theirs, "first"), OpPair(None, extra, "differs"))
    found = replace(found, difference=replace(found.difference, kind="path", rows=rows))
    _, _, left, right, only_right, *_ = text_of(difference_lines(found, ["A", "B"], 200, 20))
    assert left.startswith("▶ 4091 addmm") and f"{ours.hash} not run" in left
    assert right.startswith("▶ 4092 view") and f"not run {theirs.hash}" in right
    assert f"not run {extra.hash}" in only_right


@pytest.mark.parametrize(("width", "height"), [(76, 9), (76, 14), (100, 12), (156, 25)])
def test_the_first_difference_and_both_hashes_are_in_view_at_any_size(width, height):
    found = first_difference("a_very_long_name_" * 2)
    lines = difference_lines(found, ["card 3 (trial 1)", "card 7 (trial 2)"], width, height)
    first = found.difference.rows[9]
    (marked,) = (line for line in text_of(lines[:height]) if line.startswith("▶"))
    assert first.left.hash[:8] in marked and first.right.hash[:8] in marked
    assert max(map(width_of, lines)) <= width


async def test_a_comparison_shows_the_first_difference_between_two_sessions():
    summary = read_summary(differing_trials(FOLDER, OpComparison("trials", 1, 2, 9120)).folder)
    comparison = replace(compare([summary, summary]), ops=comparison_finding(first_difference(), "AB"))
    async with console(lambda: CompareScreen(comparison), SMALL) as user:
        await user.sees("The bits first differ", "_scaled_dot")
