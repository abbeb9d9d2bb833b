"""What debuggers do not all say: the library that an address is in, and the thread behind a pthread id."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Collection
from pathlib import Path

_CODE_MAPPING = re.compile(r"(?m)^(\w+)-(\w+) ..x. \S+ \S+ \d+ +(/.*?)(?: \(deleted\))?$")
_THREAD_RECORD_BYTES = 1024


class LibraryMap:
    def __init__(self, pid: int) -> None:
        self._ranges: list[tuple[int, int, str]] = []
        with contextlib.suppress(OSError):
            found = _CODE_MAPPING.findall(Path(f"/proc/{pid}/maps").read_text(errors="replace"))
            self._ranges = [(int(start, 16), int(end, 16), path) for start, end, path in found]

    def at(self, address: int) -> str | None:
        return next((path for start, end, path in self._ranges if start <= address < end), None)


def kernel_thread_id(pid: int, pthread_id: str, candidates: Collection[int]) -> int | None:
    """A pthread id is the address of the C library's record of the thread, which holds the kernel's id.

    Where in the record depends on the library and the processor, but it is aligned to 8 bytes in all.
    """
    with contextlib.suppress(OSError, ValueError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        record = os.pread(memory.fileno(), _THREAD_RECORD_BYTES, int(pthread_id, 16))
        words = struct.iter_unpack("i4x", record[: len(record) // 8 * 8])
        return next((word for (word,) in words if word in candidates), None)
    return None
