"""Computes what an op should give: in float64 for torch, and by its golden function for ttnn."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ..aten import torch
from ..oplog.probing import OpCall
from .operands import Tensor, is_foreign, mapped, outputs_of, schema_for, shards_of, tensors_in

# Another device has other kernels, so an op on CUDA is held against the CPU unless it reads more than this.
MOST_ELEMENTS_ON_HOST = 1 << 21
# What these pass from their forward op to their backward op differs from device to device.
STAYS_ON_DEVICE = re.compile(r"ctc_loss|embedding_bag|log_sigmoid|batch_norm|_fused_|cudnn")
# These have several right answers, draw random numbers, or read a workspace that has their own format.
NO_REFERENCE = re.compile(
    r"svd$|eigh?$|_qr|_lu|ldl_|geqrf|lstsq|_rnn|_(flash|efficient|cudnn)_attention_(for|back)ward|nextafter"
)
ATTENTION = re.compile(r"_scaled_dot_product_\w+_attention(_for_cpu)?(_backward)?")


class Reference(NamedTuple):
    # From arguments, as (args, kwargs), to the outputs. It may change the arguments.
    compute: Callable[[Any], list[Any]]
    # It is the op's own code, which may not be fit for float64.
    is_own_code: bool = False


def inputs_of(call: OpCall) -> list[Any]:
    """Return a copy of the arguments in float64, for each device of a mesh."""
    given = call.args, call.kwargs
    if call.framework == "torch":
        is_small = sum(tensor.numel() for tensor in tensors_in(given)) <= MOST_ELEMENTS_ON_HOST
        to_host = is_small and not (is_foreign(call) or STAYS_ON_DEVICE.search(call.name))
        return [mapped(given, partial(_widened, to_host=to_host))]
    if call.name == "ttnn.from_torch":
        return [mapped(((tensors_in(given)[0],), {}), _widened)]
    ttnn = sys.modules["ttnn"]
    of_ttnn = (tensor for tensor in tensors_in(given) if not isinstance(tensor, Tensor))
    parts = {id(tensor): ttnn.get_device_tensors(tensor) for tensor in of_ttnn}
    count = max(map(len, parts.values()), default=1)

    def shard(index: int, value: Any) -> Any:
        return parts[id(value)][index] if len(parts.get(id(value), ())) > 1 else value

    prepare = call.function.preprocess_golden_function_inputs
    return [mapped(tuple(prepare(*mapped(given, partial(shard, index)))), _widened) for index in range(count)]


def references_of(call: OpCall) -> Iterator[Reference]:
    """Yield the ways to a reference, the best first. Each may raise."""
    op = call.function
    if call.name == "ttnn.from_torch":
        yield Reference(tensors_in)
    elif call.framework == "ttnn":
        if golden := getattr(op, "golden_function", None):
            yield Reference(partial(_by_golden, golden))
            yield Reference(lambda given: _by_golden(golden, mapped(given, _narrowed)))
    elif ATTENTION.fullmatch(call.name):
        yield Reference(partial(_attention, op))
    elif schema_for(call) is None:
        yield Reference(partial(_by, call, op))
    elif not NO_REFERENCE.search(call.name):
        decomposition = sys.modules["torch._decomp"].decomposition_table.get(op)
        name = op.name().replace("::", "/")
        is_replaced = any(f"{name}/{key}" in torch.library._impls for key in ("CPU", "CUDA"))
        is_torchs_own = not (is_foreign(call) or is_replaced)
        if is_torchs_own:
            yield Reference(partial(_by, call, op))
        if decomposition:
            yield Reference(partial(_by, call, decomposition))
        if is_torchs_own:
            # A fused optimizer wants its step and its scale in float32.
            yield Reference(lambda given: _by(call, op, mapped(given, partial(_narrowed, most_dimensions=0))))
        else:
            yield Reference(partial(_by, call, partial(_with_no_narrowing, op)), is_own_code=True)


def _by(call: OpCall, function: Any, given: Any) -> list[Any]:
    args, kwargs = given
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = function(*args, **kwargs)
    return outputs_of(call._replace(args=args, kwargs=kwargs), result)


def _by_golden(golden: Any, given: Any) -> list[Any]:
    return [shard for tensor in tensors_in(golden(*given[0], **given[1])) for shard in shards_of(tensor)]


def _widened(value: Any, to_host: bool = False) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to("cpu" if to_host else value.device, _widened(value.dtype), copy=True)
    if isinstance(value, torch.dtype):
        return torch.complex128 if value.is_complex else torch.float64 if value.is_floating_point else value
    return torch.device("cpu") if to_host and isinstance(value, torch.device) else value


def _narrowed(value: Any, most_dimensions: int = 64) -> Any:
    is_wide = isinstance(value, Tensor) and value.dtype is torch.float64
    return value.float() if is_wide and value.ndim <= most_dimensions else value


class Float64Mode(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    """Keeps the ops inside a custom op in float64, whatever formats its code asks for."""


def _in_float64(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    keeps_tensors = op._schema.is_mutable or op.is_view

    def wide(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value if keeps_tensors else value.to(_widened(value.dtype))
        return value if op is torch.ops.aten.view.dtype else _widened(value)

    return mapped(op(*mapped(args, wide), **mapped(kwargs or {}, wide)), wide)


# Set after the class is made, as for the log's own mode.
Float64Mode.__torch_dispatch__ = _in_float64
# torch 2.10 frees a mode while popping it, unless something else refers to it.
_FLOAT64_MODE = Float64Mode()


def _with_no_narrowing(op: Any, *args: Any, **kwargs: Any) -> Any:
    is_cuda = any(tensor.is_cuda for tensor in tensors_in((args, kwargs)))
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA if is_cuda else torch._C.DispatchKey.CPU)
    torch._C._push_on_torch_dispatch_stack(_FLOAT64_MODE)
    try:
        return op.redispatch(keys, *args, **kwargs)
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def _attention(op: Any, given: Any) -> list[Any]:
    """Compute attention or its gradients by the formulas. Some kernels take float64 and give garbage."""
    names = [argument.name.rstrip("_") for argument in op._schema.arguments]
    named = {**{names[position]: value for position, value in enumerate(given[0])}, **given[1]}
    if named.get("dropout_p"):
        raise NotImplementedError("dropout")
    query, key = named["query"], named["key"]
    scale, group = named.get("scale") or query.size(-1) ** -0.5, query.size(1) // key.size(1)
    bias = named.get("attn_mask", named.get("attn_bias"))
    results = []
    # One sample at a time, since the scores of a batch may not fit.
    for sample in range(len(query)):
        queries = query[sample]
        keys, values = (named[name][sample].repeat_interleave(group, 0) for name in ("key", "value"))
        scores = queries @ keys.mT * scale
        if bias is not None:
            scores += bias.expand(len(query), *scores.shape)[sample]
        if named.get("is_causal"):
            scores.masked_fill_(torch.ones_like(scores[0], dtype=torch.bool).triu(1), -torch.inf)
        weights = scores.softmax(-1).nan_to_num(0)
        if "grad_out" not in named:
            results.append([weights @ values])
            continue
        gradient = named["grad_out"][sample]
        centre = (gradient * named["out"][sample]).sum(-1, keepdim=True)
        inner = weights * (gradient @ values.mT - centre) * scale
        by_head = inner.mT @ queries, weights.mT @ gradient
        shared = (tensor.unflatten(0, (-1, group)).sum(1) for tensor in by_head)
        results.append([inner @ keys, *shared])
    return [torch.stack(parts) for parts in zip(*results)]  # noqa: B905
