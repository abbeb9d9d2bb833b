"""Whole screens against tests/console/snapshots.

UPDATE_SNAPSHOTS=1 rewrites them, and SNAPSHOT_PICTURES=DIR also saves each as an SVG to look at.
"""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from console.driving import LARGE, SMALL, console, watching
from console.staged_findings import differing_trials, searching, stuck_in_an_op
from console.staging import ETH, FLIPPED, GOOD, PLAN, Stage

from triage.analysis.session_diff import compare
from triage.console.screens import launcher
from triage.console.screens.compare import CompareScreen
from triage.console.screens.form import FormScreen
from triage.console.starting import StartPlace
from triage.logs.open_any import read_summary
from triage.model.journal import MemorySample, SearchUpdated, TrialEnded, WorkerEnded, WorkerStarted
from triage.model.plan import Job
from triage.model.search import Search, SearchState
from triage.model.serialization import encode
from triage.planning.catalog import find_repros
from triage.searches.why.reading import Experiment
from triage.session.listing import remember_conclusion

SNAPSHOTS = Path(__file__).with_name("snapshots")
pytestmark = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x48"])


@pytest.fixture(autouse=True)
def sessions_in_their_usual_place(tmp_path, monkeypatch, plain_surroundings):
    """Else a next step's command would name the test's own folder."""
    monkeypatch.setenv("TRIAGE_SESSIONS", str(tmp_path / "sessions"))


async def assert_snapshot(user, name):
    await user.settled()
    name = f"{name}-{user.app.size.width}x{user.app.size.height}"
    if folder := os.environ.get("SNAPSHOT_PICTURES"):
        Path(folder, f"{name}.svg").write_text(user.app.export_screenshot())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / f"{name}.txt").write_text(user.text)
    assert user.text == (SNAPSHOTS / f"{name}.txt").read_text()


def ended_session(name, hangs=(388, 0, 141, 502, 77, 0, 264, 590, 0, 215), firmware="18.5.0"):
    stage = Stage(Path("sessions", name), firmware=firmware)
    stage.rounds(hangs)
    stage.finish()
    return stage


async def test_running(size):
    stage = Stage(Path("sessions/tonight"))
    stage.rounds([0, 0])
    stage.begin(ETH)
    stage.iterate(430, {2: 24.0, 161: 40.0})
    with stage.recording():
        async with watching(stage.folder, size, stage.now) as user:
            await assert_snapshot(user, "running")


async def test_stalled(size):
    stage = Stage(Path("sessions/tonight"))
    stage.rounds([388, 0, 141, 502])
    stage.begin(ETH)
    stage.iterate(413, {161: 40.0})
    stage.stall()
    with stage.recording():
        async with watching(stage.folder, size, stage.now + 11.5) as user:
            await assert_snapshot(user, "stalled")


@pytest.mark.parametrize("count", [8, 64])
async def test_workers(size, count):
    stage = Stage(Path("sessions/tonight"), replace(PLAN, devices="all", trials=2 * count))
    stage.on_cards(count)
    stage.stall()
    stage.record(
        TrialEnded(stage.now, 3, "hang", "loop", "no progress for 90 s"),
        WorkerEnded(stage.now, 3, "halted", "The reset failed."),
    )
    with stage.recording():
        async with watching(stage.folder, size, stage.now + 11.5) as user:
            await assert_snapshot(user, f"workers-{count}")


async def test_an_odd_card(size):
    stage = Stage(Path("sessions/tonight"), replace(PLAN, arms=PLAN.arms[:1], devices="all", trials=48))
    for card in range(1, 9):
        stage.record(WorkerStarted(stage.now, card, "box", 4000 + card, card, str(card - 1)))
        for _ in range(6):
            stage.begin(ETH, card)
            stage.end(*(("hang", "no progress for 90 s") if card == 6 else ()))
        stage.record(WorkerEnded(stage.now, card, "finished", ""))
    stage.finish()
    async with watching(stage.folder, size) as user:
        await assert_snapshot(user, "odd-card")


async def test_mismatched(size):
    stage = Stage(Path("sessions/tonight"))
    stage.rounds([0])
    stage.begin(ETH)
    stage.iterate(600, flip_at=300)
    stage.end(
        "mismatch", f"digest {FLIPPED} at iteration 300 is the odd one out (1 check, against 11 of {GOOD})"
    )
    stage.finish()
    async with watching(stage.folder, size) as user:
        await user.press("D")
        await user.sees("digest change at iteration 300")
        await assert_snapshot(user, "mismatched")


