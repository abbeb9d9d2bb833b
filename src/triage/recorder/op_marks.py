"""The folder in which a card marks the ops that it has finished. CUDA can map a file only from tmpfs."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from triage.model.journal import TrialStarted
from triage.session.layout import write_atomically

MARKS_VARIABLE = "TRIAGE_OP_MARKS"
_PREFIX = "/dev/shm/triage-marks-"


def new_marks_path() -> str:
    """Nobody can guess it, and so nobody can make it first."""
    return _PREFIX + os.urandom(8).hex()


def marks_folder(start: TrialStarted) -> Path | None:
    """A journal may be a stranger's, so only a name of our own making counts."""
    path = start.env.get(MARKS_VARIABLE) or ""
    return Path(path) if re.fullmatch(_PREFIX + "[0-9a-f]{16}", path) else None


def make_marks(start: TrialStarted) -> None:
    """Without the folder, the agent logs ops with no marks, and says so."""
    if folder := marks_folder(start):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700)


def copy_marks(start: TrialStarted, into: Path) -> None:
    """Beside the logs, where a reader looks for them once the folder is gone."""
    folder = marks_folder(start)
    for path in folder.glob("*.marks") if folder else ():
        with contextlib.suppress(OSError):
            write_atomically(into / path.name, path.read_bytes())


def remove_marks(start: TrialStarted) -> None:
    if folder := marks_folder(start):
        shutil.rmtree(folder, ignore_errors=True)
