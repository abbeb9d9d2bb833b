"""Writes members into a zip under one top folder, and keeps each one's SHA-256."""

from __future__ import annotations

import hashlib
import stat
import time
import zipfile
from collections.abc import Iterable
from typing import BinaryIO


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
