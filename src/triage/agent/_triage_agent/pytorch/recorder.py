"""Records one op: before it is called, and after it has returned."""

from __future__ import annotations

import marshal
import os
from contextlib import suppress
from itertools import filterfalse
from operator import attrgetter
from types import FrameType
from typing import Any
from zlib import crc32

from ..aten import arguments, torch
from ..aten.dataflow import WHOLE, Dataflow, storage_of
from ..aten.schemas import OpSchema
from ..aten.tensors import Kind, Kinds, describe
from ..cuda.capture import Capture
from ..cuda.streams import Streams, is_capturing
from ..oplog import writer
from ..oplog.layout import TENSOR, OpFlag, OpState
from ..oplog.places import OpPlace
from ..oplog.probing import OpCall, before_call
from ..oplog.writer import Log
from .callers import Nodes, find_caller

MOST_SITES = 1 << 17
# Later versions mark objects that are referred to twice, which varies from run to run.
MARSHAL_VERSION = 2
RANDOM, RETURNED = OpFlag.RANDOM, OpState.RETURNED
Tensor = torch.Tensor
traits_of, ON_CARD = attrgetter("is_cuda", "layout", "is_nested"), (True, torch.strided, False)
is_tensor = type.__instancecheck__.__get__(Tensor)
unhashed = attrgetter("unhashed")


