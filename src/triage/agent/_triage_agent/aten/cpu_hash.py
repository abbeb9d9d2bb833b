"""The hash of a tensor in host memory. cuda/hash.cu gives the same value for the same bits.

The elements, in their logical order, are read as 32-bit words in rows of 1,024. The hash is the sum, modulo
2**64, of each word times an odd key of its column and an odd key of its row. So a change to one word always
shows, and changes to several cancel only by chance.
"""

from __future__ import annotations

import cmath
import ctypes
from operator import mul
from typing import Any

from ..oplog.layout import TensorState
from . import torch

MASK = (1 << 64) - 1
ROW_WORDS, ROWS_AT_ONCE = 1024, 256
FIRST_LANE, FIRST_ROW = 256, 260
# Up to this size, plain Python is faster than calls to torch.
SMALL_BYTES = 1024


def key(index: int) -> int:
    value = (index + 1) * 0x9E3779B97F4A7C15 & MASK
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 & MASK
    return value ^ value >> 32 | 1


def column_key(column: int) -> int:
    return key(column // 4) * key(FIRST_LANE + column % 4) & MASK


def as_tensor(keys: list[int]) -> Any:
    return torch.frombuffer((ctypes.c_uint64 * len(keys))(*keys), dtype=torch.int64)


COLUMNS = [column_key(column) for column in range(ROW_WORDS)]
COLUMN_KEYS, FIRST_ROW_KEY = as_tensor(COLUMNS), key(FIRST_ROW)
_row_keys: dict[int, Any] = {}


def hash_tensor(tensor: Any) -> tuple[int, int]:
    """Gives the hash and the state. Call it only while ops are not being logged."""
    dense = tensor if tensor.is_contiguous() else tensor.detach().contiguous()
    size = dense.numel() * dense.element_size()
    if not size:
        return 0, TensorState.KNOWN
    if size <= SMALL_BYTES and dense.dtype in (torch.float32, torch.int64):
        return _hash_small(memoryview(ctypes.string_at(dense.data_ptr(), size)), dense.dtype)
    memory = (ctypes.c_ubyte * size).from_address(dense.data_ptr())
    return _hash(memory, size), TensorState.KNOWN | _non_finite(memory, dense.dtype)


def _hash_small(memory: memoryview, dtype: Any) -> tuple[int, int]:
    value, state = sum(map(mul, memory.cast("I"), COLUMNS)) * FIRST_ROW_KEY & MASK, TensorState.KNOWN
    if dtype is torch.float32 and not cmath.isfinite(sum(floats := memory.cast("f"))):
        state |= TensorState.NAN * any(map(cmath.isnan, floats))
        state |= TensorState.INF * any(map(cmath.isinf, floats))
    return value, state


def _hash(memory: Any, size: int) -> int:
    count, odd_bytes = divmod(size, 4)
    rows, rest = divmod(count, ROW_WORDS)
    total = last_row = 0
    for row in range(0, rows, ROWS_AT_ONCE):
        taken = min(ROWS_AT_ONCE, rows - row)
        sums = _words(memory, row * ROW_WORDS, taken * ROW_WORDS).view(taken, ROW_WORDS).mv(COLUMN_KEYS)
        total += sums.dot(_keys_from(row)[:taken]).item()
    if rest:
        last_row = _words(memory, rows * ROW_WORDS, rest).dot(COLUMN_KEYS[:rest]).item()
    if odd_bytes:
        last_row += int.from_bytes(memory[size - odd_bytes :], "little") * column_key(rest)
    return total + last_row * key(FIRST_ROW + rows) & MASK


def _words(memory: Any, first: int, count: int) -> Any:
    return torch.frombuffer(memory, dtype=torch.uint32, offset=4 * first, count=count).long()


def _keys_from(row: int) -> Any:
    if row not in _row_keys:
        _row_keys[row] = as_tensor([key(FIRST_ROW + row + each) for each in range(ROWS_AT_ONCE)])
    return _row_keys[row]


def _non_finite(memory: Any, dtype: Any) -> int:
    if not (dtype.is_floating_point or dtype.is_complex) or "float4" in str(dtype):
        return 0
    values = torch.frombuffer(memory, dtype=dtype)
    if dtype.itemsize == 1:
        values = values.float()
    elif dtype is torch.complex32:
        values = values.view(torch.float16)
    if cmath.isfinite(values.sum().item()):
        return 0
    return TensorState.NAN * bool(values.isnan().any()) | TensorState.INF * bool(values.isinf().any())
