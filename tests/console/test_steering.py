"""Keys against the real recorder and real children."""

import zipfile
from pathlib import Path

from console.driving import SMALL, watching
from console.recording import record

from triage.logs.open_any import read_summary
from triage.session.liveness import recorder_alive


def verdicts(folder):
    return [(trial.arm, trial.verdict) for trial in read_summary(folder).session.trials]


async def test_toggling_closes_the_old_arm_first_and_keeps_both_curves():
    folder = record("eth", "worker", trials=3)
    async with watching(folder) as user:
        await user.sees("⠒⠒ eth #1")
        await user.press("t")
        await user.sees("⠒⠒ worker #2", "⠂⠂ eth #1", "staying on worker", "1 eth stopped")
        assert Path("device.log").read_text().splitlines() == ["opened eth", "closed eth", "opened worker"]
        await user.press("a")
        await user.until(lambda: "staying on" not in user.pane("arms"))
        await user.press("d")
        await user.sees("main thread", "▶ child.py", "Taken on request")
        await user.press("x")
        await user.sees("■ stopped")
    assert verdicts(folder) == [("arm=eth", "stopped"), ("arm=worker", "stopped")]


async def test_a_silence_is_shown_with_its_stack_and_a_key_calls_it_hung():
    folder = record("hangs", trials=1, stall=60)
    async with watching(folder) as user:
        await user.sees("silent for", "H hung", "Taken when it fell silent", "wait_for_device")
        await user.press("H")
        await user.sees("■ finished", "hang in loop")


async def test_a_hang_rings_is_held_shows_its_stack_and_is_bundled(monkeypatch):
    folder = record(
        "hangs",
        "short",
        stall=0.5,
        grace=0.2,
        startup=60,
        hold=True,
        before="until [ -e go ]; do sleep .02; done",
    )
    async with watching(folder, SMALL) as user:
        rings = []
        monkeypatch.setattr(user.app, "bell", lambda: rings.append(user.app.screen.state.session.state))
        Path("go").touch()
        await user.sees("▲ HELD", "h releases it", "wait_for_device threading.Event().wait()")
        assert user.app.terminal_title.startswith("HELD")
        assert set(rings) == {"recording"}
        await user.press("h")
        await user.sees("■ finished", "#1 hangs hang in loop")
        assert rings[-1] == "ended"
        await user.press("b")
        await user.sees("Bundle", f"{folder.name}.zip", "Report")
        assert "wait_for_device" in Path(f"{folder}.report.md").read_text()
        assert "wait_for_device" in user.app.clipboard
    with zipfile.ZipFile(f"{folder}.zip") as bundle:
        assert bundle.testzip() is None
    async with watching(Path(f"{folder}.zip"), SMALL) as user:
        await user.press("r")
        await user.sees("■ bundle, finished", "Only a session folder can be steered", "1 hangs hang")


async def test_changes_of_course_reach_the_journal():
    folder = record("eth", "short")
    async with watching(folder) as user:
        await user.sees("⠒⠒ eth #1")
        await user.press("R")
        await user.type("many")
        await user.press("enter")
        await user.sees("Write a whole number")
        await user.press("escape")
        for key, text in [("R", "2"), ("A", "45 s"), ("V", "arm=fabric"), ("w", "fan was [loud]")]:
            await user.press(key)
            await user.type(text)
            await user.press("enter")
        await user.press("h", "T")
        await user.sees("hold ●", "arm=short")
        await user.press("2")
        await user.sees("3 short pass", "■ finished", "a alternates again")
        await user.press("6", "m")
        await user.sees("noted on trial 1: fan was [loud]")
    session = read_summary(folder).session
    assert (session.plan.trials, session.plan.stall, session.plan.hold) == (2, 45, True)
    assert [arm.name for arm in session.plan.arms] == ["arm=eth", "arm=short", "arm=fabric"]


async def test_a_pause_waits_and_an_ended_plan_takes_more_trials():
    folder = record("short", trials=2, before="until [ -e go ]; do sleep .02; done")
    async with watching(folder) as user:
        await user.sees("hook")
        await user.press("p")
        await user.until(lambda: user.app.screen.state.session.schedule.paused)
        Path("go").touch()
        await user.sees("PAUSED", "p goes on")
        await user.press("p")
        await user.sees("■ finished", "2 pass")
        await user.press("r")
        await user.sees("■ finished", "3 pass")
    assert verdicts(folder) == [("arm=short", "pass")] * 3


async def test_quitting_asks_and_either_leaves_the_trial_running_or_stops_it():
    folder = record("eth")
    async with watching(folder) as user:
        await user.sees("running in loop")
        await user.press("q")
        await user.sees("Leave it running")
        await user.press("escape", "q", "j", "k", "enter")
        await user.until(lambda: user.app._exit)
    async with watching(folder) as user:
        await user.press("q", "l")
        await user.until(lambda: user.app._exit)
    assert recorder_alive(folder) and verdicts(folder) == [("arm=eth", None)]
    async with watching(folder) as user:
        await user.press("q", "s")
        await user.until(lambda: user.app._exit)
    assert verdicts(folder) == [("arm=eth", "stopped")]
