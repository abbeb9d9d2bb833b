"""The file that the card writes to. It can be read while this process is stuck, or after it has died."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os

from ..oplog.layout import LATE_HASH, LATE_HASHES, LATE_HASHES_AT, MARKS, MARKS_BYTES
from ..oplog.writer import Log
from . import driver

BATCH = 512


class Marks:
    def __init__(self, log: Log) -> None:
        self._log, self._launches = log, itertools.count()
        self._memory = _map(log)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        driver.share_with_cards(self.address, MARKS_BYTES)

    def place_for_hash(self) -> int:
        """An offset into the file. The hash that was there is long finished, and moves to the log."""
        slot = next(self._launches) % LATE_HASHES
        if slot % BATCH == 0:
            self.collect(slot, BATCH)
        return LATE_HASHES_AT + slot * LATE_HASH.size

    def collect(self, first: int = 0, count: int = LATE_HASHES) -> None:
        start = LATE_HASHES_AT + first * LATE_HASH.size
        hashes = LATE_HASH.iter_unpack(self._memory[start : start + count * LATE_HASH.size])
        self._log.set_hashes([((tag >> 8) - 1, value, tag & 0xFF) for value, tag in hashes if tag])


def _map(log: Log) -> mmap.mmap:
    """The driver can pin a file's pages only on tmpfs."""
    folder = os.environ.get("TRIAGE_OP_MARKS")
    if not folder or not os.path.isdir(folder):
        return mmap.mmap(-1, MARKS_BYTES)
    descriptor = os.open(os.path.join(folder, log.name + MARKS), os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        os.posix_fallocate(descriptor, 0, MARKS_BYTES)
        return mmap.mmap(descriptor, MARKS_BYTES)
    finally:
        os.close(descriptor)
