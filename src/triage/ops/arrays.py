"""Operations on the columns of op logs."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.signedinteger[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def mixed(*columns: NDArray[Any]) -> Keys:
    """One key for each row of the columns."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= column.astype(np.uint64, copy=False)
        keys *= _ODD
        keys ^= keys >> np.uint64(29)
    return keys


def text_keys(values: Iterable[object]) -> Keys:
    """Unlike `hash`, these are the same in every process."""
    texts = (ascii(value).encode() for value in values)
    return np.array([zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in texts], np.uint64)


def keys_by_op(keys: Keys, start: Indices, row: Indices) -> Keys:
    """One key for all the tensors of each op, in their order."""
    sums = np.zeros(len(keys) + 1, np.uint64)
    np.cumsum(mixed(keys, np.arange(len(keys)) - start[row]), out=sums[1:])
    return np.diff(sums[start])


def marked(length: int, positions: Indices) -> Mask:
    mask = np.zeros(length, np.bool_)
    mask[positions] = True
    return mask


def at(column: NDArray[Any], positions: Indices, missing: int = 0) -> NDArray[Any]:
    """`missing` where the position is -1."""
    return np.append(column, np.array(missing, column.dtype))[positions]


def followed_to_end(links: Indices) -> Indices:
    """Where each chain of links ends: at a link to itself, or at -1. Each round doubles the distance."""
    while not np.array_equal(further := at(links, links, -1), links):
        links = further
    return links


class Groups:
    """For each key, the values that go with it, such as the ops that read each output."""

    def __init__(self, keys: Indices, values: Indices, length: int) -> None:
        self._values = values[np.argsort(keys, kind="stable")]
        self._start = np.append(0, np.cumsum(np.bincount(keys, minlength=length)))

    def __getitem__(self, key: int) -> list[int]:
        return list(self._values[self._start[key] : self._start[key + 1]].tolist())