class TorchRecorder:
    """This runs for every op, and its time is the log's cost. So the commonest ops have short paths."""

    def __init__(self, log: Log) -> None:
        self.log, self.probes = log, log.probes
        self.kinds = Kinds(log)
        self.streams = Streams(log)
        self.open_capture: Capture | None = None
        self._dataflow = Dataflow(log, self.kinds)
        self._sites: dict[object, int] = {}

    def enter(
        self,
        schema: OpSchema,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType | None,
        nodes: Nodes,
        graph: int = 0,
    ) -> tuple[Any, ...]:
        log = self.log
        flags = arguments.flags_of_call(schema, args, kwargs) if schema.has_varying_flags else schema.flags
        key = (schema.name, flags, find_caller(schema.name, frame, nodes))
        site = self._sites.get(key) or self._add_site(key)
        if schema.has_plain_arguments:
            tensors, values = [*filter(is_tensor, args)], [*filterfalse(is_tensor, args)]
        else:
            tensors, values = arguments.read_by(schema, args, kwargs)
        kinds = self.kinds.of(tensors)
        capture = self.open_capture
        # Other streams may go on with real work during a capture.
        if capture and is_capturing():
            capture.add_inputs(tensors)
            return (
                log.enter_packed(site, [*map(unhashed, kinds)], 0, 0, capture.number),
                flags,
                kinds,
                capture,
                tensors,
            )
        if not log.hashes:
            return log.enter_packed(site, [*map(unhashed, kinds)], 0, 0, graph), flags, kinds, None, tensors
        seed = arguments.generator_digest(schema, args, kwargs) if flags & RANDOM else 0
        on_cards: list[Any] = []
        records = self._dataflow.read(tensors, kinds, flags, values, on_cards)
        call = log.enter_packed(site, records, crc32(marshal.dumps(values, MARSHAL_VERSION)), seed, graph)
        for position, tensor, kind in on_cards:
            self.streams.current(kind.card).hash_only(tensor, kind, call[1] + position)
        return call, flags, kinds, None, tensors

    def start_probes(
        self, entered: tuple[Any, ...], schema: OpSchema, function: Any, args: Any, kwargs: dict[str, Any]
    ) -> list[Any]:
        """Run the probes up to the call, unless the op is only being captured into a graph."""
        call = OpCall("torch", schema.name, entered[1], entered[0][0], function, args, kwargs, entered[0][2])
        return [] if entered[3] else before_call(self.probes, call)

    def leave(
        self,
        entered: tuple[Any, ...],
        schema: OpSchema,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any,
    ) -> None:
        call, flags, _, capture, _ = entered
        is_plain = schema.has_plain_result and not (flags or capture) and type(result) is Tensor
        if is_plain and traits_of(result) == ON_CARD and self._leave_on_card(call, result):
            return
        written = arguments.written_by(schema, args, kwargs) if schema.written else []
        is_late = (
            bool(flags & OpFlag.HOST_READ) and schema.is_copy and arguments.is_non_blocking(args, kwargs)
        )
        self.leave_with(entered, schema, result, written, is_late=is_late)

    def _leave_on_card(self, call: tuple[int, ...], result: Any) -> bool:
        """The commonest op gives one new tensor. Returns False if its memory turns out not to be new."""
        kind = self.kinds[describe(result)]
        if kind.card < 0:
            return False
        stream = self.streams.current(kind.card)
        if not self.log.hashes:
            stream.finish(call, [kind.unhashed], ())
            return True
        noted, attribute = storage_of(result).__dict__, self._dataflow.attribute
        if attribute in noted:
            return False
        noted[attribute] = (stream.finish(call, [kind.unhashed], ((0, result, kind),)), WHOLE)
        return True

    def leave_with(
        self,
        entered: tuple[Any, ...],
        schema: OpSchema,
        result: Any,
        written: list[Any],
        card: int = -1,
        is_late: bool = False,
    ) -> None:
        """`card` is for an op whose tensors do not tell it. A late output reaches the host after the op."""
        call, flags, input_kinds, capture, _ = entered
        outputs = written + arguments.returned_by(schema, result)
        kinds = self.kinds.of(outputs)
        if card < 0 and (is_late or not flags & (OpFlag.UNSET | OpFlag.HOST_READ)):
            card = _card_of(kinds + input_kinds)
        if capture and card >= 0:
            capture.add_outputs(outputs)
            capture.stream(card).finish(call, [*map(unhashed, kinds)], (), OpState.CAPTURED)
            return
        on_cards: list[Any] = []
        writes: list[Any] = []
        if capture or not self.log.hashes:
            records = [*map(unhashed, kinds)]
        else:
            unset = outputs if flags & OpFlag.UNSET else [result[i] for i in schema.scratch]
            is_ready = not (is_late or flags & OpFlag.COLLECTIVE)
            records, writes = self._dataflow.write(outputs, len(written), unset, is_ready, on_cards)
        if card < 0:
            first = self.log.leave_packed(call, records, RETURNED, 0, 0)
        else:
            first = self.streams.current(card).finish(call, records, on_cards)
        self._dataflow.publish(writes, first, bool(schema.scratch))

    def raised(self, entered: tuple[Any, ...]) -> None:
        self.log.leave(entered[0], (), OpState.RAISED)

    def describe_input(self, tensor: Any) -> tuple[int, int, int, int]:
        """For a tensor that another framework's op reads. Call it while torch's ops are paused."""
        kinds = self.kinds.of([tensor])
        (record,) = (
            self._dataflow.read([tensor], kinds, 0, [], []) if self.log.hashes else map(unhashed, kinds)
        )
        return TENSOR.unpack(record)

    def _add_site(self, key: tuple[str, int, tuple[Any, ...]]) -> int:
        if len(self._sites) >= MOST_SITES:
            self._sites.clear()
        name, flags, caller = key
        place = OpPlace(*caller)
        if place.forward == "prod" or (place.forward, name) == ("masked_fill", "sum"):
            self.log.note(
                f"While ops are logged, torch takes another way to the gradient of `{place.forward}`, "
                "so its last bits may differ from those of a bare run."
            )
        site = self._sites[key] = self.log.site(name, flags, place)
        return site


def _card_of(kinds: list[Kind]) -> int:
    for kind in kinds:
        if kind.card >= 0:
            return kind.card
    return -1


class Current:
    """This process's recorder, which is made at its first op."""

    def __init__(self) -> None:
        self.recorder: TorchRecorder | None = None
        self.has_failed = False
        # They wait for the first op, so that a process without ops leaves no log.
        self.notes: list[str] = []

    def get(self) -> TorchRecorder | None:
        if self.recorder is None and not self.has_failed:
            log = writer.current()
            self.recorder = vars(log).setdefault("torch_recorder", TorchRecorder(log))
            for note in self.notes:
                log.note(note)
        if self.recorder is None or self.recorder.log.is_stopped:
            return None
        if self.recorder.log.ops_to_skip > 0:
            self.recorder.log.ops_to_skip -= 1
            return None
        return self.recorder

    def fail(self, error: Exception) -> None:
        self.recorder, self.has_failed = None, True
        with suppress(Exception):
            writer.current().stop(error)

    def forget(self) -> None:
        self.recorder, self.has_failed, self.notes = None, False, []


current = Current()
os.register_at_fork(after_in_child=current.forget)
