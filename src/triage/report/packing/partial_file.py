"""Replaces a bundle in one step, and removes what a writer that was killed left behind."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(target: Path, mode: int) -> Iterator[BinaryIO]:
    partial, descriptor = _new_partial(target.parent, mode)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """A writer locks its file, and the lock ends with the process. Without locks, nothing is removed."""
    for partial in folder.glob(f".bundle-{'[0-9a-f]' * 12}.partial"):
        with contextlib.suppress(OSError):
            descriptor = os.open(partial, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()
            finally:
                os.close(descriptor)


def _new_partial(folder: Path, mode: int) -> tuple[Path, int]:
    while True:
        partial = folder / f".bundle-{os.urandom(6).hex()}.partial"
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Until it was locked, another process could take it for abandoned.
        if partial.exists():
            return partial, descriptor
        os.close(descriptor)
