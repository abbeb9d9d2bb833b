"""Finds ttnn's tensors among arguments, and describes and hashes them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy

from ..oplog.layout import TensorState
from ..oplog.writer import Log

# numpy has no such types, and float32 holds their every value.
_WIDENED = ("BFLOAT16", "FP8_E4M3")


def tensors_in(values: Iterable[Any], kind: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, kind):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from (each for each in value if isinstance(each, kind))


def type_of(log: Log, tensor: Any) -> int:
    place = "cpu" if tensor.device() is None else "tenstorrent"
    return log.tensor_type(tuple(tensor.shape), tensor.dtype.name.lower(), place)


def storage_of(tensor: Any) -> tuple[bool, int]:
    """A view on the device has the number of the buffer that it shows."""
    buffer = tensor.buffer_unique_id()
    return (False, tensor.tensor_id) if buffer is None else (True, buffer)


def hash_of(ttnn: Any, tensor: Any, queue: int) -> tuple[int, int]:
    """Its hash and state. It waits for the queue. A tile's padding is left out, as it may hold anything."""
    host = tensor if tensor.device() is None else tensor.cpu(cq_id=queue)
    digest, state = hashlib.sha256(), TensorState.KNOWN
    for shard in ttnn.get_device_tensors(host):
        values = (ttnn.to_dtype(shard, ttnn.float32) if shard.dtype.name in _WIDENED else shard).to_numpy()
        digest.update(numpy.ascontiguousarray(values).data)
        if values.dtype.kind == "f" and not numpy.isfinite(values).all():
            state |= TensorState.NAN if numpy.isnan(values).any() else 0
            state |= TensorState.INF if numpy.isinf(values).any() else 0
    return int.from_bytes(digest.digest()[:8], "little"), state