async def test_ended(size):
    async with watching(ended_session("tonight").folder, size) as user:
        await assert_snapshot(user, "ended")


async def test_first_difference(size):
    async with watching(differing_trials(Path("sessions/tonight")).folder, size) as user:
        await assert_snapshot(user, "ops-difference")


async def test_op_in_flight(size):
    async with watching(stuck_in_an_op(Path("sessions/tonight")).folder, size) as user:
        await assert_snapshot(user, "ops-in-flight")


@pytest.mark.parametrize("kind", ["shrink", "bisect", "suspects"])
async def test_search(size, kind):
    stage = searching(Path("sessions/tonight"), kind)
    with stage.recording():
        async with watching(stage.folder, size, stage.now) as user:
            await assert_snapshot(user, kind)


async def test_why_lists_its_experiments_under_the_cause(size):
    cause = "The bits first differ in `index_put_`, called at model.py:9, on equal inputs."
    experiments = [
        Experiment("Run it as it is", "run", "", "No failures in 2 trials.", 76, True),
        Experiment("Check whether the bits change", "run", "2-run", cause, 80, True, True),
        Experiment("Cut out a short script that fails alone", "extract", "3-extract", "Trying the op.", 12),
    ]
    state = SearchState("searching", cause, data={"experiments": encode(experiments)}, runs_trials=False)
    stage = Stage(Path("sessions/tonight"), replace(PLAN, arms=PLAN.arms[:1], search=Search("why")))
    stage.passing(ETH)
    stage.record(SearchUpdated(stage.now, replace(state, is_answered=True)))
    with stage.recording():
        async with watching(stage.folder, size, stage.now) as user:
            await assert_snapshot(user, "why")


async def test_attach_never_offers_to_end_the_job(size):
    stage = Stage(Path("sessions/tonight"), replace(PLAN, arms=PLAN.arms[:1], trials=1, job=Job({"4242": 0})))
    stage.begin(ETH)
    stage.iterate(413)
    stage.stall()
    with stage.recording():
        async with watching(stage.folder, size, stage.now + 11.5) as user:
            await assert_snapshot(user, "attach")
            await user.press("q")
            await user.sees("Stop looking; the job goes on")
            await user.press("escape", "x")
            await user.until(lambda: any("job goes on" in note.message for note in user.app._notifications))


async def test_a_leak(size):
    stage = Stage(Path("sessions/tonight"), replace(PLAN, arms=PLAN.arms[:1], trials=1))
    stage.begin(ETH)
    stage.iterate(400)
    samples = tuple(MemorySample(count, (500 + 4 * count) << 20, count / 80) for count in range(10, 400, 10))
    stage.record(TrialEnded(stage.now, 1, "pass", "loop", "exit 0", memory=samples))
    stage.finish()
    async with watching(stage.folder, size) as user:
        await user.press("7")
        await assert_snapshot(user, "leak")


async def test_compare(size):
    stages = [ended_session("before"), ended_session("after", [0] * 10, firmware="18.7.1")]
    comparison = compare([read_summary(stage.folder) for stage in stages])
    async with console(lambda: CompareScreen(comparison), size) as user:
        await assert_snapshot(user, "compare")


async def test_launcher(size, monkeypatch):
    """What a machine lacks is the one thing here that differs between machines."""
    lacks = {
        "grid-sample-trace": "needs ttnn",
        "cublas-determinism": "needs CUDA",
        "grid-sample-graph": "needs CUDA",
    }
    monkeypatch.setattr(launcher, "what_is_missing", lambda repro: lacks.get(repro.name))
    for stage in (
        ended_session("20260921-141320-before", [141, 77]),
        ended_session("20260922-093005-after", [0]),
    ):
        remember_conclusion(stage.folder, read_summary(stage.folder).conclusion.text, ended=True)
    async with console(lambda: launcher.LauncherScreen(Path("sessions")), size) as user:
        await user.sees("No failures")
        await user.until(lambda: "   … " not in user.text and "▸ …" not in user.text)
        await assert_snapshot(user, "launcher")


async def test_form(size):
    demo = next(repro for repro in find_repros() if repro.name == "demo")
    async with console(lambda: FormScreen(demo, StartPlace(Path("sessions"))), size) as user:
        await user.type("--iters 500")
        await assert_snapshot(user, "form")
