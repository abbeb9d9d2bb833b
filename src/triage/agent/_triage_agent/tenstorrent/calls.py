"""Logs one call of ttnn, and follows what it does to the queues and traces."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..oplog.layout import OpFlag, OpState, TensorState
from ..oplog.places import user_line
from ..oplog.probing import OpCall, after_call, before_call
from ..oplog.writer import NO_SOURCE, Log
from . import kinds
from .arguments import Arguments
from .queues import Queue, Queues
from .sources import Replay, Sources, Trace
from .tensors import hash_of, storage_of, tensors_in, type_of

SYNCHRONIZES = (
    "On ttnn, --ops hash reads each output back, which makes the script wait for the card after every op. "
    "That may hide a hang or a race; --ops log does not wait."
)
TRACE_IS_ONE_OP = "The ops in a ttnn trace cannot be hashed, so a replay counts as one op."
NOT_READ = "Some ttnn outputs could not be read back, and have no hash."
MARK_LIMIT = 0xFFFFFFFF


class TtnnRecorder:
    """What one process's calls share."""

    def __init__(self, ttnn: Any, log: Log) -> None:
        self.ttnn, self.log = ttnn, log
        self.queues, self.sources, self.arguments = Queues(), Sources(), Arguments(ttnn)
        # By device, and by device and trace id.
        self.capturing: dict[int | None, Trace] = {}
        self.traces: dict[tuple[int | None, int], Trace] = {}
        if log.hashes:
            log.note(SYNCHRONIZES)

    def device_in(self, values: list[Any]) -> int | None:
        for value in tensors_in(values, (self.ttnn.Tensor, self.ttnn.MeshDevice)):
            device = value.device() if isinstance(value, self.ttnn.Tensor) else value
            if device is not None:
                return int(device.id())
        return None

    def describe_input(self, tensor: Any, queue: int) -> tuple[int, int, int, int]:
        kind = type_of(self.log, tensor)
        if not self.log.hashes:
            return 0, NO_SOURCE, kind, 0
        source = self.sources.of(storage_of(tensor))
        if isinstance(source, Replay):
            source = NO_SOURCE if self.capturing else self._log_replayed_output(source, tensor, queue)
        if source == NO_SOURCE and tensor.device() is None:
            value, state = self.read_back(tensor, queue)
            return value, NO_SOURCE, kind, state
        return 0, source, kind, 0

    def read_back(self, tensor: Any, queue: int) -> tuple[int, int]:
        """ttnn refuses to read what was freed, or from a device during a capture, and logs each refusal."""
        if not tensor.is_allocated() or (self.capturing and tensor.device() is not None):
            return 0, 0
        try:
            return hash_of(self.ttnn, tensor, queue)
        except (RuntimeError, TypeError):
            self.log.note(NOT_READ)
            return 0, 0

    def _log_replayed_output(self, replay: Replay, tensor: Any, queue: int) -> int:
        site = self.log.site("ttnn.execute_trace", OpFlag.OPAQUE | OpFlag.SYNC, replay.place, "ttnn")
        entry = self.log.enter(site, replay.inputs)
        value, state = self.read_back(tensor, queue)
        index = self.log.leave(entry, [(value, NO_SOURCE, type_of(self.log, tensor), state)])
        self.sources.set(storage_of(tensor), index)
        return index


