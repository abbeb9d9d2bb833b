"""A tensor's sketch: its elements, times fixed random signs, added into a few buckets.

It is linear, so the distance of two sketches estimates that of their tensors. The elements are read in rows,
and a sign is that of the row times that of the column. cuda/numerics.cu computes the same.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ..aten import torch
from ..cuda.late import SKETCH, on_stream_of
from ..oplog.layout import BUCKETS

ROW, ROWS_AT_ONCE = 16 * BUCKETS, 256
# Larger values are masks, which each program writes in its own way. They count as 0, as nan and inf do.
LARGEST = 1e15
CARD_KINDS = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
# By a tensor's dimensions: the most elements that are worth a copy, and the orders that another program may
# have them in. These are a transpose, channels last, and heads before or after positions.
ORDERS: dict[int, tuple[int, list[tuple[int, ...]]]] = {
    2: (1 << 20, [(1, 0)]),
    3: (1 << 22, [(0, 2, 1)]),
    4: (1 << 26, [(0, 2, 3, 1), (0, 2, 1, 3)]),
    5: (1 << 26, [(0, 2, 3, 4, 1)]),
}


def sketch(tensor: Any, then: Callable[[bytes], None], mark: tuple[int, int] = (0, 0)) -> None:
    """Give `then` the buckets, the sum, the sum of squares and whether there is a nan, as float32."""
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.is_cpu:
        then(_on_host(tensor.reshape(-1)))
        return
    if tensor.dtype not in CARD_KINDS:
        tensor = tensor.float()
    if not tensor.is_contiguous() or tensor.data_ptr() % 16:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    job = tensor.data_ptr(), 0, tensor.numel(), CARD_KINDS[tensor.dtype]
    on_stream_of(tensor).queue(SKETCH, job, tensor.nbytes, then, mark)


def forms_of(shards: list[Any], unpadded: dict[int, int]) -> Iterator[Any]:
    """Yield a tensor, and the forms that another program may have it in. `unpadded` maps sizes back."""
    for whole in _wholes(shards) if len(shards) > 1 else shards:
        yield whole
        for order in _other_orders(whole.shape) if has_other_orders(whole) else ():
            yield whole.permute(order)
        if unpadded:
            yield from _cropped(whole, unpadded)


def has_other_orders(tensor: Any) -> bool:
    """On a card, the commonest tensors have only their own order, since each other one costs two launches."""
    return bool(tensor.ndim > 3 or not tensor.is_cuda)


def _wholes(shards: list[Any]) -> list[Any]:
    """Return what a mesh's shards may stand for: copies of one tensor, its parts, or terms of a sum."""
    distinct: list[Any] = []
    for shard in shards:
        if not any(shard.equal(other) for other in distinct):
            distinct.append(shard)
    first = distinct[0]
    if len(distinct) == 1 or any(shard.shape != first.shape for shard in distinct):
        return [first]
    joined = [torch.cat(distinct, dimension) for dimension in reversed(range(first.ndim))]
    return [*joined, sum(shard.float() for shard in distinct)]


@lru_cache(1024)
def _other_orders(shape: Any) -> list[tuple[int, ...]]:
    most, orders = ORDERS.get(len(shape), (0, []))
    # Dimensions of size 1 do not change the order of the elements.
    distinct = {tuple(dimension for dimension in order if shape[dimension] > 1): order for order in orders}
    return [order for kept, order in distinct.items() if list(kept) != sorted(kept) and shape.numel() <= most]


def _cropped(tensor: Any, unpadded: dict[int, int]) -> list[Any]:
    """Return it without the padding of its last dimension, of the one before, and of both."""
    rows = tensor.size(-2) if tensor.ndim > 1 else 0
    # A matrix product folds the batch into the rows.
    folded = [padded for padded in unpadded if rows > padded and rows % padded == 0]
    if folded and rows not in unpadded:
        tensor = tensor.unflatten(-2, (-1, folded[-1]))
    forms = [tensor]
    for dimension in range(max(tensor.ndim - 2, 0), tensor.ndim):
        if size := unpadded.get(tensor.size(dimension)):
            forms += [form.narrow(dimension, 0, size) for form in forms]
    return forms[1:]


def _on_host(flat: Any) -> bytes:
    columns, total, squares, has_nan = None, 0.0, 0.0, False
    for start in range(0, len(flat), ROW * ROWS_AT_ONCE):
        part = flat[start : start + ROW * ROWS_AT_ONCE].float()
        if not (own_squares := part.dot(part).item()) < LARGEST**2:
            has_nan |= bool(part.isnan().any())
            part = part.where(part.abs() < LARGEST, 0)
            own_squares = part.dot(part).item()
        total, squares = total + part.sum().item(), squares + own_squares
        rows = torch.constant_pad_nd(part, (0, -len(part) % ROW)).view(-1, ROW)
        summed = rows.T.mv(_signs(ROW + start // ROW, ROWS_AT_ONCE)[: len(rows)])
        columns = summed if columns is None else columns + summed
    buckets = (columns * _signs(0, ROW)).view(-1, BUCKETS).sum(0)
    return array("f", [*buckets.tolist(), total, squares, has_nan]).tobytes()


@lru_cache(4096)
def _signs(first: int, count: int) -> Any:
    bits = torch.arange(first + 1, first + count + 1, device="cpu") * 0x1E3779B1 & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * 0x05EBCA6B & 0xFFFFFFFF
    return (1 - 2 * ((bits ^ bits >> 13) * 0x42B2AE35 >> 31 & 1)).float()
