"""Room on the disk: enough for the next trial, and a reserve for saying that there is none."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from triage.session.layout import PRIVATE
from triage.text.humanize import size

_RESERVE_BYTES = 256 << 10
_FULL_BYTES = 64 << 10
_LEAST_ROOM = 1 << 20


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reserve = folder / PRIVATE / "reserve"
        self._largest_trial = 0
        self._refused_a_write = False
        # Core dumps land in the working directory. One that has no room to begin with may be read-only.
        self._watched = [folder, *([Path.cwd()] if free_bytes(Path.cwd()) >= _LEAST_ROOM else [])]
        with contextlib.suppress(OSError):
            self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    @property
    def is_full(self) -> bool:
        return self._refused_a_write or free_bytes(self._folder) < _FULL_BYTES

    def note_refused_write(self) -> None:
        self._refused_a_write = True
        self.give_up_reserve()

    def give_up_reserve(self) -> None:
        with contextlib.suppress(OSError):
            self._reserve.unlink()

    def note_trial(self, folder: Path) -> None:
        with contextlib.suppress(OSError):
            used = sum(
                os.lstat(f"{root}/{name}").st_size for root, _, names in os.walk(folder) for name in names
            )
            self._largest_trial = max(self._largest_trial, used)

    def shortage(self) -> str | None:
        for folder in self._watched:
            free = free_bytes(folder)
            needed = _LEAST_ROOM + (self._largest_trial if folder == self._folder else 0)
            if free < needed or self._refused_a_write:
                return (
                    f"The disk is full: {size(free)} is free in {folder}, and a trial needs {size(needed)}."
                )
        return None


def free_bytes(folder: Path) -> int:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free
    return 0


def sync_files(folder: Path) -> None:
    """A hook may take the host down, and a power cut may come at any time."""
    paths = [
        *(path for path in folder.rglob("*") if path.is_file() or path.is_dir()),
        folder,
        *folder.parents[:3],
    ]
    for path in paths:
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
