"""Chooses the kernel of hash.cu that suits a tensor's layout, and lays out its arguments."""

from __future__ import annotations

import ctypes
import math
import os
from struct import Struct
from typing import Any, NamedTuple

from ..aten import torch
from ..aten.tensors import Kind
from ..oplog.writer import Log
from . import driver

KERNELS = ("triage_hash_contiguous", "triage_hash_vectors", "triage_hash_elements")
THREADS, UNROLL, BLOCKS_A_MULTIPROCESSOR, VECTOR_BYTES = 256, 4, 8, 16
MOST_DIMENSIONS = 8
# The bits of a float's magnitude, its infinity and its least nan. For float64, those of its upper word.
FLOATS = {
    "float64": (32, 0x7FF00000, 0x7FF00001),
    "float32": (32, 0x7F800000, 0x7F800001),
    "bfloat16": (16, 0x7F80, 0x7F81),
    "float16": (16, 0x7C00, 0x7C01),
    "float8_e5m2": (8, 0x7C, 0x7D),
    "float8_e4m3fn": (8, 0x7F, 0x7F),
}
COMPLEX_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
# The driver's CUlaunchConfig, the fields of `Job` in hash.cu that change with each launch, and `Layout`.
CONFIG, JOB, LAYOUT = Struct("<7I4xQQI4x"), Struct("<4QI"), Struct(f"<Q8I{3 * MOST_DIMENSIONS}Q")
JOB_AT = CONFIG.size


class Launch(NamedTuple):
    """The arguments of cuLaunchKernelEx, for tensors of one layout on one stream."""

    config_and_job: Any
    kernel: Any
    parameters: Any
    extra: None = None


class Hasher:
    def __init__(self, card: int, log: Log) -> None:
        with open(os.path.join(os.path.dirname(__file__), "hash.cu"), "rb") as source:
            self._kernels = driver.load_kernels(source.read(), card, KERNELS)
        self._most_blocks = (
            torch.cuda.get_device_properties(card).multi_processor_count * BLOCKS_A_MULTIPROCESSOR
        )
        self._log = log

    def prepare(
        self, kind: Kind, strides: tuple[int, ...], is_aligned: bool, handle: int, slot: int
    ) -> Launch | None:
        name, width = str(kind.dtype).rpartition(".")[2], kind.dtype.itemsize
        dimensions = [(size, strides[i] * width) for i, size in enumerate(kind.shape)]
        if name in COMPLEX_PARTS:
            name, width = COMPLEX_PARTS[name], width // 2
            dimensions.append((2, width))
        kernel, count, steps = _traversal(_merged(dimensions), width, is_aligned)
        if len(steps) > MOST_DIMENSIONS:
            self._log.note(f"A CUDA tensor that is strided in over {MOST_DIMENSIONS} dimensions has no hash.")
            return None
        columns = [step[i] for i in range(3) for step in steps + [(1, 0, 0)] * (MOST_DIMENSIONS - len(steps))]
        layout = LAYOUT.pack(count, len(steps), width, *_float_masks(name), name == "float64", 0, *columns)
        items = count if kernel else count // VECTOR_BYTES
        blocks = min(items // (THREADS * UNROLL) + 1, self._most_blocks)
        config = CONFIG.pack(blocks, 1, 1, THREADS, 1, 1, 0, handle, 0, 0)
        buffer = ctypes.create_string_buffer(config + bytes(JOB.size) + slot.to_bytes(4, "little") + layout)
        return Launch(buffer, self._kernels[kernel], (ctypes.c_void_p * 1)(ctypes.addressof(buffer) + JOB_AT))


def _merged(dimensions: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sizes and strides in bytes, innermost first, with neighbours joined where no gap lies between them."""
    merged: list[tuple[int, int]] = []
    for size, stride in reversed(dimensions):
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size != 1:
            merged.append((size, stride))
    return merged


def _traversal(
    dimensions: list[tuple[int, int]], width: int, is_aligned: bool
) -> tuple[int, int, list[tuple[int, int, int]]]:
    """The kernel, how many bytes, vectors or elements it reads, and each dimension's size and two strides."""
    sizes = [size for size, _ in dimensions]
    count = math.prod(sizes)
    (inner, inner_stride), *outer = dimensions or [(1, width)]
    if not count or (is_aligned and inner_stride == width and not outer):
        return 0, count * width, []
    gaps = [inner * width, *(stride for _, stride in outer)]
    if is_aligned and inner_stride == width and all(each % VECTOR_BYTES == 0 for each in gaps):
        steps = [(inner * width // VECTOR_BYTES, VECTOR_BYTES), *outer]
        return 1, count * width // VECTOR_BYTES, [(size, stride, 0) for size, stride in steps]
    placed = [(size, stride, math.prod(sizes[:i]) * width) for i, (size, stride) in enumerate(dimensions)]
    # In the order of memory, neighbouring threads read neighbouring addresses.
    return 2, count, sorted(placed, key=lambda step: step[1])


def _float_masks(name: str) -> tuple[int, int, int, int]:
    """Adding the second or third to a magnitude carries into the sign if it is inf or more, or a nan."""
    if name not in FLOATS:
        return 0, 0, 0, 0
    bits, infinity, least_nan = FLOATS[name]
    sign, in_each_element = 1 << bits - 1, 0xFFFFFFFF // ((1 << bits) - 1)
    magnitude, to_inf, to_nan = sign - 1, sign - infinity, sign - least_nan
    return (
        magnitude * in_each_element,
        to_inf * in_each_element,
        to_nan * in_each_element,
        sign * in_each_element,
    )
