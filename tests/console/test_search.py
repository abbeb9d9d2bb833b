"""A search's screen, and plans with many arms."""

from dataclasses import replace
from pathlib import Path

from console.driving import SMALL, watching
from console.staged_findings import SEARCHES, flag, peak, searching
from console.staging import PLAN, Stage

from triage.console.views.charts.belief import belief_lines
from triage.model.journal import SearchUpdated
from triage.model.plan import Arm
from triage.model.requests import Request
from triage.model.search import Search, SearchState
from triage.model.serialization import encode
from triage.searches.why.reading import Experiment
from triage.session.inbox import take_requests

FOLDER = Path("session")


def bright_columns(belief):
    (line,) = belief_lines([belief], 84, 1)
    return sum(len(span.text) for span in line if span.style == "accent")


def test_the_picture_narrows_with_the_belief():
    flat, wide, narrow = (bright_columns(peak("batch", 23, spread)) for spread in (1e9, 5, 0.2))
    assert flat > 2 * wide > 10 * narrow > 0


def test_of_twenty_factors_those_that_the_failure_needs_come_first():
    beliefs = [flag(f"flag{at}", 0.97 if at in (11, 19) else 0.1) for at in range(20)]
    lines = belief_lines(beliefs, 76, 8)
    assert [line[0].text for line in lines[:3]] == ["flag11", "flag19", "flag0"] and len(lines) == 20


async def test_why_lists_an_experiment_that_has_no_result_yet():
    stage = Stage(Path("sessions/tonight"), replace(PLAN, arms=PLAN.arms[:1], search=Search("why")))
    experiments = encode([Experiment("Run it as it is", "run")])
    stage.record(SearchUpdated(stage.now, SearchState("searching", "", data={"experiments": experiments})))
    with stage.recording():
        async with watching(stage.folder, SMALL, stage.now) as user:
            await user.sees("◐ 1 Run it as it is", "Running.")


async def test_a_search_of_many_arms_has_only_the_keys_that_suit_it():
    stage = searching(FOLDER, "shrink", trials=120)
    with stage.recording():
        async with watching(FOLDER, SMALL, stage.now) as user:
            await user.sees(
                "120 trials, at most 2000", "about 35 trials and 4 min left", "far batch=24 --fused (41%)"
            )
            await user.press("t", "r", "a", "V", "x")
            requests = []
            await user.until(lambda: requests.extend(take_requests(FOLDER)) or requests)
            assert requests == [Request("stop")]
            await user.press("?")
            await user.sees("Stop the trial and the plan")
            assert "next arm" not in user.text


async def test_at_the_cap_a_key_goes_on():
    stage = searching(FOLDER, "bisect", replace(SEARCHES["bisect"], status="capped"))
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        await user.sees("out of trials", "Best so far 5e1f0c2a9b", "e Go on with the search: triage resume")
        # So that the request starts no recorder.
        with stage.recording():
            await user.press("e")
            requests = []
            await user.until(lambda: requests.extend(take_requests(FOLDER)) or requests)
    assert requests == [Request("resume", number=2000)]


async def test_of_64_arms_those_that_failed_come_first():
    arms = tuple(Arm(f"size={size}", {"size": str(size)}) for size in range(64))
    stage = Stage(FOLDER, replace(PLAN, arms=arms, trials=1))
    for size, arm in enumerate(arms):
        stage.begin(arm.name)
        stage.end(*(("hang", "no progress") if size in (40, 63) else ()))
    stage.finish()
    async with watching(FOLDER, SMALL) as user:
        rows = user.pane("arms").splitlines()
        assert [row.split()[1] for row in rows[1:4]] == ["size=40", "size=63", "size=0"]
