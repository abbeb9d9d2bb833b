"""Describes a call of a ttnn op, and how its device was opened."""

from __future__ import annotations

import itertools
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from ..aten import torch
from ..oplog.probing import OpCall
from ..tenstorrent.arguments import Arguments, Unwritable
from ..tenstorrent.tensors import storage_of, tensors_in
from .data import figures

ttnn: Any = sys.modules["ttnn"]
_BYTES_AN_ELEMENT = 4
_host_tensors = itertools.count()


class TtnnCall:
    def __init__(self, call: OpCall, most_bytes: int | None) -> None:
        """Nothing can be read during a trace's capture. Then `most_bytes` is None, and `read` comes later."""
        self.unread: dict[str, Any] = {}
        self.data: dict[str, Any] = {}
        self._views: list[dict[str, Any]] = []
        given = [*(("x", value) for value in call.args), *call.kwargs.items()]
        arguments = [
            {"name": name, "value": self._value(value), "is_keyword": position >= len(call.args)}
            for position, (name, value) in enumerate(given)
        ]
        self.step: dict[str, Any] = {"function": call.name, "arguments": arguments, "tensors": self._views}
        if most_bytes is not None:
            self.read(most_bytes)
            self.unread = {}

    def read(self, most_bytes: int) -> None:
        for storage, tensor in self.unread.items():
            views = [view for view in self._views if view["storage"] == storage]
            is_there = isinstance(tensor, torch.Tensor) or tensor.is_allocated()
            if is_there and (size := views[0]["length"] * _BYTES_AN_ELEMENT) <= most_bytes:
                with suppress(RuntimeError, TypeError):
                    values = self.data[storage] = _on_host(tensor).flatten().clone()
                    most_bytes, found = most_bytes - size, figures(values)
                    for view in views:
                        view.update(found)

    def returned(self, result: Any) -> None:
        several = enumerate(result) if isinstance(result, (list, tuple)) else ()
        found = {"": result, **{f"[{position}]": item for position, item in several}}
        outputs = [
            {**_view(item), "path": path} for path, item in found.items() if isinstance(item, ttnn.Tensor)
        ]
        self.step["outputs"] = outputs
        for view in self._views:
            view["is_written"] = any(output["storage"] == view["storage"] for output in outputs)

    def is_finite(self, result: Any) -> bool:
        return all(_on_host(tensor).float().isfinite().all() for tensor in tensors_in([result], ttnn.Tensor))

    def _value(self, value: Any) -> Any:
        if type(value) in (int, bool):
            return value
        if isinstance(value, (list, tuple)) and (
            all(type(item) is int for item in value) or any(isinstance(item, ttnn.Tensor) for item in value)
        ):
            return [*map(self._value, value)]
        try:
            if not isinstance(value, (ttnn.Tensor, torch.Tensor)):
                return {"code": _arguments().code(value)}
            view = _view(value)
            if isinstance(value, ttnn.Tensor):
                mapper = ", mesh_mapper=ttnn.ShardTensorToMesh(device, dim=0)" * (len(_shards(value)) > 1)
                view["placement"] = _arguments().placement(value) + mapper
        except Unwritable as error:
            return {"missing": str(error)}
        self.unread[view["storage"]] = value
        self._views.append({**view, "length": torch.Size(view["shape"]).numel()})
        return {"tensor": len(self._views) - 1}


def opening(call: OpCall) -> dict[str, Any]:
    """Describe the call that opens a device. A mesh's fabric is set before that."""
    step = TtnnCall(call, None).step
    with suppress(AttributeError, Unwritable):
        if (fabric := ttnn.get_fabric_config()) != ttnn.FabricConfig.DISABLED:
            step["needs"] = [f"ttnn.set_fabric_config({_arguments().code(fabric)})"]
    return {**step, "op": {"op": call.name}}


@cache
def _arguments() -> Arguments:
    return Arguments(ttnn, checks=True)


def _shards(tensor: Any) -> list[Any]:
    return list(ttnn.get_device_tensors(tensor)) if tensor.is_allocated() else [tensor]


def _on_host(tensor: Any) -> Any:
    """The shards of a mesh lie one after the other, so that each device can be given its own again."""
    if isinstance(tensor, torch.Tensor):
        return tensor.detach()
    shards = [ttnn.to_torch(shard).as_subclass(torch.Tensor) for shard in _shards(tensor)]
    return torch.cat(shards) if shards[1:] else shards[0]


def _view(tensor: Any) -> dict[str, Any]:
    shape = list(tensor.shape)
    if isinstance(tensor, torch.Tensor):
        storage, dtype = f"torch-{next(_host_tensors)}", str(tensor.dtype).removeprefix("torch.")
    else:
        shape[:1] = [size * len(_shards(tensor)) for size in shape[:1]]
        storage = "-".join(map(str, (*storage_of(tensor), *shape)))
        dtype = "int32" if "INT" in tensor.dtype.name else "float32"
    return {"storage": storage, "shape": shape, "dtype": dtype}
