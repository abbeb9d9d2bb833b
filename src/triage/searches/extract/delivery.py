"""Puts a script and its data in a folder."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from triage.searches.extract.script import Script

SCRIPT, TEST = "repro.py", "test_repro.py"
# In the session: the scripts that were tried. Bundles leave it out.
WORK = "drafts"


def write_draft(script: Script, folder: Path, captured: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCRIPT).write_text(script.text(), encoding="utf-8")
    for name, file in script.body.files.items():
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(os.path.relpath(captured / file, folder))


def deliver(texts: Mapping[str, str], draft: Path, folder: Path) -> None:
    """Write the scripts, and copy the draft's data. It raises OSError rather than replace another file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        if not ((folder / name).exists() and (folder / name).read_bytes() == text.encode()):
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
    for data in draft.glob("*.pt"):
        shutil.copyfile(data, folder / data.name)
