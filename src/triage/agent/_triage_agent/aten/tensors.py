"""A tensor's type in the log, and the storage that holds its bits."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from ..oplog.layout import TENSOR
from ..oplog.writer import NO_SOURCE, Log
from . import torch

MOST_KINDS = 1 << 16
# What a class has for `__torch_dispatch__` if it does not handle ops itself.
NO_DISPATCH = torch._C._disabled_torch_dispatch_impl
describe = attrgetter("shape", "dtype", "device")


@dataclass(frozen=True, eq=False)
class Kind:
    """A shape, dtype and device."""

    type: int
    shape: Any
    dtype: Any
    size: int
    is_cpu: bool
    # The CUDA device's index, or -1.
    card: int
    can_be_hashed: bool
    # The record of such a tensor that has no hash.
    unhashed: bytes


class Kinds(dict):  # type: ignore[type-arg]
    def __init__(self, log: Log) -> None:
        self._log = log
        self.has_complex = False

    def of(self, tensors: list[Any]) -> list[Kind]:
        try:
            return [*map(self.__getitem__, map(describe, tensors))]
        except (RuntimeError, TypeError):
            # A nested tensor has no shape in plain numbers.
            return [self[None if each.is_nested else each.shape, each.dtype, each.device] for each in tensors]

    def __missing__(self, key: tuple[Any, Any, Any]) -> Kind:
        shape, dtype, device = key
        if len(self) >= MOST_KINDS:
            self.clear()
        self.has_complex |= dtype.is_complex
        plain_shape = None if shape is None else tuple(shape)
        number = self._log.tensor_type(plain_shape, str(dtype).rpartition(".")[2], str(device))
        is_cpu, is_cuda = device.type == "cpu", device.type == "cuda" and not torch.version.hip
        if not (is_cpu or is_cuda or device.type == "meta"):
            self._log.note(f"Ops on {device} have no hashes or completion marks, which need NVIDIA's CUDA.")
        size = 0 if shape is None else shape.numel() * dtype.itemsize
        card = device.index if is_cuda else -1
        can_be_hashed = shape is not None and (is_cpu or is_cuda)
        unhashed = TENSOR.pack(0, NO_SOURCE, number, 0)
        kind = self[key] = Kind(number, shape, dtype, size, is_cpu, card, can_be_hashed, unhashed)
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
