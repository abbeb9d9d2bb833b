"""Runs the demo for real and saves the console's pictures beside this file.

python docs/pictures/make.py
"""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from console.driving import User, console, watching  # noqa: E402
from console.recording import SESSIONS, stop_recorders  # noqa: E402

from triage.console.screens.launcher import LauncherScreen  # noqa: E402
from triage.planning.build import make_plan  # noqa: E402
from triage.recorder.client import start_session  # noqa: E402

SIZE = (136, 38)
TRIALS_BEFORE = 8


def save(user: User, name: str) -> None:
    # A page that shows the picture should fetch no font.
    picture = re.sub(r"@font-face \{.*?\}", "", user.app.export_screenshot(simplify=True), flags=re.DOTALL)
    (HERE / f"{name}.svg").write_text(picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,"))


def shows_late_stall(user: User) -> bool:
    is_late = len(user.app.screen.state.session.trials) > TRIALS_BEFORE
    return is_late and all(words in user.text for words in ("▲ STALLED", "Same place", "┊"))


async def main() -> None:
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            asyncio.run(main())
        finally:
            stop_recorders(Path(folder))
