"""The Ops tab, and the first difference in a comparison."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from console.driving import SMALL, console, watching
from console.staged_findings import TRAINING, differing_trials, first_difference, ops
from console.staging import Stage

from triage.analysis.session_diff import compare
from triage.console.screens.compare import CompareScreen
from triage.console.styled_text import width_of
from triage.console.views.ops import difference_lines
from triage.logs.open_any import read_summary
from triage.model.journal import OpsRead
from triage.model.ops import DifferenceKind, OpComparison, OpPair, OpsInFlight, TrialOps

FOLDER = Path("session")


def text_of(lines):
    return [" ".join("".join(span.text for span in line).split()) for line in lines]


async def test_a_difference_opens_on_its_ops_and_another_tab_brings_the_trials_back():
    async with watching(differing_trials(FOLDER).folder, SMALL) as user:
        await user.sees(
            "equal inputs gave other bits", "use_deterministic_algorithms", "▶", "trial 1 trial 2"
        )
        assert "Trials" not in user.text
        await user.press("end")
        await user.sees("A compiled region counts as one op.")
        await user.press("2")
        await user.sees("Trials", "2 pass")
        await user.press("7")
        await user.sees("First difference")


async def test_a_session_without_op_logs_has_no_tab_and_says_how_to_get_one():
    stage = Stage(FOLDER)
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        assert "7 Ops" not in user.text
        await user.press("7")
        await user.sees("No finding has a tab there.", "--ops")


async def test_agreeing_trials_say_how_many_ops_were_compared():
    async with watching(differing_trials(FOLDER, OpComparison("trials", 1, 2, 9120)).folder) as user:
        assert "Trials" in user.text and "First difference" not in user.text
        await user.press("7")
        await user.until(lambda: "the same bits in 9,120" in user.pane("tabs"))


async def test_unsynchronized_ops_and_the_first_nan_are_shown():
    stage, each = Stage(FOLDER, TRAINING), ops()
    stuck = OpsInFlight(finished=(each[0],), unsynchronized=tuple(each[1:3]), text="2 ops were enqueued")
    nan = replace(each[4], text="the first nan comes from `mm`")
    stage.begin("default")
    stage.record(OpsRead(stage.now, 1, TrialOps(3, in_flight=(stuck,), first_nan=nan)))
    stage.end("hang", "no progress")
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        await user.sees(
            "2 ops were enqueued.", "? 4091 addmm", "? 4092 view", "The first nan comes from `mm`."
        )


@pytest.mark.parametrize("kind", get_args(DifferenceKind))
def test_every_kind_of_difference_has_a_heading(kind):
    found = first_difference()
    found = replace(found, difference=replace(found.difference, kind=kind))
    assert text_of(difference_lines(found, ["A", "B"], 76, 9, brief=True))[0].startswith("First difference: ")


def test_runs_that_took_different_paths_show_each_ones_op():
    found, (shared, ours, theirs, extra) = first_difference(), ops(count=4)
    rows = (OpPair(shared, shared), OpPair(ours, theirs, "first"), OpPair(None, extra, "differs"))
    found = replace(found, difference=replace(found.difference, kind="path", rows=rows))
    *_, left, right, only_right = text_of(difference_lines(found, ["A", "B"], 200, 20))
    assert left.startswith("▶ 4091 addmm") and left.endswith(f"{ours.hash[:8]} not run")
    assert right.startswith("▶ 4092 view") and right.endswith(f"not run {theirs.hash[:8]}")
    assert only_right.endswith(f"not run {extra.hash[:8]}")


@pytest.mark.parametrize(("width", "height"), [(76, 9), (76, 14), (100, 12), (156, 25)])
def test_the_first_difference_and_both_hashes_are_in_view_at_any_size(width, height):
    found = first_difference("a_very_long_name_" * 2)
    lines = difference_lines(found, ["card 3 (trial 1)", "card 7 (trial 2)"], width, height, brief=True)
    first = found.difference.rows[9]
    (marked,) = (line for line in text_of(lines[:height]) if line.startswith("▶"))
    assert marked.endswith(f"{first.left.hash[:8]} {first.right.hash[:8]}")
    assert max(map(width_of, lines)) <= width


async def test_a_comparison_shows_the_first_difference_between_two_sessions():
    summary = read_summary(differing_trials(FOLDER, OpComparison("trials", 1, 2, 9120)).folder)
    comparison = replace(compare([summary, summary]), ops=first_difference(), op_sides=("A", "B"))
    async with console(lambda: CompareScreen(comparison), SMALL) as user:
        await user.sees("Between A and B, the bits first differ", "▶ _scaled_dot_product")
