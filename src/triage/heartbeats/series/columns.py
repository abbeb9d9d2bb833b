"""Append-only columns. A view that was handed out never changes."""

from __future__ import annotations

from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from triage.model.heartbeats import OTHER_VALUES, DigestGroup, TextColumn

_UNKNOWN = -1


class GrowingArray:
    def __init__(self, dtype: DTypeLike) -> None:
        self._array: NDArray[Any] = np.empty(0, dtype)
        self._length = 0

    def extend(self, values: NDArray[Any], growth: float = 1.0) -> None:
        """`growth` is the factor by which the column is expected to grow yet."""
        end = self._length + len(values)
        if end > len(self._array):
            # Room that is never written takes no memory, whereas a copy beside an older view does.
            larger = np.empty(int(end * max(2.0, 1.25 * growth)), self._array.dtype)
            larger[: self._length] = self._array[: self._length]
            self._array = larger
        self._array[self._length : end] = values
        self._length = end

    def view(self) -> NDArray[Any]:
        view = self._array[: self._length]
        view.flags.writeable = False
        return view


class HashTally:
    """The values of one hash: how often each came, and in which rows."""

    def __init__(self, most_values: int) -> None:
        self.groups: list[DigestGroup] = []
        self.checks = 0
        self._most_values = most_values
        self._codes_by_value: dict[bytes, int] = {}
        self._rows = GrowingArray(np.int64)
        self._codes = GrowingArray(np.int32)

    def add(self, values: list[bytes], rows: NDArray[np.int64], i: NDArray[np.int64], growth: float) -> None:
        codes = self._encode(values)
        distinct, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        for code, first, count in zip(distinct.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            if code < len(self.groups):
                group = self.groups[code]
                self.groups[code] = DigestGroup(group.value, group.count + count, group.first)
            else:
                value = values[first].decode() if code < self._most_values else OTHER_VALUES
                self.groups.append(DigestGroup(value, count, int(i[first])))
        self.checks += len(values)
        self._rows.extend(rows, growth)
        self._codes.extend(codes, growth)

    def has_every_value_of(self, other: HashTally) -> bool:
        return self.checks >= other.checks and self._codes_by_value.keys() >= other._codes_by_value.keys()

    def column(self) -> TextColumn:
        return TextColumn(self._rows.view(), self._codes.view(), tuple([each.value for each in self.groups]))

    def _encode(self, values: list[bytes]) -> NDArray[np.int32]:
        known = self._codes_by_value
        codes = np.fromiter(map(known.get, values, repeat(_UNKNOWN)), np.int32, len(values))
        if codes.min() != _UNKNOWN:
            return codes
        if len(known) >= self._most_values:
            return np.where(codes == _UNKNOWN, np.int32(self._most_values), codes)
        for value in dict.fromkeys(values):
            if len(known) < self._most_values:
                known.setdefault(value, len(known))
        return self._encode(values)
