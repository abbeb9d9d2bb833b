"""Records a sketch of each output, and which outputs it was computed from, for `triage diff`."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Generator
from functools import partial
from struct import pack
from typing import Any

from ..numerics.operands import (
    Tensor,
    by_products,
    is_device_call,
    is_readable,
    outputs_of,
    reads_of,
    shards_of,
    tensors_in,
    working_eps,
)
from ..numerics.sketch import forms_of, has_other_orders, sketch
from ..oplog.layout import HEADER, MOST_SKETCHES, SKETCH, SKETCH_HEAD, SKETCH_SOURCES, SKETCHES, OpFlag
from ..oplog.probing import OpCall, Probe
from ..oplog.table import MappedTable
from ..pytorch.recorder import current

NO_SOURCES = (-1,) * SKETCH_SOURCES
NOT_ARRIVED = bytes(SKETCH.size - SKETCH_HEAD.size - 4) + pack("<f", -1)
AN_INPUT, ROOM_FOR_AN_OP = -1, 1 << 14
PADS = {"constant_pad_nd", "cat", "copy_", "ttnn.pad", "ttnn.concat"}
LEAST_TILE, TILE = 8, 32
MOST_ON_TENSTORRENT = 1 << 17


class Values(Probe):
    """A value is known by its first record. A storage's note has that, and whether its sketch is current."""

    def __init__(self, parameter: str, stem: str, note: Callable[[str], None]) -> None:
        super().__init__(parameter, stem, note)
        self._table = MappedTable(stem + SKETCHES, SKETCH, MOST_SKETCHES + ROOM_FOR_AN_OP, 1024)
        self._lock = threading.Lock()
        self._attribute = f"_triage_value_{os.getpid()}"
        self._on_tenstorrent: dict[object, tuple[int, bool]] = {}
        self._unpadded: dict[int, int] = {}

    def around(self, call: OpCall) -> Generator[None, Any, None]:
        if self._table.count >= self._table.head - ROOM_FOR_AN_OP:
            return self.note("There were too many outputs to sketch all, so the later ones have none.")
        if call.flags & OpFlag.REPLAY:
            return self.note("The ops in the replay of a graph or a trace have no sketches.")
        if is_device_call(call):
            return
        read = {id(tensor): self._source(call, tensor) for tensor in reads_of(call)}
        result = yield
        sources = [source for source in read.values() if source >= 0]
        if type(result) is Tensor and self._write_on_card(call, result, sources):
            return
        outputs, passed_over = outputs_of(call, result), by_products(call, result)
        is_over_lists = call.name.startswith(("_foreach", "_fused_"))
        lists = [value for value in call.args if type(value) is list] if is_over_lists else []
        for position, tensor in enumerate(outputs):
            if not is_readable(tensor):
                continue
            if lists:
                # Such an op is one op for each position in its lists.
                own = (read.get(id(given[position % len(given)]), -1) for given in lists if given)
                sources = [source for source in own if source >= 0]
            if call.name in PADS:
                self._learn_padding(call, tensor)
            self._write(call, position, tensor, sources, id(tensor) in passed_over)

    def _source(self, call: OpCall, tensor: Any) -> int:
        """Return the value that an input holds. One that no op was seen to write is sketched now."""
        try:
            notes, key = self._place(tensor)
        except RuntimeError:
            return -1
        value, is_current = notes.get(key, (-1, False))
        # A kernel or a collective is also given the buffers that it is to fill.
        if (
            is_current
            or (key in notes and call.flags & (OpFlag.OPAQUE | OpFlag.COLLECTIVE))
            or not is_readable(tensor)
        ):
            return value
        value = self._add(call, AN_INPUT, tensor, [value] if value >= 0 else [])
        if _is_whole(tensor):
            notes[key] = value, True
        return value

    def _write_on_card(self, call: OpCall, result: Any, sources: list[int]) -> bool:
        """Take a short path for the commonest op, which gives one new tensor. Return False for any other."""
        if call.flags or self._unpadded or len(sources) > SKETCH_SOURCES or not is_readable(result):
            return False
        notes, count, recorder = vars(result.untyped_storage()), result.numel(), current.recorder
        if (
            has_other_orders(result)
            or self._attribute in notes
            or not (count and recorder)
            or call.name in PADS
        ):
            return False
        links = (*sources, *NO_SOURCES)[:SKETCH_SOURCES]
        head = SKETCH_HEAD.pack(call.number, count, call.site, 0, 0, working_eps(call, result), *links)
        with self._lock:
            first = self._table.append(head + NOT_ARRIVED)
        notes[self._attribute] = first, True
        writer = partial(sketch, result, partial(self._fill, first))
        recorder.streams.current(result.get_device()).mark_writers.append(writer)
        return True

    def _write(
        self, call: OpCall, position: int, tensor: Any, sources: list[int], is_by_product: bool
    ) -> None:
        notes, key = self._place(tensor)
        if call.flags & OpFlag.UNSET:
            notes[key] = -1, False
            return
        # A copy to the host or a collective may not have finished. Its output is sketched when it is read.
        is_late = call.flags & OpFlag.COLLECTIVE or (
            call.flags & OpFlag.HOST_READ and not call.flags & OpFlag.SYNC
        )
        value = self._add(call, position, None if is_late or is_by_product else tensor, sources)
        if (earlier := notes.get(key, (-1,))[0]) >= 0 and not _is_whole(tensor):
            value = self._add(call, position, None, [earlier, value])
        notes[key] = value, not is_late
        if len(self._on_tenstorrent) > MOST_ON_TENSTORRENT:
            del self._on_tenstorrent[next(iter(self._on_tenstorrent))]

    def _add(self, call: OpCall, position: int, tensor: Any, sources: list[int]) -> int:
        """Record a value. With no tensor, it only passes its sources on."""
        while len(sources) > SKETCH_SOURCES:
            sources = [*sources[SKETCH_SOURCES:], self._add(call, position, None, sources[:SKETCH_SOURCES])]
        forms, eps = [], 0.0
        if tensor is not None and math.prod(tensor.shape):
            try:
                forms, eps = [*forms_of(shards_of(tensor), self._unpadded)], working_eps(call, tensor)
            except (RuntimeError, TypeError):
                self.note("Some outputs could not be read back, and have no sketch.")
        links = (*sources, *NO_SOURCES)[:SKETCH_SOURCES]
        records = (
            SKETCH_HEAD.pack(call.number, count, call.site, min(position, 0x7FFF), form, eps, *links)
            + NOT_ARRIVED
            for form, count in enumerate([form.numel() for form in forms] or [0])
        )
        with self._lock:
            first = self._table.append(b"".join(records))
        for index, form in enumerate(forms, first):
            sketch(form, partial(self._fill, index))
        return first

    def _fill(self, index: int, figures: bytes) -> None:
        start = HEADER.size + index * SKETCH.size + SKETCH_HEAD.size
        self._table.memory[start : start + len(figures)] = figures

    def _learn_padding(self, call: OpCall, output: Any) -> None:
        """Remember a size that the script pads to whole tiles, since later outputs have that padding too."""
        if call.name == "copy_":
            inner, outer = output, output._base
        else:
            inner, outer = tensors_in([call.args, call.kwargs])[0], output
        if outer is not None:
            for size, padded in zip(tuple(inner.shape)[:-3:-1], tuple(outer.shape)[:-3:-1]):  # noqa: B905
                if size % TILE and padded % LEAST_TILE == 0 and 0 < padded - size < TILE:
                    self._unpadded[padded] = size

    def _place(self, tensor: Any) -> tuple[dict[Any, tuple[int, bool]], object]:
        if isinstance(tensor, Tensor):
            return vars(tensor.untyped_storage()), self._attribute
        buffer = tensor.buffer_unique_id()
        return self._on_tenstorrent, (buffer, tensor.tensor_id if buffer is None else None)


def _is_whole(tensor: Any) -> bool:
    return not isinstance(tensor, Tensor) or tensor.nbytes >= tensor.untyped_storage().nbytes()
