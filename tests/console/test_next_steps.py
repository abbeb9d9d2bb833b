"""From a session to the next one, with the real recorder."""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from console.driving import SMALL, watching
from console.recording import SESSIONS
from console.staging import PLAN, Stage
from textual import events

from triage.console.starting import StartPlace, start
from triage.logs.open_any import read_summary
from triage.model.plan import Arm
from triage.report.bundle import write_bundle
from triage.session.liveness import recorder_alive
from triage.text.errors import UserError


def session_folders():
    return sorted(header.parent for header in SESSIONS.glob("*/session.json"))


def failed_session():
    stage = Stage(SESSIONS / "first", replace(PLAN, cwd=os.getcwd(), reset=None))
    stage.rounds([141, 77])
    stage.finish()
    return stage


async def test_a_key_starts_the_next_step_in_the_sessions_own_folder_and_opens_it():
    Path("job").mkdir()
    command = ("sh", "-c", "echo ran >> marker; exit 3")
    plan = replace(PLAN, command=command, arms=(Arm("default"),), cwd=os.path.abspath("job"), trials=1)
    stage = Stage(SESSIONS / "first", replace(plan, reset=None, vendor="none"))
    stage.begin("default")
    stage.end()
    stage.finish()
    async with watching(stage.folder) as user:
        await user.sees("e Look for a rarer failure: cd ")
        await user.press("C")
        assert user.app.clipboard.startswith(f"cd {plan.cwd} && triage run --trials 30 --until-fail")
        await user.press("E")
        await user.sees("no other step")
        await user.press("e")
        await user.until(lambda: len(user.app.screen_stack) == 2)
        await user.sees("exit 3")
        await user.press("escape")
        await user.sees("#1 pass")
    assert Path("job/marker").read_text().startswith("ran\n") and len(session_folders()) == 2


async def test_nothing_is_started_from_a_bundle():
    bundle = write_bundle(failed_session().folder).path
    async with watching(bundle, SMALL) as user:
        await user.sees("→ Name the")
        for key in "eEi":
            user.app.clear_notifications()
            await user.until(lambda: "rerun" not in user.text)
            await user.press(key)
            await user.sees("`triage rerun`")
        await user.press("C")
        assert user.app.clipboard.startswith("triage run")
    assert len(session_folders()) == 1


async def test_keys_typed_after_a_quit_start_nothing():
    async with watching(failed_session().folder, SMALL) as user:
        for key in "qie":
            user.app.post_message(events.Key(key, key))
        await user.until(lambda: not user.app.is_running or user.app._exit)
        assert len(user.app.screen_stack) <= 1
    assert len(session_folders()) == 1


async def test_a_failure_leads_to_a_form_for_searches_on_the_arm_that_failed():
    async with watching(failed_session().folder) as user:
        await user.press("i")
        await user.sees("$ triage suspects --vary dispatch=eth", "-- python repro.py --dispatch '{dispatch}'")
        assert "Commits" not in user.text and "Until it fails" not in user.text
        await user.click("( ) bisect")
        await user.sees("Commits")
        await user.press("down", "down")
        await user.type("v1..v2")
        await user.click("( ) hash")
        await user.sees("$ triage bisect v1..v2 --vary dispatch=eth --ops hash")
        await user.click("( ) run")
        await user.sees("$ triage run --vary dispatch=eth --ops hash", "Until it fails")


def test_a_session_started_elsewhere_gets_its_variables_or_says_why_it_cannot_start():
    Path("job").mkdir()
    place = StartPlace(SESSIONS, "job", {"MODE": "fast"})
    assert place.prefix == "cd job && MODE=fast "
    folder = start({"command": [sys.executable, "-c", "import os; print(os.environ['MODE'])"]}, place)
    while recorder_alive(folder):
        time.sleep(0.02)
    assert read_summary(folder).session.plan.cwd == os.path.abspath("job")
    assert [file.read_text() for file in folder.glob("trials/*/stdout*")] == ["fast\n"]
    with pytest.raises(UserError, match=r"^There is no script, plan or repro missing\.py"):
        start({"repro": "missing.py"}, place)
    with pytest.raises(UserError, match="which is gone"):
        start({"command": ["true"]}, StartPlace(SESSIONS, "nowhere"))
