"""A few of torch's functions act otherwise under any dispatch mode. They are run as they are bare."""

from __future__ import annotations

import functools
from typing import Any

from ..aten import torch
from .mode import COMPOSITE, paused
from .opaque import Region, as_one_op
from .recorder import TorchRecorder

# Under a mode these choose another algorithm, with other bits.
COMPOSITES = ("linalg_svdvals", "linalg_eigvalsh", "linalg_eigvals", "cumprod_backward", "matmul")
PYTHON_DISPATCHER = torch._C.DispatchKey.PythonDispatcher
# Its kernels stay registered as long as it lives.
_library = torch.library.Library("aten", "IMPL")


class Composite(Region):
    flags = 0

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.reads = args[0].name().partition("::")[2], (args[1:], kwargs)


def install() -> None:
    for name in COMPOSITES:
        for key in ("AutogradCPU", "AutogradCUDA"):
            op = getattr(torch.ops.aten, name).default
            if not op.has_kernel_for_dispatch_key(getattr(torch._C.DispatchKey, key)):
                _library.impl(name, functools.partial(_kernel, op), key)
    if torch.__version__ < (2, 8):
        # There it raises under any mode.
        torch.Tensor.as_subclass = paused()(torch.Tensor.as_subclass)


def _kernel(op: Any, *args: Any, **kwargs: Any) -> Any:
    if torch._C._dispatch_tls_is_dispatch_key_included(PYTHON_DISPATCHER):
        # This is a trace, in which torch prefers its decompositions in Python.
        return op.decompose(*args, **kwargs)
    is_affected = op is not torch.ops.aten.matmul.default or _broadcasts_a_batch(*args)
    try:
        with torch._C.DisableTorchFunction():
            return _as_one_op(op, *args, **kwargs) if is_affected else op._op_dk(COMPOSITE, *args, **kwargs)
    except BaseException as error:
        # The script's traceback ends at its own line, as it does bare.
        error.__traceback__ = None
        raise


def _broadcasts_a_batch(left: Any, right: Any) -> bool:
    return bool(left.ndim == right.ndim == 3 and not left.is_nested and left.size(0) != right.size(0))


def _by_parts(op: Any, *args: Any, **kwargs: Any) -> Any:
    return op._op_dk(COMPOSITE, *args, **kwargs)


_as_one_op = as_one_op(_by_parts, Composite)
