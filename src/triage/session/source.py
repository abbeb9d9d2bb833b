"""Bytes that can be read at any offset, whether they lie in a folder or a zip."""

from __future__ import annotations

from typing import Protocol


class Source(Protocol):
    def size(self) -> int:
        """The bytes there are now; 0 for a file that does not exist yet."""

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes. Fewer, or none, at the end."""
