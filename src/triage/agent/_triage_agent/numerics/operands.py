"""Finds the tensors that a call reads and writes, on torch and on ttnn alike."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from ..aten import arguments, torch
from ..aten.schemas import OpSchema, schema_of
from ..oplog.probing import OpCall
from ..tenstorrent import kinds

Tensor = torch.Tensor
TF32_EPS = 2.0**-10
# A card multiplies float32 with fewer bits, and the block formats share an exponent.
TTNN_EPS = {
    "FLOAT32": TF32_EPS,
    "BFLOAT16": 2.0**-7,
    "BFLOAT8_B": 2.0**-6,
    "BFLOAT4_B": 2.0**-2,
    "FP8_E4M3": 2.0**-3,
}
MATMUL = re.compile(r"(add|badd|addb)?b?mm|matmul|_addmm_activation")
CUDNN = re.compile(r".*(convolution|cudnn_rnn).*")
_traits_of = attrgetter("is_cpu", "is_cuda", "layout", "is_nested", "is_quantized")
_ON_CUDA, _ON_CPU = (False, True, torch.strided, False, False), (True, False, torch.strided, False, False)
_READABLE = [_ON_CPU] if torch.version.hip else [_ON_CUDA, _ON_CPU]
_eps: dict[Any, float] = {}
_schemas: dict[int, tuple[OpSchema, Any]] = {}


def schema_for(call: OpCall) -> OpSchema | None:
    """Return the schema, if the call is of an overload of torch's dispatcher."""
    op = call.function
    if id(op) not in _schemas:
        if not isinstance(op, torch._ops.OpOverload):
            return None
        _schemas[id(op)] = schema_of(op), op
    return _schemas[id(op)][0]


def is_foreign(call: OpCall) -> bool:
    """Tell whether the op is not torch's own, so that nothing vouches for what it touches."""
    return "." in call.name


def is_device_call(call: OpCall) -> bool:
    """Tell whether it only opens, closes, waits for or traces a Tenstorrent device."""
    return call.framework == "ttnn" and call.name.rpartition(".")[2] in kinds.FUNCTIONS


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items if type(item) not in arguments.PLAIN for tensor in tensors_in(item)]
    return [value] if isinstance(value, getattr(sys.modules.get("ttnn"), "Tensor", ())) else []


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to all that nested lists, tuples and dicts hold."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(item, change) for item in value)
    return change(value)


def reads_of(call: OpCall) -> list[Any]:
    if schema := schema_for(call):
        if schema.has_plain_arguments:
            return [value for value in call.args if isinstance(value, Tensor)]
        return arguments.read_by(schema, call.args, call.kwargs)[0]
    if call.framework == "ttnn":
        return tensors_in(kinds.read_arguments(call.flags, call.args, call.kwargs))
    return tensors_in((call.args, call.kwargs))


def outputs_of(call: OpCall, result: Any) -> list[Any]:
    """Return the tensors that it wrote, in the order of the log."""
    if schema := schema_for(call):
        written = arguments.written_by(schema, call.args, call.kwargs) if schema.written else []
        return written + arguments.returned_by(schema, result)
    if call.name.startswith("triton.") or (call.framework == "ttnn" and result is None):
        given = tensors_in((call.args, call.kwargs))
        return [tensor for tensor in given if call.framework == "torch" or is_on_tenstorrent(tensor)]
    return tensors_in(result)


def by_products(call: OpCall, result: Any) -> set[int]:
    """Return the ids of what a forward op keeps for its backward op, which differs from kernel to kernel."""
    if type(result) is not tuple or is_foreign(call) or "backward" in call.name:
        return set()
    return set(map(id, result[1:]))


def is_on_tenstorrent(tensor: Any) -> bool:
    return not isinstance(tensor, Tensor) and tensor.device() is not None


def is_readable(tensor: Any) -> bool:
    """Tell whether its elements lie in memory that the probes can read."""
    if not isinstance(tensor, Tensor):
        return bool(tensor.is_allocated())
    if _traits_of(tensor) not in _READABLE:
        return False
    try:
        return bool(tensor.data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def shards_of(tensor: Any) -> list[Any]:
    """Return a tensor's values in torch, without a tile's padding. On a mesh, each device has a shard."""
    if isinstance(tensor, Tensor):
        return [tensor.detach() if tensor.requires_grad else tensor]
    ttnn = sys.modules["ttnn"]
    host = tensor if tensor.device() is None else tensor.cpu()
    return [ttnn.to_torch(shard).as_subclass(Tensor) for shard in ttnn.get_device_tensors(host)]


def eps_of(tensor: Any) -> float:
    """Return the spacing of its format's numbers at 1, or 0 for integers."""
    if not isinstance(tensor, Tensor):
        return TTNN_EPS.get(tensor.dtype.name, 0.0)
    if tensor.dtype not in _eps:
        _eps[tensor.dtype] = 0.0
        with suppress(TypeError, RuntimeError):
            _eps[tensor.dtype] = torch.finfo(tensor.dtype).eps
    return _eps[tensor.dtype]


def working_eps(call: OpCall, output: Any) -> float:
    """Return the eps of the format that an output was computed in, which for float32 may be a shorter one."""
    if output.dtype is torch.float32:
        if output.is_cuda and CUDNN.fullmatch(call.name):
            return TF32_EPS
        if MATMUL.fullmatch(call.name):
            # It raises if the script has used the newer switches, which it does to turn TF32 on.
            precision = "high"
            with suppress(RuntimeError):
                precision = torch.get_float32_matmul_precision()
            if precision != "highest":
                return 2.0**-7 if precision == "medium" and output.is_cpu else TF32_EPS
    return eps_of(output)


class RandomState:
    """The state of torch's generators that a call may draw from."""

    def __init__(self, call: OpCall) -> None:
        given = [*call.args, *call.kwargs.values()]
        generators = [torch.default_generator]
        generators += [value for value in given if isinstance(value, torch.Generator)]
        if torch.cuda.is_initialized():
            generators += torch.cuda.default_generators
        self._states = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for generator, state in self._states:
            generator.set_state(state)

    def has_moved(self) -> bool:
        return not all(generator.get_state().equal(state) for generator, state in self._states)
