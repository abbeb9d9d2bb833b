"""Frozen dataclasses to and from JSON. Stored data may come from a stranger, so types are checked."""

import dataclasses
import math
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


class DecodeError(ValueError):
    """Stored data does not have the shape of its type."""


def encode(value: Any) -> Any:
    """Strict JSON data: NaN and the infinities, which JSON lacks, become strings."""
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, (tuple, list, frozenset)):
        return [encode(item) for item in (sorted(value) if isinstance(value, frozenset) else value)]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def decode(kind: type[T], data: object) -> T:
    """Unknown keys are ignored and missing ones take their defaults, so a format can gain fields."""
    try:
        return cast(T, _decode(kind, data, kind.__name__))
    except RecursionError:
        raise DecodeError(f"{kind.__name__} is nested too deeply") from None


def _decode(kind: Any, data: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return data
    if origin in (Union, types.UnionType) and type(None) in arguments:
        return None if data is None else _decode(arguments[0], data, where)
    if origin in (Union, types.UnionType) and isinstance(data, Mapping):
        tagged = next((block for block in arguments if block.block == data.get("block")), None)
        return tagged and _decode_fields(tagged, data, where)
    if origin is Literal and isinstance(data, str) and data in arguments:
        return sys.intern(data)
    if origin in (tuple, Sequence, Iterable, frozenset) and isinstance(data, (list, tuple)):
        items = (_decode(arguments[0], item, where) for item in data)
        # A block of a later release decodes to None, and is left out.
        known = (item for item, raw in zip(items, data, strict=True) if item is not None or raw is None)
        return frozenset(known) if origin is frozenset else tuple(known)
    if origin is Mapping and isinstance(data, Mapping):
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, Mapping):
        return _decode_fields(kind, data, where)
    if kind is float and type(data) in (int, float) and abs(data) < 1e308:
        return float(data)
    if kind in (int, str, bool) and type(data) is kind:
        return data
    raise DecodeError(f"{where} has the wrong type")


def _decode_fields(kind: type, data: Mapping[str, Any], where: str) -> Any:
    values = {
        name: _decode(hint, data[name], f"{where}.{name}") for name, hint in _hints(kind) if name in data
    }
    try:
        return kind(**values)
    except TypeError:
        raise DecodeError(f"{where} lacks a field") from None


@cache
def _hints(kind: type) -> tuple[tuple[str, Any], ...]:
    return tuple(get_type_hints(kind).items())
