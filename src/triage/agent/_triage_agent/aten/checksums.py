"""A quick sum of a storage in host memory, which shows whether it is still as an op wrote it."""

from __future__ import annotations

import ctypes
from typing import Any
from zlib import crc32

SMALL_BYTES, LEAST_SHARE = 256 << 10, 8
_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_READ_ONLY = 0x100


def checksum_of(storage: Any) -> int:
    return crc32(_view(storage.data_ptr(), storage.nbytes(), _READ_ONLY)) if storage.data_ptr() else 0


def is_worth_summing(size: int, storage: Any) -> bool:
    """Tell whether a view is enough of its storage. A loop over rows must not take squared time."""
    return bool(storage.nbytes() <= max(SMALL_BYTES, LEAST_SHARE * size))
