"""Writes ttnn's arguments as Python code. None of its config objects can be pickled."""

from __future__ import annotations

import enum
import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

MOST_TEXTS, LONGEST_LINE, LONGEST_LIST = 4096, 1000, 32
_CONSTANT = re.compile(r"b?float\w+|u?int\d+|\w+_LAYOUT|(DRAM|L1)_MEMORY_CONFIG")
# A tensor's memory config gains this when the tensor is made.
_DERIVED = re.compile(r",nd_shard_spec=.*(?=,created_with_nd_shard_spec=0)", re.DOTALL)
# The arguments of the classes whose properties are not named as their constructor's parameters.
_POSITIONAL: dict[str, Callable[[Any], list[Any]]] = {
    "Shape": lambda shape: [list(shape)],
    "MeshShape": list,
    **dict.fromkeys(("QueueId", "SubDeviceId"), lambda number: [int(re.sub(r"\D", "", repr(number)))]),
    "CoreCoord": lambda core: [core.x, core.y],
    "CoreRange": lambda cores: [cores.start, cores.end],
    "CoreRangeSet": lambda cores: [list(cores.ranges())],
    "ShardSpec": lambda spec: [spec.grid, list(spec.shape), spec.orientation],
    "MemoryConfig": lambda config: (
        [config.buffer_type, config.nd_shard_spec]
        if "created_with_nd_shard_spec=1" in repr(config)
        else [config.memory_layout, config.buffer_type, config.shard_spec]
    ),
    "UnaryWithParam": lambda unary: [unary.op_type, *unary.params],
    "Tile": lambda tile: [list(tile.tile_shape), bool(tile.transpose_of_faces)],
}


class Unwritable(Exception):
    """No code is known to give this value again. Its text is the value's type."""


class Arguments:
    def __init__(self, ttnn: Any, checks: bool = False) -> None:
        """If it `checks`, it runs each constructor, so that nothing of a value is lost in silence."""
        self._ttnn, self._checks = ttnn, checks
        self._constants = {name: value for name, value in vars(ttnn).items() if _CONSTANT.fullmatch(name)}
        self._texts: dict[object, str] = {}

    def text(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        """Return a line for each argument, for the op log. It must never stop that log."""
        try:
            key = (*map(self._key, args), *kwargs, *map(self._key, kwargs.values()))
            if key not in self._texts and len(self._texts) < MOST_TEXTS:
                lines = [*map(self._shown, args), *(f"{name}={self._shown(kwargs[name])}" for name in kwargs)]
                self._texts[key] = "\n".join(f"{line[:LONGEST_LINE]}," for line in lines)
            return self._texts.get(key, "")
        except Exception:
            return ""

    def code(self, value: Any) -> str:
        """Return an expression that gives the value again, or raise Unwritable."""
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or kind in (bool, int, float, str):
            return repr(value)
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self.code, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if value is Ellipsis:
            return "..."
        if kind is slice:
            return f"slice{self.code((value.start, value.stop, value.step))}"
        if isinstance(value, self._ttnn.MeshDevice):
            return "device"
        if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
            return self.code(value.item())
        for name, constant in self._constants.items():
            if type(constant) is kind and repr(constant) == repr(value):
                return f"ttnn.{name}"
        is_exported = getattr(self._ttnn, kind.__name__, None) is kind
        name = f"ttnn.{kind.__name__}" if is_exported else f"{kind.__module__}.{kind.__qualname__}"
        if not name.startswith("ttnn."):
            if kind.__name__ == "dtype" and str(value).startswith("torch."):
                return str(value)
            raise Unwritable(kind.__name__)
        return f"{name}.{value.name}" if isinstance(value, enum.Enum) else self._constructed(name, value)

    def placement(self, tensor: Any) -> str:
        """Return the keywords with which `from_torch` makes a tensor like this one."""
        keywords = {"dtype": tensor.dtype, "layout": tensor.layout}
        tile = getattr(tensor, "tile", None)
        if tile is not None and (list(tile.tile_shape) != [32, 32] or tile.transpose_of_faces):
            keywords["tile"] = tile
        if tensor.device() is not None:
            keywords.update(device=tensor.device(), memory_config=tensor.memory_config())
        return ", ".join(f"{name}={self.code(value)}" for name, value in keywords.items())

    def _constructed(self, name: str, value: Any) -> str:
        """`from_json` is no way out: on some of ttnn's own JSON, it aborts the process."""
        with suppress(Exception):
            code = name + self._by_constructor(value)
            if not self._checks or self._key(eval(code, {"ttnn": self._ttnn})) == self._key(value):
                return code
        raise Unwritable(type(value).__name__)

    def _by_constructor(self, value: Any) -> str:
        if positional := _POSITIONAL.get(type(value).__name__):
            return f"({', '.join(map(self.code, positional(value)))})"
        kind: Any = type(value)
        given = {name: getattr(value, name, None) for name in _parameters(kind)}
        keywords = (f"{name}={self.code(item)}" for name, item in given.items() if item is not None)
        return f"({', '.join(keywords)})"

    def _key(self, value: Any) -> object:
        """Return what is equal for equal values, and much cheaper than their code."""
        kind: Any = type(value)
        if kind is self._ttnn.Tensor:
            place = value.device() is not None and repr(value.memory_config())
            return tuple(value.shape), value.dtype, value.layout, place
        if isinstance(value, (list, tuple)):
            return tuple(map(self._key, value[:LONGEST_LIST]))
        if hasattr(kind, "shape") and hasattr(kind, "dtype"):
            return kind, tuple(value.shape), value.dtype
        if kind.__module__.partition(".")[0] not in ("ttnn", "builtins") or kind is self._ttnn.MeshDevice:
            return kind
        if kind.__repr__ is object.__repr__:
            return kind, *(self._key(getattr(value, name, None)) for name in _parameters(kind))
        return _DERIVED.sub("", repr(value))

    def _shown(self, value: Any) -> str:
        if isinstance(value, (list, tuple)):
            more = ", ..." if len(value) > LONGEST_LIST else ""
            return f"[{', '.join(map(self._shown, value[:LONGEST_LIST]))}{more}]"
        try:
            if isinstance(value, self._ttnn.Tensor):
                return f"Tensor({list(value.shape)}, {self.placement(value)})"
            return self.code(value)
        except Unwritable:
            return f"<{type(value).__name__}{f' {list(value.shape)}' if hasattr(value, 'shape') else ''}>"


@cache
def _parameters(kind: Any) -> list[str]:
    """Return the names that a class's constructor takes. nanobind gives them only as text."""
    if signatures := getattr(kind.__init__, "__nb_signature__", None):
        return max((re.findall(r"[(,] ?(\w+): ", signature[0]) for signature in signatures), key=len)
    return [*inspect.signature(kind.__init__).parameters][1:]
