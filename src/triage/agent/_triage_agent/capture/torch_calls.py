"""Describes a call of a torch op or a Triton kernel."""

from __future__ import annotations

import itertools
import keyword
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any

from ..aten import arguments, torch
from ..aten.schemas import schema_of
from ..oplog.layout import OpFlag
from ..oplog.probing import OpCall
from . import imports
from .data import figures

# Each with its default. Reading one of the older TF32 flags raises once one of the newer has been set.
_FLAGS = {
    "cuda.matmul.allow_tf32": False,
    "cudnn.allow_tf32": True,
    "cudnn.enabled": True,
    "cudnn.benchmark": False,
    "cudnn.deterministic": False,
    "cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "cuda.matmul.allow_fp16_accumulation": False,
    "mkldnn.enabled": True,
}
_NEWER_FLAGS = {
    "cuda.matmul.allow_tf32": "cuda.matmul.fp32_precision",
    "cudnn.allow_tf32": "cudnn.conv.fp32_precision",
}
# A saved span starts at a multiple of this many elements, so that its tensors stay aligned as they were.
_ALIGNMENT = 16
_storages = itertools.count()


class TorchCall:
    def __init__(self, call: OpCall, most_bytes: int) -> None:
        """Copy the inputs to the host, unless they take more than `most_bytes`."""
        self._tensors: list[Any] = []
        self._scratch: tuple[int, ...] = ()
        # By storage.
        self.data: dict[str, Any] = {}
        op, args, written = call.function, call.args, []
        if args and isinstance(args[0], torch._ops.OpOverload):
            op, args = args[0], args[1:]
        if isinstance(op, torch._ops.OpOverload):
            schema = schema_of(op)
            self._scratch = schema.scratch
            written = arguments.written_by(schema, args, call.kwargs)
            self.step = self._of_op(op, args, call.kwargs)
        elif call.name.startswith("triton."):
            self.step, written = self._of_kernel(args, call.kwargs), self._tensors
        else:
            self.step = {"function": "...", "arguments": [{"name": "code", "value": {"missing": call.name}}]}
        self.step["is_random"] = bool(call.flags & OpFlag.RANDOM)
        self.step["tensors"] = self._describe_inputs(written, most_bytes)
        on_card = next((tensor.device for tensor in self._tensors if tensor.is_cuda), None)
        if on_card and (stream := torch.cuda.current_stream(on_card)) != torch.cuda.default_stream(on_card):
            self.step["stream"] = stream.cuda_stream
        # A reference would change what autograd may do in place, and when memory is freed.
        self._tensors = []

    def returned(self, result: Any) -> None:
        self.step["outputs"] = [
            {**_view(tensor), "path": path, "is_scratch": is_scratch}
            for path, tensor, is_scratch in self._outputs(result)
        ]

    def is_finite(self, result: Any) -> bool:
        results = (tensor for _, tensor, is_scratch in self._outputs(result) if not is_scratch)
        return all(tensor.float().isfinite().all() for tensor in results)

    def _outputs(self, result: Any) -> Iterator[tuple[str, Any, bool]]:
        is_several = isinstance(result, (list, tuple))
        for position, item in enumerate(result if is_several else [result]):
            path = f"[{position}]" if is_several else ""
            parts = {path: item}
            if isinstance(item, list):
                parts = {f"{path}[{at}]": part for at, part in enumerate(item)}
            for whole_path, part in parts.items():
                if isinstance(part, torch.Tensor) and _is_plain(part):
                    yield whole_path, part, position in self._scratch

    def _of_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        declared = op._schema.arguments
        names = [argument.name for argument in declared]
        required = sum(not (argument.has_default_value() or argument.kwarg_only) for argument in declared)
        if any(map(keyword.iskeyword, names[required:])):
            required = len(args)
        named = dict(zip(names[required:], args[required:]), **kwargs)  # noqa: B905
        function = _public_function(op, args, args[:required], named)
        if function is None and (function := _public_function(op, args, args, kwargs)):
            required, named = len(args), kwargs
        given = [*zip(names, args[:required]), *named.items()]  # noqa: B905
        return {
            "function": function or f"torch.ops.{op}",
            "arguments": self._arguments(given, required),
            "needs": imports.of_custom_op(op._schema.name),
        }

    def _of_kernel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        launcher = function = args[0]
        while hasattr(function, "fn"):
            function = function.fn
        named = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        given, grid = [*zip(launcher.arg_names, args[1:]), *named.items()], kwargs["grid"]  # noqa: B905
        with suppress(Exception):
            tuned = getattr(launcher, "best_config", None)
            grid = grid({**dict(given), **(tuned.kwargs if tuned else {})})
        return {
            "function": f"{function.__name__}[{tuple(grid) if not callable(grid) else '...'}]",
            "arguments": self._arguments(given + [("grid", grid)] * callable(grid), len(args) - 1),
            "needs": imports.of_function(function),
        }

    def _arguments(self, given: list[tuple[str, Any]], positional: int) -> list[dict[str, Any]]:
        return [
            {"name": name, "value": self._value(value), "is_keyword": position >= positional}
            for position, (name, value) in enumerate(given)
        ]

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            return self._tensor_value(value)
        if isinstance(value, (list, tuple)):
            return [*map(self._value, value)]
        if kind is complex or (kind is float and not math.isfinite(value)):
            return {"code": f'{kind.__name__}("{value}")'}
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (torch.dtype, torch.layout, torch.memory_format):
            return {"code": str(value)}
        if kind is torch.Generator:
            return {"code": f'torch.Generator("{_device(value.device)}").manual_seed(0)'}
        return _device(value) if kind is torch.device else {"missing": kind.__name__}

    def _tensor_value(self, tensor: Any) -> Any:
        if tensor.layout is torch.sparse_coo:
            parts = [tensor._indices(), tensor._values(), tensor.shape]
            return {"code": "torch.sparse_coo_tensor({}, {}, {})", "of": self._value(parts)}
        if tensor.layout is torch.sparse_csr:
            parts = [tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.shape]
            return {"code": "torch.sparse_csr_tensor({}, {}, {}, {})", "of": self._value(parts)}
        if not _is_plain(tensor):
            return {"missing": "a nested, quantized or otherwise special tensor"}
        if tensor.is_conj():
            return {"code": "{}.conj()", "of": [self._value(tensor.conj())]}
        self._tensors.append(tensor)
        return {"tensor": len(self._tensors) - 1}

    def _describe_inputs(self, written: list[Any], most_bytes: int) -> list[dict[str, Any]]:
        """Tensors that share a storage share one copy of the span that they cover."""
        views = [*map(_view, self._tensors)]
        spans: dict[str, dict[str, Any]] = {}
        for view, tensor in zip(views, self._tensors):  # noqa: B905
            if view["storage"] not in spans:
                sharing = [other for other in views if other["storage"] == view["storage"]]
                start = min(other["offset"] for other in sharing) // _ALIGNMENT * _ALIGNMENT
                length = max(max(map(_end, sharing)) - start, 0)
                span = tensor.detach().as_strided((length,), (1,), start)
                if span.nbytes <= most_bytes:
                    most_bytes -= span.nbytes
                    self.data[view["storage"]] = span.to("cpu", copy=True)
                own = tensor.detach() if len(sharing) == 1 and tensor.numel() <= length else span
                spans[view["storage"]] = {"start": start, "length": length, **figures(own)}
            view.update(spans[view["storage"]], is_written=any(tensor is other for other in written))
        return views


