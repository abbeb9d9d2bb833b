"""Logs as one op what cannot be seen into: compiled regions, Triton kernels and replays of CUDA graphs."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..aten import torch
from ..aten.schemas import OpSchema
from ..oplog.layout import OpFlag
from ..oplog.probing import after_call
from . import callers
from .mode import innermost_mode, pop, push
from .recorder import TorchRecorder, current


class Region:
    """One call of something opaque. Subclasses say what it reads and writes."""

    flags = OpFlag.OPAQUE
    note = ""
    graph = 0
    # The CUDA device that it runs on, if its tensors do not tell.
    card = -1

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name = ""
        self.reads: tuple[Any, ...] = ()

    def begin(self, inputs: list[Any]) -> None:
        """Called once the op is in the log, with the tensors in `reads`."""

    def written(self, inputs: list[Any]) -> list[Any]:
        return []


def as_one_op(function: Callable[..., Any], kind: type[Region]) -> Callable[..., Any]:
    @functools.wraps(function)
    def logged(*args: Any, **kwargs: Any) -> Any:
        mode = innermost_mode()
        if mode is None:
            return function(*args, **kwargs)
        pop(None)
        try:
            leave = _enter(kind, function, args, kwargs, mode.nodes)
            try:
                result = function(*args, **kwargs)
            except BaseException:
                leave(None, False)
                raise
            leave(result, True)
            return result
        finally:
            push(mode)

    # By this attribute, torch.compile would find the function within and call that instead.
    vars(logged).pop("_torchdynamo_orig_callable", None)
    return logged


def _enter(
    kind: type[Region], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], nodes: Any
) -> Callable[[Any, bool], None]:
    try:
        recorder = current.get()
        if recorder is None:
            return _ignore
        with torch._C.DisableTorchFunction():
            region = kind(recorder, args, kwargs)
            schema = OpSchema(region.name, None, region.flags)
            entered = recorder.enter(schema, region.reads, {}, sys._getframe(1), nodes, region.graph)
            region.begin(entered[-1])
            probes = recorder.start_probes(entered, schema, function, args, kwargs) if recorder.probes else []
        if region.note:
            recorder.log.note(region.note)
    except Exception as error:
        current.fail(error)
        return _ignore

    def leave(result: Any, has_returned: bool) -> None:
        try:
            if has_returned:
                callers.claim_inner_nodes(region.name, sys._getframe(1), nodes)
                with torch._C.DisableTorchFunction():
                    after_call(probes, result)
                    recorder.leave_with(entered, schema, result, region.written(entered[-1]), region.card)
            else:
                recorder.raised(entered)
        except Exception as error:
            current.fail(error)

    return leave


def _ignore(result: Any, has_returned: bool) -> None:
    pass
