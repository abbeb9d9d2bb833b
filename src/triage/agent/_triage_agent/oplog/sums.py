"""The sum of the hashes in each block of ops. It shows where two runs differ after their logs are full."""

from __future__ import annotations

from bisect import bisect_right

from .layout import MOST_SUMS, SUM, SUMS
from .table import MappedTable

MASK = (1 << 64) - 1


class BlockSums:
    """The caller holds a lock."""

    def __init__(self, stem: str) -> None:
        self._table = MappedTable(stem + SUMS, SUM, MOST_SUMS, 1)
        # Of each block, the index of its first tensor. A card's hashes come late, and know only their own.
        self._starts: list[int] = []
        self.begin_block(0)

    def begin_block(self, first_tensor: int) -> None:
        if len(self._starts) < self._table.head:
            self._starts.append(first_tensor)
            self._table.append(SUM.pack(0))

    def add(self, tensor: int, value: int) -> None:
        memory, offset = self._table.memory, self._table.offset(bisect_right(self._starts, tensor) - 1)
        SUM.pack_into(memory, offset, SUM.unpack_from(memory, offset)[0] + value & MASK)