def settings() -> list[str]:
    """Return the statements that set torch's flags as they are now."""
    lines = []
    for flag, default in _FLAGS.items():
        with suppress(AttributeError):
            try:
                value = attrgetter(flag)(torch.backends)
            except RuntimeError:
                flag = _NEWER_FLAGS[flag]
                value = attrgetter(flag)(torch.backends)
            if value != default:
                lines.append(f"torch.backends.{flag} = {value!r}")
    if torch.are_deterministic_algorithms_enabled():
        warns = torch.is_deterministic_algorithms_warn_only_enabled()
        lines.append(f"torch.use_deterministic_algorithms(True{', warn_only=True' * warns})")
    if torch.get_default_dtype() is not torch.float32:
        lines.append(f"torch.set_default_dtype({torch.get_default_dtype()})")
    if not torch.cuda.is_initialized():
        lines.append(f"torch.set_num_threads({torch.get_num_threads()})")
    return lines


def _is_plain(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def _device(device: Any) -> str:
    return str(device).removesuffix(":0")


def _view(tensor: Any) -> dict[str, Any]:
    # An address may come round again, so the storage itself carries its number.
    number = vars(tensor.untyped_storage()).setdefault("_triage_number", next(_storages))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {
        "storage": f"{number}-{dtype}",
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "offset": tensor.storage_offset(),
        "dtype": dtype,
        "device": _device(tensor.device),
    }


def _end(view: dict[str, Any]) -> int:
    reach = sum((size - 1) * stride for size, stride in zip(view["shape"], view["strides"]))  # noqa: B905
    return 0 if 0 in view["shape"] else int(view["offset"] + reach + 1)


def _public_function(op: Any, args: tuple[Any, ...], given: Any, named: dict[str, Any]) -> str | None:
    """Return the public function of the op's name, if it turns the given arguments into this very call."""
    namespace, _, name = op._schema.name.partition("::")
    module, _, rest = name.partition("_")
    paths = [f"{module}.{rest}"] if module in ("linalg", "fft", "special") else []
    paths += [f"Tensor.{name}"] * name.endswith("_") + [name, f"nn.functional.{name}", f"Tensor.{name}"]
    for path in paths if namespace == "aten" and not name.startswith("_") else ():
        torch._C._push_on_torch_dispatch_stack(_intercepting_mode())
        try:
            attrgetter(path)(torch)(*given, **named)
        except Dispatched as dispatched:
            if dispatched.args[0] is op and _are_same(dispatched.args[1], args):
                return f"torch.{path}"
        except Exception:
            continue
        finally:
            torch._C._pop_torch_dispatch_stack(None)
    return None


class Dispatched(Exception):
    """Stops a call at its first op, so that nothing runs. It has that op and its arguments."""


@cache
def _intercepting_mode() -> Any:
    def dispatch(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> None:
        raise Dispatched(op, args)

    kind = type("Intercepting", (torch.utils._python_dispatch.TorchDispatchMode,), {})
    # Set after the class is made, which would wrap it in a function that imports all of torch.compile.
    kind.__torch_dispatch__ = dispatch  # type: ignore[attr-defined]
    return kind()


def _are_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, (list, tuple)) and isinstance(theirs, (list, tuple)):
        return len(ours) == len(theirs) and all(map(_are_same, ours, theirs))
    are_tensors = isinstance(ours, torch.Tensor) or isinstance(theirs, torch.Tensor)
    return ours is theirs if are_tensors else repr(ours) == repr(theirs)
