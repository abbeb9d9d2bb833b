"""Bytes that can be read at any offset, whether they lie in a folder or a zip."""

import os
import stat
from typing import Protocol


class Source(Protocol):
    def size(self) -> int:
        """The bytes there are now; 0 for a file that does not exist yet."""

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes. Fewer, or none, at the end."""


class FileSource:
    """A file that may not exist yet. It holds no descriptor, because a session has hundreds of them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)

    def size(self) -> int:
        try:
            status = os.stat(self._path)
        except OSError:
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else 0

    def read(self, offset: int, length: int) -> bytes:
        try:
            # Without O_NONBLOCK, a repro that put a pipe in the file's place would stop its reader.
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return b""
        try:
            return os.pread(descriptor, length, offset)
        except OSError:
            return b""
        finally:
            os.close(descriptor)


class BytesSource:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + length]
