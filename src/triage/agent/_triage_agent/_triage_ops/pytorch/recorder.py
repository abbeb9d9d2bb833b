"""Records one op: before it is called, and after it has returned."""

from __future__ import annotations

import os
from contextlib import suppress
from types import FrameType
from typing import Any

from .. import writer
from ..layout import OpFlag, OpState
from ..places import Place
from ..writer import NO_SOURCE, Log
from . import arguments
from .callers import Nodes, find_caller
from .cuda.streams import Stream, Streams
from .dataflow import Dataflow
from .schemas import Schema
from .tensors import NOTHING_HASHED, NOTHING_SET, Kinds

MOST_SITES = 1 << 17


class Recorder:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.kinds = Kinds(log)
        self.streams = Streams(log)
        self._dataflow = Dataflow(log, self.kinds)
        self._sites: dict[object, int] = {}

    def enter(
        self,
        schema: Schema,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType | None,
        nodes: Nodes,
        replayed: int = 0,
    ) -> tuple[Any, ...]:
        log, flags, seed = self.log, schema.flags, 0
        if schema.is_copy or flags & OpFlag.RANDOM:
            flags = arguments.flags_of_call(schema, args, kwargs)
        key = (schema.name, flags, find_caller(schema.name, frame, nodes))
        site = self._sites.get(key)
        if site is None:
            site = self._add_site(key)
        tensors, values = arguments.read_by(schema, args, kwargs)
        capture = self.streams.capture()
        graph = capture.number if capture else replayed
        if capture:
            capture.add_inputs(tensors)
        if capture or not log.hashes:
            return log.enter(site, self._unhashed(tensors), 0, 0, graph), flags, tensors, capture
        if flags & OpFlag.RANDOM:
            seed = arguments.generator_digest(schema, args, kwargs)
        records, on_cards = self._dataflow.read(tensors, values, _not_to_hash(flags) if flags else ())
        call = log.enter(site, records, arguments.digest(values), seed, graph)
        for position, tensor, kind in on_cards:
            self.streams.current(kind.card).hash_only(tensor, kind, call[1] + position)
        return call, flags, tensors, None

    def leave(
        self,
        entered: tuple[Any, ...],
        schema: Schema,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any,
        written: list[Any] | None = None,
        card: int = -1,
    ) -> None:
        """`written` and `card` are for an op whose schema and tensors do not tell them."""
        call, flags, inputs, capture = entered
        if written is None:
            written = arguments.written_by(schema, args, kwargs) if schema.written else []
        outputs = written + arguments.returned_by(schema, result)
        is_ready = not flags & OpFlag.COLLECTIVE
        if card < 0 and not flags & OpFlag.UNSET:
            card = self._card_of(outputs, inputs)
        if flags & OpFlag.HOST_READ:
            is_ready = not (schema.is_copy and arguments.is_non_blocking(args, kwargs))
            card = -1 if is_ready else card
        if capture and card >= 0:
            capture.add_outputs(outputs)
            capture.stream(card).finish(call, self._unhashed(outputs), [], OpState.CAPTURED)
            return
        stream = self.streams.current(card) if card >= 0 else None
        if capture or not self.log.hashes:
            self._finish(stream, call, self._unhashed(outputs), [])
            return
        unset = outputs if flags & OpFlag.UNSET else [result[i] for i in schema.scratch]
        records, on_cards, writes = self._dataflow.write(outputs, len(written), unset, is_ready)
        self._dataflow.publish(writes, self._finish(stream, call, records, on_cards), bool(schema.scratch))

    def raised(self, entered: tuple[Any, ...]) -> None:
        self.log.leave(entered[0], (), OpState.RAISED)

    def describe_input(self, tensor: Any) -> tuple[int, int, int, int]:
        """For a tensor that another framework's op reads. Call it while torch's ops are paused."""
        return self._dataflow.read([tensor], [], ())[0][0] if self.log.hashes else self._unhashed([tensor])[0]

    def _finish(self, stream: Stream | None, call: Any, records: list[Any], on_cards: list[Any]) -> int:
        return stream.finish(call, records, on_cards) if stream else self.log.leave(call, records)

    def _card_of(self, outputs: list[Any], inputs: list[Any]) -> int:
        for tensor in outputs + inputs:
            if tensor.is_cuda:
                return self.kinds.of(tensor).card
        return -1

    def _unhashed(self, tensors: list[Any]) -> list[tuple[int, int, int, int]]:
        kind_of = self.kinds.of
        return [(0, NO_SOURCE, kind_of(tensor).type, 0) for tensor in tensors]

    def _add_site(self, key: tuple[str, int, tuple[Any, ...]]) -> int:
        if len(self._sites) >= MOST_SITES:
            self._sites.clear()
        name, flags, caller = key
        site = self._sites[key] = self.log.site(name, flags, Place(*caller))
        return site


def _not_to_hash(flags: int) -> tuple[str, ...]:
    """A collective or a hand-written kernel is also given the buffers that it is to fill."""
    if flags & OpFlag.COLLECTIVE:
        return NOTHING_SET, NOTHING_HASHED
    return (NOTHING_SET,) if flags & OpFlag.OPAQUE else ()


class Current:
    """This process's recorder, which is made at its first op."""

    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.has_failed = False
        # They wait for the first op, so that a process without ops leaves no log.
        self.notes: list[str] = []

    def get(self) -> Recorder | None:
        if self.recorder is None and not self.has_failed:
            log = writer.current()
            self.recorder = vars(log).setdefault("torch_recorder", Recorder(log))
            for note in self.notes:
                log.note(note)
        return None if self.recorder is None or self.recorder.log.is_stopped else self.recorder

    def fail(self, error: Exception) -> None:
        self.recorder, self.has_failed = None, True
        with suppress(Exception):
            writer.current().stop(error)

    def forget(self) -> None:
        self.recorder, self.has_failed, self.notes = None, False, []


current = Current()
os.register_at_fork(after_in_child=current.forget)