class Call:
    def __init__(
        self, recorder: TtnnRecorder, op: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._recorder, self._args, self._kwargs = recorder, args, kwargs
        self._name = name = op.rpartition(".")[2]
        self._given = [*args, *kwargs.values()]
        self._flags = kinds.flags_of(name, args, kwargs)
        self._device = recorder.device_in(self._given)
        self._given_queue = kinds.given_queue(name, args, kwargs)
        self._queue = self._current_queue() if self._given_queue is None else self._given_queue
        self._place = user_line(sys._getframe())
        is_op = name not in kinds.FUNCTIONS and not self._flags & OpFlag.HOST_READ
        self._capture = recorder.capturing.get(self._device) if is_op else None
        self._replayed = recorder.traces.get(self._trace_key()) if self._flags & OpFlag.REPLAY else None
        self._has_outputs = is_op
        self._entry = self._enter(op)
        self._number = self._entry[0]
        recorder.queues.enter(self._number)
        self._probes = []
        # An op that is being captured into a trace does not run.
        if probes := [probe for probe in recorder.log.probes if probe.sees_traced_ops or not self._capture]:
            call = OpCall("ttnn", op, self._flags, self._number, function, args, kwargs, self._entry[2])
            with _torch_paused():
                self._probes = before_call(probes, call)

    def returned(self, result: Any) -> None:
        recorder = self._recorder
        if self._probes:
            with _torch_paused():
                after_call(self._probes, result)
        tensors = self._written(result) if self._has_outputs else []
        if self._device is None:
            self._device = recorder.device_in(tensors)
        outputs = [self._describe_output(tensor) for tensor in tensors]
        was_read = any(
            output[3] & TensorState.KNOWN and tensor.device() is not None
            for tensor, output in zip(tensors, outputs)  # noqa: B905
        )
        self._follow_queues(result, was_read)
        self._follow_traces(result)
        first = self._leave(outputs, OpState.CAPTURED if self._capture else OpState.RETURNED)
        for index, tensor in enumerate(tensors if recorder.log.hashes else (), first):
            recorder.sources.set(storage_of(tensor), index)
            if self._capture:
                self._capture.outputs.add(storage_of(tensor))

    def raised(self) -> None:
        self._leave([], OpState.RAISED)

    def _enter(self, op: str) -> tuple[int, ...]:
        recorder, log, trace = self._recorder, self._recorder.log, self._capture or self._replayed
        values = kinds.read_arguments(self._flags, self._args, self._kwargs)
        inputs = _torch_inputs(values)
        for tensor in tensors_in(values, recorder.ttnn.Tensor):
            inputs.append(recorder.describe_input(tensor, self._queue))
            if log.hashes and self._capture and storage_of(tensor) not in self._capture.outputs:
                self._capture.inputs[storage_of(tensor)] = inputs[-1][2]
        is_digested = log.hashes and self._has_outputs
        arguments = kinds.digest_of_values(self._args, self._kwargs) if is_digested else 0
        seed = int(self._kwargs.get("seed") or 0) & MARK_LIMIT if self._flags & OpFlag.RANDOM else 0
        text = recorder.arguments.text(self._args, self._kwargs) if self._has_outputs else ""
        site = log.site(op, self._flags, self._place, "ttnn", text)
        return log.enter(site, inputs, arguments, seed, trace.graph if trace else 0)

    def _leave(self, outputs: list[tuple[int, int, int, int]], state: int) -> int:
        """Its mark is the number of the op up to which all are known to have finished."""
        finished = min(self._recorder.queues.leave(self._number), MARK_LIMIT)
        return self._recorder.log.leave(self._entry, outputs, state, mark=finished)

    def _written(self, result: Any) -> list[Any]:
        """An op that returns nothing has written to its arguments."""
        kind = self._recorder.ttnn.Tensor
        if result is not None:
            return list(tensors_in([result], kind))
        return [each for each in tensors_in(self._given, kind) if each.device() is not None]

    def _describe_output(self, tensor: Any) -> tuple[int, int, int, int]:
        recorder, value, state = self._recorder, 0, 0
        if self._flags & OpFlag.UNSET:
            state = TensorState.UNSET
        elif recorder.log.hashes:
            value, state = recorder.read_back(tensor, self._queue)
        return value, NO_SOURCE, type_of(recorder.log, tensor), state

    def _follow_queues(self, result: Any, was_read: bool) -> None:
        queues, name, number = self._recorder.queues, self._name, self._number
        if name == "event_synchronize":
            queues.finish_event(self._given[0])
        if self._device is None or self._capture:
            return
        may_be_partial = name in ("synchronize_device", "record_event")
        if may_be_partial and not kinds.covers_all_cores(self._args, self._kwargs):
            return
        queue = Queue(self._device, self._queue)
        computes = self._has_outputs and not self._flags & OpFlag.UNSET
        if name == "record_event":
            queues.record_event(result, queue, number)
        elif name in kinds.WAITS_FOR_DEVICE and self._given_queue is None:
            queues.finish_device(self._device, number)
        elif self._flags & OpFlag.SYNC or was_read:
            queues.finish(queue, number)
        elif computes or self._flags & (OpFlag.REPLAY | OpFlag.HOST_READ):
            queues.enqueue(queue, number)

    def _follow_traces(self, result: Any) -> None:
        recorder, log = self._recorder, self._recorder.log
        if self._name == "begin_trace_capture":
            trace = recorder.capturing[self._device] = Trace(log.begin_graph())
            recorder.traces[self._device, int(result)] = trace
        elif self._name == "end_trace_capture" and self._device in recorder.capturing:
            log.end_graph(recorder.capturing.pop(self._device).graph)
        elif self._name == "release_trace":
            recorder.traces.pop(self._trace_key(), None)
        elif self._replayed and log.hashes:
            log.note(TRACE_IS_ONE_OP)
            recorder.sources.replay(self._replayed, self._place)

    def _trace_key(self) -> tuple[int | None, int]:
        return self._device, int(self._args[1] if len(self._args) > 1 else self._kwargs.get("trace_id", -1))

    def _current_queue(self) -> int:
        """Before ttnn had `command_queue`, an op with no queue of its own used the first."""
        return int(getattr(self._recorder.ttnn, "get_current_command_queue_id_for_thread", int)())


def _torch_paused() -> AbstractContextManager[None]:
    if "torch" not in sys.modules:
        return nullcontext()
    from ..pytorch.mode import paused

    return paused()


def _torch_inputs(values: list[Any]) -> list[tuple[int, int, int, int]]:
    """Such as that of `from_torch`."""
    torch = sys.modules.get("torch")
    tensors = list(tensors_in(values, torch.Tensor)) if torch else []
    if not tensors:
        return []
    from ..pytorch.recorder import current

    with _torch_paused():
        recorder = current.get()
        return [recorder.describe_input(tensor) for tensor in tensors] if recorder else []
