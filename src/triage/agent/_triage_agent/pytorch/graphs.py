"""CUDA graphs. A captured op gets a completion mark inside the graph, and a replay is one op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..aten import torch
from ..cuda.capture import Capture
from ..oplog.layout import OpFlag
from .mode import innermost_mode
from .opaque import Region, as_one_op
from .recorder import TorchRecorder, current

ATTRIBUTE = "_triage_capture"


class GraphReplay(Region):
    flags = OpFlag.OPAQUE | OpFlag.REPLAY

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.reads, self.card = "CUDAGraph.replay", (), torch.cuda.current_device()
        self._capture: Capture | None = getattr(args[0], ATTRIBUTE, None)
        if self._capture:
            self.graph, self.card = self._capture.number, self._capture.card
            self.reads = tuple(self._capture.inputs())
        if recorder.log.hashes:
            self.note = "A CUDA graph's replay is hashed as one op, by the tensors that outlive it."

    def begin(self, inputs: list[Any]) -> None:
        if self._capture:
            self._capture.reset_marks()

    def written(self, inputs: list[Any]) -> list[Any]:
        return self._capture.outputs() if self._capture else []


class Sleep(Region):
    """Tests of hangs often use this kernel, which torch launches outside its dispatcher."""

    def __init__(self, recorder: TorchRecorder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name, self.reads, self.card = "cuda._sleep", args, torch.cuda.current_device()


def install() -> None:
    torch.cuda._sleep = as_one_op(torch.cuda._sleep, Sleep)
    graph_class = torch.cuda.CUDAGraph
    graph_class.capture_begin = _followed_by(graph_class.capture_begin, _begin_capture)
    graph_class.capture_end = _followed_by(graph_class.capture_end, _end_capture)
    graph_class.replay = as_one_op(graph_class.replay, GraphReplay)


def _followed_by(method: Any, action: Callable[[TorchRecorder, Any], None]) -> Any:
    @functools.wraps(method)
    def followed(graph: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(graph, *args, **kwargs)
        finally:
            try:
                if innermost_mode() and (recorder := current.get()):
                    action(recorder, graph)
            except Exception as error:
                current.fail(error)

    return followed


def _begin_capture(recorder: TorchRecorder, graph: Any) -> None:
    capture = recorder.open_capture = Capture(recorder.log, recorder.streams)
    setattr(graph, ATTRIBUTE, capture)


def _end_capture(recorder: TorchRecorder, graph: Any) -> None:
    recorder.open_capture = None
    if capture := getattr(graph, ATTRIBUTE, None):
        recorder.log.end_graph(capture.number)
