"""A session's folder, which the user may rename while it records."""

from __future__ import annotations

import os
from pathlib import Path


class MovingFolder:
    def __init__(self, path: Path) -> None:
        self._given = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        # Valid wherever the folder goes, but only in this process.
        self.handle = Path(f"/proc/self/fd/{self._descriptor}")
        self._first = os.readlink(self.handle)

    @property
    def path(self) -> Path:
        """As it was given, until the folder moves."""
        now = os.readlink(self.handle)
        return self._given if now == self._first else Path(now)

    def close(self) -> None:
        os.close(self._descriptor)
