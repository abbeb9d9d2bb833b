"""Seeded keys, clicks and resizes on every screen, during a run with hostile output."""

import os
import random
from dataclasses import replace

import pytest
from console.driving import SMALL, console, watching
from console.recording import SESSIONS, record
from console.staged_findings import SEARCHES, differing_trials, first_difference, flag, searching
from console.staging import Stage
from textual import events
from textual.geometry import Size

from triage.analysis.session_diff import compare
from triage.console import keys
from triage.console.poller import Poller
from triage.console.screens import navigation
from triage.console.screens.compare import CompareScreen
from triage.console.screens.form import FormScreen
from triage.console.screens.launcher import LauncherScreen
from triage.console.starting import StartPlace
from triage.console.widgets.pane import Pane
from triage.logs.open_any import read_summary
from triage.model.search import Belief
from triage.text.errors import UserError

SEEDS = range(int(os.environ.get("RANDOM_INPUT_SEEDS", "1")))
SIZES = [(80, 24), (160, 48), (119, 36), (120, 35), (81, 60), (230, 24), (40, 12), (9, 4)]
TYPING = ["enter", "escape", "escape", "tab", "shift+tab", "backspace", "[", "/", "7", "é"]
HOSTILE = "[/bold] \x1b[2J\x07宽 "
pytestmark = pytest.mark.parametrize("seed", SEEDS)


def keys_of(*groups, but=()):
    return [
        name
        for group in groups
        for key in group.keys
        for name in key.keys.split(",")
        if name not in ("", *but)
    ]


async def mash(user, seed, names, steps, clicks=True):
    chance = random.Random(seed)
    # It would end the test early.
    user.app.exit = lambda *_, **__: None
    for step in range(steps):
        roll, (width, height) = chance.random(), user.app.size
        if roll < 0.06:
            size = Size(*chance.choice(SIZES))
            user.app._driver._size = size
            user.app.post_message(events.Resize(size, size))
        elif roll < 0.16 and clicks:
            x, y = chance.randrange(width), chance.randrange(height)
            for kind in chance.choice(
                [(events.MouseDown, events.MouseUp), (events.MouseScrollUp,), (events.MouseScrollDown,)]
            ):
                user.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        else:
            is_in_dialog = user.app.screen.is_modal and chance.random() < 0.6
            await user.press(chance.choice(TYPING if is_in_dialog else names))
        await user.drained()
        assert user.app._exception is None
        # A whole repaint is slow, so mostly the panes are asked what they show.
        rows = (row for pane in user.app.screen.query(Pane) for row in pane._rows)
        shown = user.text if user.app.screen.is_modal or step % 8 == 0 else ""
        assert not {"\x1b", "\x07"} & set(shown + "".join(span.text for row in rows for span in row))


def hostile_run():
    return record(
        "hostile", "[/x] \x1b[2J 宽", trials=2, stall=0.5, grace=0.1, startup=60, name="[/bold]\x1b]2;x\x07"
    )


async def test_the_session_screen(seed):
    async with watching(hostile_run()) as user:
        await user.sees("in loop")
        looking = keys_of(
            keys.VIEWING, keys.CHART, keys.OUTPUT, keys.MOVING, keys.EVERYWHERE, but=("q", "ctrl+c", "ctrl+q")
        )
        await mash(user, seed, looking, 50, clicks=False)
        await mash(user, seed, [*looking, "q", *keys_of(keys.ARMS, keys.STEERING, keys.EVIDENCE)], 60)


@pytest.mark.parametrize("kind", ["ops", "search"])
async def test_op_findings_searches_and_next_steps(seed, kind, monkeypatch):
    def refuse(*_):
        raise UserError("[/x] The test starts no random command.")

    monkeypatch.setattr(navigation, "start", refuse)
    monkeypatch.setattr(Poller, "submit", refuse)
    if kind == "ops":
        stage = differing_trials(SESSIONS / kind, first_difference(HOSTILE))
    else:
        stage = searching(SESSIONS / kind, "shrink", hostile_search(), trials=4)
        stage.finish()
    groups = (keys.NEXT_STEPS, keys.ARMS, keys.STEERING, keys.VIEWING, keys.MOVING, keys.MOVING)
    async with watching(stage.folder, SMALL) as user:
        # The launcher has its own test.
        names = [*keys_of(*groups, but="L"), "tab", "?", *["escape", "7"] * 4]
        await mash(user, seed + len(kind), names, 30)


def hostile_search():
    """With the parts of every kind of search, as a stranger's bundle might hold them."""
    odd = (
        Belief(HOSTILE, (), "", "", "", 0),
        Belief(HOSTILE, (0, -1, 1e308, 0, 0, 0, 2), HOSTILE, "", HOSTILE, 7),
    )
    state = replace(SEARCHES["shrink"], subject=HOSTILE, suspects=SEARCHES["suspects"].suspects)
    suspects = [replace(each, name=HOSTILE, switch=HOSTILE, implies=HOSTILE) for each in state.suspects]
    return replace(
        state,
        status="capped",
        text=HOSTILE,
        confidence=-3,
        failure=HOSTILE,
        notes=(HOSTILE,),
        beliefs=(*state.beliefs, *odd, flag(HOSTILE, 5)),
        suspects=tuple(suspects),
    )


async def test_the_launcher_the_form_and_the_comparison(seed):
    folder = hostile_run()
    stage = Stage(SESSIONS / "[red]other")
    stage.rounds([141])
    # Nothing here may start a random command or a shipped repro.
    launcher = keys_of(keys.LAUNCHER, keys.MOVING, but=("enter", "e", "n"))
    async with console(lambda: LauncherScreen(SESSIONS)) as user:
        await user.sees("[red]other")
        await mash(user, seed, [*launcher, "tab", "escape", "m"], 50, clicks=False)
    async with console(lambda: FormScreen(None, StartPlace(SESSIONS))) as user:
        await mash(
            user,
            seed,
            [*"'\\=,{}[/]7a", "space", "right", "tab", "up", "up", "down", "ctrl+y", "backspace"],
            50,
            clicks=False,
        )
    comparison = compare([read_summary(path) for path in (folder, stage.folder, folder)])
    async with console(lambda: CompareScreen(comparison)) as user:
        await mash(user, seed, keys_of(keys.COMPARE, keys.MOVING, keys.EVERYWHERE), 40)
