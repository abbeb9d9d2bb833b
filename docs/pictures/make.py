"""Saves the console's pictures beside this file, from real sessions.

python docs/pictures/make.py           runs the demo and a shrink, and draws them
python docs/pictures/make.py SESSION   draws the first difference of a session that ran with --ops hash
"""

import asyncio
import os
import re
import socket
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from console import driving  # noqa: E402
from console.driving import User, console, watching  # noqa: E402
from console.recording import SESSIONS, stop_recorders  # noqa: E402

from triage.console.screens.launcher import LauncherScreen  # noqa: E402
from triage.planning.build import make_plan  # noqa: E402
from triage.recorder.client import start_session  # noqa: E402

SIZE = (136, 38)
TRIALS_BEFORE = 8
# It stands for a kernel that hangs one time in two, and only when it is fused and the batch is large.
HANGING_SCRIPT = """\
import json, random, sys, threading

batch, is_fused = int(sys.argv[2]), "--fused" in sys.argv
for step in range(5):
    print(json.dumps({"i": step, "ms": 1.0}), flush=True)
if batch >= 24 and is_fused and random.random() < 0.5:
    threading.Event().wait()
"""
SHRINK = {
    "search": "shrink",
    "repro": "attention.py",
    "args": ["--batch", "{batch}", "{fused}", "{amp}"],
    "vary": {"batch": ["1..64"], "fused": ["", "--fused"], "amp": ["", "--amp"]},
    "simulated": True,
    "stall": 0.5,
    "startup": 30.0,
}


def save(user: User, name: str) -> None:
    for private in (socket.gethostname(), os.getcwd(), str(HERE.parents[1])):
        if private in user.text:
            raise SystemExit(f"The picture {name} would show {private}.")
    # A page that shows the picture should fetch no font.
    picture = re.sub(r"@font-face \{.*?\}", "", user.app.export_screenshot(simplify=True), flags=re.DOTALL)
    (HERE / f"{name}.svg").write_text(picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,"))


def shows_late_stall(user: User) -> bool:
    is_late = len(user.app.screen.state.session.trials) > TRIALS_BEFORE
    return is_late and all(words in user.text for words in ("▲ STALLED", "Same place", "┊"))


def shows_narrowing_belief(user: User) -> bool:
    search = user.app.screen.state.session.search
    return bool(
        search and search.beliefs and search.beliefs[0].best_probability > 0.2 and "batch=" in user.text
    )


async def demo() -> None:
    # The longer grace leaves a stall on screen for long enough to catch it.
    folder = start_session(make_plan({"repro": "demo", "grace": 2.0}), SESSIONS, attended=True)
    async with watching(folder, SIZE) as user:
        await user.until(lambda: shows_late_stall(user))
        save(user, "stalled")
        await user.sees("■ finished")
    async with console(lambda: LauncherScreen(SESSIONS), (SIZE[0], 24)) as user:
        await user.sees("■", "Simulated: ")
        await user.until(lambda: "   … " not in user.text)
        save(user, "launcher")


async def shrink() -> None:
    Path("attention.py").write_text(HANGING_SCRIPT)
    async with watching(start_session(make_plan(SHRINK), SESSIONS, attended=True), (SIZE[0], 32)) as user:
        await user.until(lambda: len(user.app.screen.state.session.trials) > 2 * TRIALS_BEFORE)
        await user.until(lambda: shows_narrowing_belief(user))
        save(user, "search")


async def first_difference(session: Path) -> None:
    async with watching(session, (120, 20)) as user:
        await user.sees("▶")
        save(user, "ops")


if __name__ == "__main__":
    driving.PATIENCE = 600
    pictures = [first_difference(Path(sys.argv[1]).resolve())] if sys.argv[1:] else [demo(), shrink()]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            for picture in pictures:
                asyncio.run(picture)
        finally:
            stop_recorders(Path(folder))
