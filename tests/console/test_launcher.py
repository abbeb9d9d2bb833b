import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from console.driving import LARGE, SMALL, console
from console.recording import CHILD, SESSIONS
from console.staging import Stage

from triage.console.screens.form import FormScreen, settings_from
from triage.console.screens.launcher import LauncherScreen
from triage.console.screens.navigation import compared
from triage.console.starting import StartPlace
from triage.planning.settings import parse_plan_file
from triage.report.bundle import write_bundle
from triage.text.errors import UserError

OWN_REPRO = """\
# /// script
# [tool.triage]
# description = "my own [bold] repro"
# needs = {needs}
# vendor = "none"
# ///
print('{{"i": 0, "ms": 4.5}}')
"""


def write_repro(name, needs=()):
    Path("repros").mkdir(exist_ok=True)
    Path("repros", f"{name}.py").write_text(OWN_REPRO.format(needs=list(needs)))


def test_the_launcher_is_built_without_numpy():
    code = (
        "import sys, pathlib, triage.console.launch, triage.console.screens.launcher as launcher;"
        "launcher.LauncherScreen(pathlib.Path()); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


async def test_new_repros_are_found_checked_and_run():
    async with console(lambda: LauncherScreen(SESSIONS), LARGE) as user:
        await user.sees("grid-sample-trace", "Sessions are listed here")
        write_repro("mine")
        write_repro("wanting", ["no_such_module"])
        await user.sees("✓ mine", "my own [bold] repro", "✗ wanting", "no_such_module")
        await user.click("mine", times=2)
        await user.sees("■ finished", "#1 pass")
        await user.press("escape")
        await user.sees("Repros", "No failures in 1 trial")


async def test_the_folders_own_scripts_are_offered_to_why():
    for name in ("train.py", "test_train.py", "_helpers.py"):
        Path(name).write_text("print(1)\n")
    async with console(lambda: LauncherScreen(SESSIONS), SMALL) as user:
        await user.sees("$ triage run demo")
        await user.press("j")
        await user.sees("$ triage why train.py")
        assert "test_train" not in user.text and "_helpers" not in user.text


async def test_sessions_are_opened_and_compared():
    for name, firmware in (("before", "18.5.0"), ("after", "18.7.1")):
        stage = Stage(SESSIONS / name, firmware=firmware)
        stage.rounds([141 if name == "before" else 0])
        stage.finish()
    async with console(lambda: LauncherScreen(SESSIONS), LARGE) as user:
        await user.sees("before", "after")
        await user.press("tab", "enter")
        await user.sees("#1 eth hang")
        await user.press("escape", "space", "down", "space")
        await user.sees("[A] before", "[B] after")
        await user.press("c")
        await user.sees("≠ device 0.firmware 18.5.0 18.7.1", "dispatch=worker")
        await user.press("d")
        await user.sees("No row differs.")


async def test_the_cursor_crosses_between_the_lists():
    Stage(SESSIONS / "only").finish()
    async with console(lambda: LauncherScreen(SESSIONS), SMALL) as user:
        await user.sees("? only")
        await user.press("G")
        await user.sees("$ triage run stage-drift")
        await user.press("j")
        await user.sees("$ triage open sessions/only")
        await user.press("k", "g")
        await user.sees("$ triage run demo")


async def test_the_form_shows_saves_and_runs_any_command():
    command = shlex.join([sys.executable, CHILD, "{arm}"])
    async with console(lambda: LauncherScreen(SESSIONS), SMALL) as user:
        await user.press("n")
        await user.until(lambda: isinstance(user.app.screen, FormScreen) and user.app.focused)
        await user.press("enter")
        await user.sees("Write the command")
        for text in (command, "arm=short", "", "0"):
            await user.type(text)
            await user.press("down")
        await user.sees("'trials' must be a whole number")
        await user.press("up")
        await user.type("2")
        await user.press("down", "space")
        await user.press("ctrl+y")
        assert user.app.clipboard == f"triage run --vary arm=short --trials 2 --until-fail -- {command}"
        await user.press("ctrl+s", "enter")
        await user.sees("triage run repros/plan.toml")
        assert parse_plan_file(Path("repros/plan.toml").read_bytes(), "plan")["vary"] == {"arm": ["short"]}
        await user.press("ctrl+s", "enter")
        await user.sees("exists already")
        await user.press("escape", "ctrl+r")
        await user.sees("■ finished", "2 pass")


async def test_the_form_runs_a_search_to_its_answer_and_writes_junit():
    given = {
        "search": "shrink",
        "command": ["sh", "-c", "echo {size}\ntest {size} -lt 3"],
        "vary": {"size": ["1..4"]},
        "confidence": 0.6,
        "vendor": "none",
        "junit": "trials.xml",
    }
    async with console(lambda: LauncherScreen(SESSIONS), SMALL) as user:
        user.app.show_form(given, StartPlace(SESSIONS))
        await user.sees("$ triage shrink --vary size=1..4")
        await user.press("enter")
        await user.until(Path("trials.xml").exists)
        await user.sees("Answer size=3", "Wrote trials.xml")
    assert "<testcase" in Path("trials.xml").read_text()


async def test_the_form_says_why_a_plan_cannot_start():
    async with console(lambda: FormScreen(None, StartPlace(SESSIONS)), SMALL) as user:
        await user.type("true")
        await user.press("down")
        await user.type("dispatch=eth,worker")
        await user.press("enter")
        await user.sees("✗", "{dispatch}")
    assert not list(SESSIONS.glob("*"))


def test_fields_are_read_as_a_shell_would():
    settings = settings_from({"vary": r"shape=1\,2,3 'mode=a b,c'", "stall": "1.5", "reset": " "}, {})
    assert settings == {"vary": {"shape": ["1,2", "3"], "mode": ["a b", "c"]}, "stall": 1.5}
    lists = settings_from({"env": "A=1 'B=2 3'", "fail-on": r"loss \d+|nan"}, {})
    assert lists == {"env": ["A=1", "B=2 3"], "fail-on": [r"loss \d+|nan"]}
    with pytest.raises(UserError, match="no closing quotation"):
        settings_from({"command": "echo 'a"}, {})


async def test_a_session_does_not_differ_from_its_own_bundle():
    stage = Stage(SESSIONS / "only")
    stage.rounds([141])
    stage.finish()
    paths = [stage.folder, write_bundle(stage.folder).path]
    async with console(compared(paths), LARGE) as user:
        await user.sees("No recorded fact differs.")


async def test_the_form_of_extract_asks_for_a_session_and_no_command():
    async with console(lambda: FormScreen(None, StartPlace(SESSIONS), {"search": "extract"}), SMALL) as user:
        await user.sees("(•) extract")
        assert "Command " not in user.text
        await user.press("enter")
        await user.sees("needs a session")
        user.app.screen.query_one("#source").focus()
        await user.type("gone")
        await user.sees("$ triage extract gone")
