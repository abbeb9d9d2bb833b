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

from console.driving import User, console  # noqa: E402
from console.recording import SESSIONS, stop_recorders  # noqa: E402

from triage.console.screens.launcher import LauncherScreen  # noqa: E402

SIZE = (132, 38)
TRIALS_BEFORE = 8


def save(user: User, name: str) -> None:
    # A page that shows the picture should fetch no font.
    picture = re.sub(r"@font-face \{.*?\}", "", user.app.export_screenshot(simplify=True), flags=re.DOTALL)
    (HERE / f"{name}.svg").write_text(picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,"))


def shows_late_stall(user: User) -> bool:
    look = getattr(user.app.screen, "look", None)
    is_late = look is not None and len(look.session.trials) > TRIALS_BEFORE
    return is_late and all(words in user.text for words in ("▲ STALLED", "Same place", "┊"))


async def main() -> None:
    async with console(lambda: LauncherScreen(SESSIONS), SIZE) as user:
        await user.click("demo", times=2)
        await user.until(lambda: shows_late_stall(user))
        save(user, "stalled")
        await user.sees("■ finished")
        await user.press("escape")
        await user.sees("Simulated: ")
        await user.until(lambda: "│   … " not in user.text)
        save(user, "launcher")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            asyncio.run(main())
        finally:
            stop_recorders(Path(folder))
