"""torch.compile and Triton work as they do bare. Each graph or kernel that they run is one op."""

from __future__ import annotations

import functools
import os
from typing import Any

from ..aten import torch
from ..oplog.imports import after_import
from .mode import LoggingMode, pop, push
from .opaque import Region, as_one_op
from .recorder import TorchRecorder


class CompiledRegion(Region):
    note = "Each region that torch.compile has compiled is logged as one op. The ops inside it are not seen."

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.reads = "torch.compile region", args

    def begin(self, inputs: list[Any]) -> None:
        self._versions = [_version(tensor) for tensor in inputs]

    def written(self, inputs: list[Any]) -> list[Any]:
        return [each for i, each in enumerate(inputs) if _version(each) != self._versions[i]]


class TritonKernel(Region):
    """Nothing says which arguments a kernel writes, so all count as its outputs."""

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        kernel = args[0]
        while hasattr(kernel, "fn"):
            kernel = kernel.fn
        self.name, self.reads = f"triton.{kernel.__name__}", (args[1:], kwargs)

    def written(self, inputs: list[Any]) -> list[Any]:
        return inputs


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def install() -> None:
    after_import("torch._dynamo", _watch_dynamo)
    after_import("triton.runtime.jit", lambda module: _watch_triton(module.JITFunction))
    # An autotuner's trial launches vary from run to run.
    after_import("triton.runtime.autotuner", lambda module: _watch_triton(module.Autotuner))


def _watch_dynamo(dynamo: Any) -> None:
    # After a graph break, torch.compile would else try to compile our own code.
    dynamo.trace_rules.SKIP_DIRS.append(os.path.dirname(os.path.dirname(__file__)) + "/")
    dynamo.trace_rules._recompile_re()
    graph_class, function_class = dynamo.output_graph.OutputGraph, torch.autograd.function.FunctionMeta
    compile_graph, make_function = graph_class.call_user_compiler, function_class.__init__

    @functools.wraps(compile_graph)
    def call_user_compiler(graph: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = compile_graph(graph, *args, **kwargs)
        # torch looks for a graph module that has yet to generate its code, and would not find it wrapped.
        is_lazy = getattr(compiled, "__name__", "") == "_lazy_forward"
        if is_lazy:
            compiled.__self__.real_recompile()
        return as_one_op(compiled.__self__.forward if is_lazy else compiled, CompiledRegion)

    def init_function(cls: Any, name: str, *args: Any, **kwargs: Any) -> None:
        make_function(cls, name, *args, **kwargs)
        if name == "CompiledFunction" and cls.__module__.startswith("torch._functorch"):
            cls.backward = staticmethod(as_one_op(cls.backward, CompiledRegion))

    graph_class.call_user_compiler, function_class.__init__ = call_user_compiler, init_function
    if torch.__version__ < (2, 11):
        _make_guards_under_the_mode(dynamo.guards.CheckFunctionManager)


def _make_guards_under_the_mode(manager: Any) -> None:
    """Older guards compare dispatch keys, which a mode changes. Made without ours, they always fail."""
    make_guards = manager.__init__

    @functools.wraps(make_guards)
    def init(*args: Any, **kwargs: Any) -> None:
        mode = LoggingMode()
        push(mode)
        try:
            make_guards(*args, **kwargs)
        finally:
            pop(None)

    manager.__init__ = init


def _watch_triton(launcher: Any) -> None:
    launcher.run = as_one_op(launcher.run, TritonKernel)
