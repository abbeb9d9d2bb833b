"""Writes a bundle's zip, puts it in place in one step, and removes what a killed writer left behind."""

import contextlib
import fcntl
import hashlib
import os
import stat
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from triage.session.layout import opened


class ZipWriter:
    def __init__(self, file: BinaryIO, top: str) -> None:
        self._archive = zipfile.ZipFile(file, "w")
        self._top = top
        # A zip holds no time before 1980, which a machine without a clock may report.
        self._time = max(time.gmtime()[:6], (1980, 1, 1, 0, 0, 0))
        self.hashes: dict[str, str] = {}

    def add(self, name: str, blocks: Iterable[bytes], executable: bool = False) -> None:
        entry = zipfile.ZipInfo(f"{self._top}/{name}", self._time)
        entry.compress_type = zipfile.ZIP_DEFLATED
        entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
        digest = hashlib.sha256()
        with self._archive.open(entry, "w") as member:
            for block in blocks:
                digest.update(block)
                member.write(block)
        self.hashes[name] = digest.hexdigest()

    def close(self) -> None:
        self._archive.close()


@contextlib.contextmanager
def replacing(target: Path, mode: int) -> Iterator[BinaryIO]:
    partial, descriptor = _new_partial(target.parent, mode)
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """A writer locks its file, and the lock ends with the process. Without locks, nothing is removed."""
    for partial in folder.glob(f".bundle-{'[0-9a-f]' * 12}.partial"):
        with (
            contextlib.suppress(OSError),
            opened(partial, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK) as file,
        ):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            partial.unlink()


def _new_partial(folder: Path, mode: int) -> tuple[Path, int]:
    while True:
        partial = folder / f".bundle-{os.urandom(6).hex()}.partial"
        descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Until it was locked, another process could take it for abandoned.
        if partial.exists():
            return partial, descriptor
        os.close(descriptor)
