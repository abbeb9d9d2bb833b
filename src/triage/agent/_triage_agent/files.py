"""Appends to the files through which the agent reports."""

import os

# The script may replace those of `os` with mocks.
from posix import close, write
from posix import open as open_descriptor

APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def append(path: str, data: bytes) -> None:
    """No descriptor is kept, since the script may close all that it does not know."""
    descriptor = open_descriptor(path, APPEND, 0o600)
    try:
        while data:
            data = data[write(descriptor, data) :]
    finally:
        close(descriptor)
