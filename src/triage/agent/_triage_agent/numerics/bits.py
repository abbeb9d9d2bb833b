"""Compares the bits of two tensors, and sums those of a storage. On CUDA the result comes later."""

from __future__ import annotations

import sys
from collections.abc import Callable
from struct import Struct
from typing import Any

from ..aten import torch
from ..aten.checksums import checksum_of
from ..cuda.late import COMPARE, on_stream_of
from .operands import Tensor, shards_of

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
TOTALS = Struct("<3Q")
IS_FLOAT, VECTOR_BYTES = 16, 16


def compare(
    first: Any, second: Any, then: Callable[[int, int], None], summed: Callable[[int], None] | None
) -> None:
    """Give `then` how many elements differ and their most ULPs, and `summed` the first's checksum."""
    if isinstance(first, Tensor) and first.is_cuda:
        _compare_on_card(first, second, then, summed)
        return
    found = [_compare_on_host(*pair) for pair in zip(shards_of(first), shards_of(second))]  # noqa: B905
    then(sum(count for count, _ in found), max(ulps for _, ulps in found))
    if summed:
        checksum(first, summed)


def checksum(tensor: Any, then: Callable[[int], None]) -> None:
    """Give `then` a sum of the tensor's whole storage."""
    if not isinstance(tensor, Tensor):
        from ..tenstorrent.tensors import hash_of

        then(hash_of(sys.modules["ttnn"], tensor, 0)[0])
        return
    storage = tensor.untyped_storage()
    job = storage.data_ptr(), 0, storage.nbytes(), 1
    if tensor.is_cpu:
        then(checksum_of(storage))
    elif not job[0] % VECTOR_BYTES:
        on_stream_of(tensor).queue(COMPARE, job, job[2], lambda result: then(TOTALS.unpack_from(result)[0]))


def _compare_on_card(
    first: Any, second: Any, then: Callable[[int, int], None], summed: Callable[[int], None] | None
) -> None:
    size = first.nbytes
    are_whole = first.untyped_storage().nbytes() == size == second.untyped_storage().nbytes()
    if not (are_whole and first.stride() == second.stride() and not first.data_ptr() % VECTOR_BYTES):
        if summed:
            checksum(first, summed)
        summed = None
        first, second = (tensor.clone(memory_format=torch.contiguous_format) for tensor in (first, second))

    def deliver(result: bytes) -> None:
        total, count, ulps = TOTALS.unpack_from(result)
        then(count, ulps)
        if summed:
            summed(total)

    is_complex = first.is_complex()
    kind = first.itemsize // (1 + is_complex) + IS_FLOAT * (is_complex or first.is_floating_point())
    on_stream_of(first).queue(COMPARE, (first.data_ptr(), second.data_ptr(), size, kind), size, deliver)


def _compare_on_host(first: Any, second: Any) -> tuple[int, int]:
    if first.is_complex():
        first, second = torch.view_as_real(first), torch.view_as_real(second)
    ours, theirs = (tensor.view(INTEGERS[tensor.itemsize]) for tensor in (first, second))
    if ours.equal(theirs):
        return 0, 0
    differs = ours != theirs
    ours, theirs = ours[differs].long(), theirs[differs].long()
    if first.is_floating_point():
        # A float is a sign and a magnitude. This puts the negative ones in order.
        magnitude = (1 << 8 * first.itemsize - 1) - 1
        ours, theirs = (torch.where(bits < 0, bits ^ magnitude, bits) for bits in (ours, theirs))
    gaps = (ours - theirs).abs()
    return len(gaps), int(gaps.max()) if gaps.min() > 0 else 1 << 63
