"""Remembers a checksum of each tensor that an op wrote, to tell later whether it is still the same."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..aten.arguments import written_by
from ..aten.checksums import is_worth_summing
from ..oplog.layout import OpFlag
from ..oplog.probing import OpCall
from .bits import checksum
from .operands import Tensor, is_foreign, is_readable, schema_for, tensors_in

MOST_ON_TENSTORRENT = 1 << 16
# Running statistics, workspaces and the state of dropout.
_writes_undeclared = lru_cache(None)(re.compile(r"batch_norm(?!.*backward)|instance_norm|_rnn|rrelu").search)
# These leave their outputs unset or fill them later, or nothing says what they write.
UNSEEN = OpFlag.UNSET | OpFlag.COLLECTIVE | OpFlag.HOST_READ | OpFlag.OPAQUE


def may_write(call: OpCall) -> list[Any]:
    """Return the arguments that an op may change. Only most of torch's own schemas are trusted."""
    schema = schema_for(call)
    if is_foreign(call) or call.flags & OpFlag.OPAQUE or _writes_undeclared(call.name):
        return tensors_in((call.args, call.kwargs))
    return written_by(schema, call.args, call.kwargs) if schema and schema.written else []


class Written:
    """What one output held. On CUDA its sums come late."""

    def __init__(self, call: OpCall, output: int, extent: object) -> None:
        self.writer = {"number": call.number, "site": call.site, "output": output}
        self.extent = extent
        # The op at which it was last looked at.
        self.seen_at = call.number
        self._sum: int | None = None

    def set(self, total: int) -> None:
        self._sum = total

    def checker(self, on_change: Callable[[], None]) -> Callable[[int], None]:
        def check(total: int) -> None:
            before, self._sum = self._sum, total
            if before is not None and before != total:
                on_change()

        return check


class Writes:
    def __init__(self) -> None:
        # A note on torch's storage lives as long as the memory does. A forked child has its own.
        self._attribute = f"_triage_sum_{os.getpid()}_{id(self)}"
        self._on_tenstorrent: dict[object, Written] = {}
        self._replays = 0

    def add(self, call: OpCall, output: int, tensor: Any) -> Written | None:
        """Start a note, if the op has filled the whole storage. The caller gives it its first sum."""
        notes, key, extent = self._place(tensor)
        if extent is None or (isinstance(tensor, Tensor) and tensor.nbytes != extent[-1]):
            notes.pop(key, None)
            return None
        written = notes[key] = Written(call, output, extent)
        if len(self._on_tenstorrent) > MOST_ON_TENSTORRENT:
            del self._on_tenstorrent[next(iter(self._on_tenstorrent))]
        return written

    def of(self, tensor: Any) -> Written | None:
        notes, key, extent = self._place(tensor)
        written = notes.get(key)
        if written is None or written.extent != extent:
            return None
        if isinstance(tensor, Tensor) and not is_worth_summing(tensor.nbytes, tensor.untyped_storage()):
            return None
        return written

    def excuse(self, call: OpCall, changeable: list[Any]) -> None:
        """Take it that an op meant whatever it did to the arguments that it may write."""
        if call.flags & OpFlag.COLLECTIVE or not is_foreign(call):
            self.forget(changeable)
            return
        for tensor in changeable:
            if written := self.of(tensor):
                written.seen_at = call.number
                checksum(tensor, written.set)
            else:
                self.forget([tensor])

    def forget(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            notes, key, _ = self._place(tensor)
            notes.pop(key, None)

    def forget_all(self) -> None:
        """Call it at the replay of a graph or a trace, which may write any tensor."""
        self._replays += 1

    def _place(self, tensor: Any) -> tuple[dict[Any, Written], object, tuple[Any, ...] | None]:
        """Return where its note lies, and what must stay the same for two sums to be comparable.

        The latter is None if others may write the memory.
        """
        if not is_readable(tensor):
            return {}, None, None
        if not isinstance(tensor, Tensor):
            extent = None if tensor.device() is None else (self._replays, tuple(tensor.shape), tensor.dtype)
            return self._on_tenstorrent, tensor.buffer_unique_id(), extent
        storage = tensor.untyped_storage()
        # Memory that NumPy shares cannot be resized.
        if not storage.resizable() or (tensor.is_cpu and storage.is_shared()):
            return vars(storage), self._attribute, None
        return vars(storage), self._attribute, (self._replays, storage.data_ptr(), storage.nbytes())
