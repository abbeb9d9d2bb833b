"""Fixed-size records in a mapped file, which outlives its process however that ends."""

from __future__ import annotations

import mmap
import os
from struct import Struct

from .layout import COUNT_WORD, HEADER, MAGIC, slot_of

FIRST_RECORDS, LARGEST_STEP = 256, 1 << 17
# Once the logs of all processes take this much, no head grows further.
FOLDER_BYTES = 1 << 30


class MappedTable:
    """The caller holds a lock."""

    def __init__(self, path: str, record: Struct, head: int, ring: int) -> None:
        self.path, self.size, self.head, self.ring = path, record.size, head, ring
        self.count = self.capacity = 0
        # Where the next record goes. There is always room for it.
        self.position = HEADER.size
        self._grow()

    def offset(self, index: int) -> int:
        return HEADER.size + self.size * slot_of(index, self.head, self.ring)

    def holds(self, index: int) -> bool:
        return index < self.head or index >= self.count - self.ring

    def append(self, records: bytes) -> int:
        """Gives the first one's index."""
        first, start = self.count, self.position
        end = start + len(records)
        if end < self._length:
            self.memory[start:end] = records
            self.position = end
            self.header[COUNT_WORD] = self.count = first + len(records) // self.size
        else:
            self._append_at_the_end(records)
        return first

    def _append_at_the_end(self, records: bytes) -> None:
        room = self._length - self.position
        self.memory[self.position :] = records[:room]
        self.header[COUNT_WORD] = self.count = self.count + room // self.size
        if self.capacity < self.head + self.ring:
            self._grow()
        self.position = self.offset(self.count)
        self.append(records[room:])

    def _grow(self) -> None:
        if self.capacity >= self.ring and _bytes_in(os.path.dirname(self.path)) > FOLDER_BYTES:
            self.head = min(self.head, self.capacity)
        step = min(max(self.capacity, FIRST_RECORDS), LARGEST_STEP)
        capacity = min(self.capacity + step, self.head + self.ring)
        length = HEADER.size + capacity * self.size
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            # On a full disk, a write to a page that was not allocated would kill the script with SIGBUS.
            os.posix_fallocate(descriptor, 0, length)
            self.memory = mmap.mmap(descriptor, length)
        finally:
            os.close(descriptor)
        self.header = memoryview(self.memory)[: HEADER.size].cast("Q")
        self.memory[: 8 * COUNT_WORD] = HEADER.pack(MAGIC, self.head, self.ring, 0, 0)[: 8 * COUNT_WORD]
        self.capacity, self._length = capacity, length


def _bytes_in(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(entry.stat().st_size for entry in entries)
