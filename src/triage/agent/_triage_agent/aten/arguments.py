"""Sorts an op's arguments into tensors and plain values, and digests what is not a tensor's bits."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any
from zlib import crc32

from ..oplog.layout import OpFlag
from . import torch
from .schemas import OpSchema

Tensor = torch.Tensor
PLAIN = frozenset({int, float, bool, complex, str, type(None)})


def collect(given: Iterable[Any], tensors: list[Any], values: list[Any]) -> None:
    for each in given:
        if isinstance(each, Tensor):
            tensors.append(each)
        elif type(each) in PLAIN:
            values.append(each)
        elif isinstance(each, (list, tuple)):
            collect(each, tensors, values)
        elif type(each) is dict:
            collect(each.values(), tensors, values)


def read_by(schema: OpSchema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    tensors: list[Any] = []
    values: list[Any] = []
    unread = schema.unread
    collect(args[1:] if 0 in unread else args, tensors, values)
    if kwargs:
        collect([each for name, each in kwargs.items() if name not in unread], tensors, values)
    return tensors, values


def written_by(schema: OpSchema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    tensors: list[Any] = []
    collect([each.value(args, kwargs) for each in schema.written], tensors, [])
    return tensors


def returned_by(schema: OpSchema, result: Any) -> list[Any]:
    if schema.results is None and isinstance(result, Tensor):
        return [result]
    tensors: list[Any] = []
    if schema.results is None:
        collect((result,), tensors, [])
    elif schema.results:
        collect([result[position] for position in schema.results], tensors, [])
    return tensors


def flags_of_call(schema: OpSchema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    if schema.is_copy:
        return schema.flags | OpFlag.HOST_READ * _copies_to_host(args, kwargs)
    if any(switch.value(args, kwargs) == 0 for switch in schema.random_switches):
        return schema.flags & ~OpFlag.RANDOM
    return schema.flags


def _copies_to_host(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if len(args) > 1:
        return bool(args[0].is_cpu and getattr(args[1], "is_cuda", False))
    return "device" in kwargs and getattr(args[0], "is_cuda", False) and kwargs["device"].type == "cpu"


def is_non_blocking(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(args[2] if len(args) > 2 else kwargs.get("non_blocking"))


def generator_digest(schema: OpSchema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """Equal for two calls that are about to draw the same numbers, and 0 if that cannot be told."""
    generator = schema.generator.value(args, kwargs) if schema.generator else None
    if generator is None:
        device = kwargs.get("device") or next(
            (each.device for each in args if isinstance(each, Tensor)), None
        )
        if device is None or device.type == "cpu":
            generator = torch.default_generator
        elif device.type == "cuda" and torch.cuda.is_initialized():
            index = torch.cuda.current_device() if device.index is None else device.index
            generator = torch.cuda.default_generators[index]
        else:
            return 0
    if generator.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return 0
    state = generator.get_state()
    return crc32(ctypes.string_at(state.data_ptr(), state.numel())) or 1
