"""The log's text. Each distinct thing is written once, and the tables refer to it by its position."""

from __future__ import annotations

import json
import os

# The script may replace those of `os` with mocks.
from posix import close, write
from posix import open as open_descriptor

from .layout import TEXT

MOST_BYTES = 48 << 20
CREATE = os.O_WRONLY | os.O_CREAT


def claim_name(folder: str) -> str:
    """Create this process's text file. A pid may come round again, or be in use in two containers."""
    attempt = 0
    while True:
        name = f"{os.getpid()}-{attempt}" if attempt else str(os.getpid())
        try:
            close(open_descriptor(os.path.join(folder, name + TEXT), CREATE | os.O_EXCL, 0o600))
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
        """No descriptor is kept, since the script may close all that it does not know."""
        line = json.dumps({"record": record, **fields}, separators=(",", ":")).encode() + b"\n"
        descriptor = open_descriptor(self.path, CREATE | os.O_APPEND, 0o600)
        try:
            self.size += len(line)
            while line:
                line = line[write(descriptor, line) :]
        finally:
            close(descriptor)
