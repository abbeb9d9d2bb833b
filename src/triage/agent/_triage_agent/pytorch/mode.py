"""The dispatch mode through which torch shows us each op."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..aten import torch
from ..aten.schemas import LAZY_SIGNS, OpSchema, schema_of
from ..aten.tensors import NO_DISPATCH
from ..oplog.probing import after_call
from . import callers
from .recorder import current

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
REFUSED_NUMBER = "Expected a value of type 'Tensor' for argument"
NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
push, pop = torch._C._push_on_torch_dispatch_stack, torch._C._pop_torch_dispatch_stack
count_modes = torch._C._len_torch_dispatch_stack
# By the op's id, since an op's hash is computed in Python.
_schemas: dict[int, tuple[OpSchema, Any]] = {}
# The results of `prod`, which have their autograd nodes only by the time of the next op.
_products: list[Any] = []


class LoggingMode(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    """Each thread has its own, which autograd hands on to the threads that run its backward pass."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.nodes = callers.own.nodes

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would silently compile nothing."""
        return True


def dispatch(mode: LoggingMode, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = kwargs or {}
    # The modes below ours are those of tracing, in which no op really runs.
    if count_modes():
        return op(*args, **kwargs)
    if types and any(kind.__torch_dispatch__ is not NO_DISPATCH for kind in types):
        # A subclass such as DTensor goes first, and we see the ops that it calls on plain tensors.
        return NotImplemented
    entered, probes, call = None, None, op
    try:
        schema = (_schemas.get(id(op)) or _schemas.setdefault(id(op), (schema_of(op), op)))[0]
        call = schema.call
        if _products:
            _unlog_gradients()
        if not schema.is_logged:
            callers.claim_nodes(schema.name, sys._getframe().f_back, mode.nodes)
            if schema.may_be_view:
                call = _by_parts(mode, op)
        elif recorder := current.get():
            entered = recorder.enter(schema, args, kwargs, sys._getframe().f_back, mode.nodes)
            if schema.inner_keys or recorder.kinds.has_complex:
                _turn_on(schema.inner_keys + LAZY_SIGNS)
            if recorder.probes:
                probes = recorder.start_probes(entered, schema, op, args, kwargs)
        else:
            _turn_on(schema.inner_keys + LAZY_SIGNS)
    except Exception as error:
        current.fail(error)
    try:
        try:
            result = call(*args, **kwargs)
        except RuntimeError as error:
            if REFUSED_NUMBER not in str(error):
                raise
            result = call(*_with_numbers_as_tensors(op, args), **kwargs)
    except BaseException as error:
        if entered and recorder:
            recorder.raised(entered)
        # The script's traceback ends at its own line, as it does bare.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    if entered and recorder:
        try:
            if schema.name == "prod" and args[0].requires_grad:
                _products.append(result)
            if probes:
                after_call(probes, result)
            recorder.leave(entered, schema, args, kwargs, result)
        except Exception as error:
            current.fail(error)
    return result


# Set after the class is made, which would wrap it in a function that imports all of torch.compile.
LoggingMode.__torch_dispatch__ = dispatch


def _turn_on(keys: tuple[Any, ...]) -> None:
    """They stay on until the op returns to the dispatcher, which then puts its own back."""
    for key in keys:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)


def _unlog_gradients() -> None:
    """Take the mode off for `prod`'s backward pass. Under any mode, torch computes that in another way."""
    off: list[LoggingMode] = []

    def before(_: Any) -> None:
        if mode := innermost_mode():
            off.append(mode)
            pop(None)

    while _products:
        if node := _products.pop().grad_fn:
            node.register_prehook(before)
            node.register_hook(lambda *_: push(off.pop()) if off else None)


def _with_numbers_as_tensors(op: Any, args: tuple[Any, ...]) -> list[Any]:
    """TorchScript keeps a constant as a tensor. torch hands it to us as a number, which few ops take back."""
    converted = list(args)
    for position, each in enumerate(args):
        if type(each) in NUMBER_DTYPES and isinstance(op._schema.arguments[position].type, torch.TensorType):
            converted[position] = torch.tensor(each, dtype=NUMBER_DTYPES[type(each)], device="cpu")
    return converted


def _by_parts(mode: LoggingMode, op: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        push(mode)
        try:
            return op._op_dk(COMPOSITE, *args, **kwargs)
        finally:
            pop(None)

    return call


def innermost_mode() -> LoggingMode | None:
    """Ours, unless this thread is not being logged or the script has entered a mode of its own."""
    count = count_modes()
    mode = torch._C._get_dispatch_stack_at(count - 1) if count else None
    return mode if isinstance(mode, LoggingMode) else None


@contextmanager
def paused() -> Iterator[None]:
    """This thread's ops are not logged meanwhile."""
    mode = innermost_mode()
    if mode:
        pop(None)
    try:
        yield
    finally:
        if mode:
            push(mode)
