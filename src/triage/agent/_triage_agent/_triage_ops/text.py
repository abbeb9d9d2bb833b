"""The log's text. Each distinct thing is written once, and the tables refer to it by its position."""

from __future__ import annotations

import json
import os

# The script may replace those of `os` with mocks.
from posix import close, write
from posix import open as open_descriptor

from .layout import TEXT

MOST_BYTES = 48 << 20


class TextFile:
    def __init__(self, folder: str) -> None:
        """A pid may come round again within a trial, or be in use in two containers."""
        self.size = attempt = 0
        while True:
            self.name = f"{os.getpid()}-{attempt}" if attempt else str(os.getpid())
            self.path = os.path.join(folder, self.name + TEXT)
            try:
                close(open_descriptor(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
                return
            except FileExistsError:
                attempt += 1

    @property
    def is_full(self) -> bool:
        return self.size > MOST_BYTES

    def add(self, record: str, **fields: object) -> None:
        """No descriptor is kept, since the script may close all that it does not know."""
        line = json.dumps({"record": record, **fields}, separators=(",", ":")).encode() + b"\n"
        descriptor = open_descriptor(self.path, os.O_WRONLY | os.O_APPEND)
        try:
            self.size += len(line)
            while line:
                line = line[write(descriptor, line) :]
        finally:
            close(descriptor)
