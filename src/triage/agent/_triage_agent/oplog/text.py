"""The log's text. Each distinct thing is written once, and the tables refer to it by its position."""

from __future__ import annotations

import json
import os

# The script may replace those of `os` with mocks.
from posix import close
from posix import open as open_descriptor

from ..files import append
from .layout import TEXT

MOST_BYTES = 48 << 20
CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def claim_name(folder: str) -> str:
    """Create this process's text file. A pid may come round again, or be in use in two containers."""
    attempt = 0
    while True:
        name = f"{os.getpid()}-{attempt}" if attempt else str(os.getpid())
        try:
            close(open_descriptor(os.path.join(folder, name + TEXT), CREATE, 0o600))
            return name
        except FileExistsError:
            attempt += 1


class TextFile:
    def __init__(self, stem: str) -> None:
        self.path, self.size = stem + TEXT, 0

    @property
    def is_full(self) -> bool:
        return self.size > MOST_BYTES

    def add(self, record: str, **fields: object) -> None:
        line = json.dumps({"record": record, **fields}, separators=(",", ":")).encode() + b"\n"
        self.size += len(line)
        append(self.path, line)
