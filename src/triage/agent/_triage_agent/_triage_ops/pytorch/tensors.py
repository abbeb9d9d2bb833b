"""A tensor's type in the log, and which output last wrote its storage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..writer import NO_SOURCE, Log
from . import torch

MOST_KINDS = 1 << 16
# What a class has for `__torch_dispatch__` if it does not handle ops itself.
NO_DISPATCH = torch._C._disabled_torch_dispatch_impl
# What a write covered, if not the one view that is given by its offset, shape and strides.
WHOLE, NOTHING_HASHED, NOTHING_SET = "whole", "nothing hashed", "nothing set"
NEVER_WRITTEN = (NO_SOURCE, NOTHING_HASHED)


@dataclass(frozen=True)
class Kind:
    """A shape, dtype and device."""

    type: int
    shape: Any = None
    dtype: Any = None
    size: int = 0
    is_cpu: bool = False
    # The CUDA device's index, or -1.
    card: int = -1
    can_be_hashed: bool = False


class Kinds:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[object, Kind] = {}

    def of(self, tensor: Any) -> Kind:
        try:
            key = (tensor.shape, tensor.dtype, tensor.device)
            return self._known.get(key) or self._add(key)
        except (RuntimeError, TypeError):
            # A nested tensor has no shape in plain numbers.
            return self._known.get(key := (None, tensor.dtype, tensor.device)) or self._add(key)

    def _add(self, key: tuple[Any, Any, Any]) -> Kind:
        shape, dtype, device = key
        if len(self._known) >= MOST_KINDS:
            self._known.clear()
        plain_shape = None if shape is None else tuple(shape)
        number = self._log.tensor_type(plain_shape, str(dtype).rpartition(".")[2], str(device))
        is_cpu, is_cuda = device.type == "cpu", device.type == "cuda" and not torch.version.hip
        if not (is_cpu or is_cuda or device.type == "meta"):
            self._log.note(f"Ops on {device} have no hashes or completion marks, which need NVIDIA's CUDA.")
        size = 0 if shape is None else shape.numel() * dtype.itemsize
        card = device.index if is_cuda else -1
        can_be_hashed = shape is not None and (is_cpu or is_cuda)
        kind = self._known[key] = Kind(number, shape, dtype, size, is_cpu, card, can_be_hashed)
        return kind


def with_storage(tensor: Any) -> tuple[Any, Any]:
    """The tensor that holds the bits, and its storage. That is None if they cannot be reached."""
    try:
        if type(tensor).__torch_dispatch__ is NO_DISPATCH:
            if tensor.layout is torch.sparse_coo:
                tensor = tensor._values()
            elif tensor.layout is not torch.strided:
                tensor = tensor.values()
            if tensor.data_ptr() or not tensor.numel():
                return tensor, tensor.untyped_storage()
    except RuntimeError:
        pass
    return tensor, None
