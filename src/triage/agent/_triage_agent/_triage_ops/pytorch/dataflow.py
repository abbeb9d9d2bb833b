"""Hashes outputs, and links each input to the output that wrote it.

The last write is noted on the storage's Python object, which lives exactly as long as the memory does.
"""

from __future__ import annotations

from typing import Any

from ..layout import TensorState
from ..writer import NO_SOURCE, Log
from .cpu_hash import hash_tensor
from .tensors import NEVER_WRITTEN, NOTHING_HASHED, NOTHING_SET, WHOLE, Kind, Kinds, with_storage


class Dataflow:
    """Each method gives the tensors' records, and the CUDA tensors to hash with their positions."""

    def __init__(self, log: Log, kinds: Kinds) -> None:
        self._log, self._kinds = log, kinds
        # A forked child must not take its parent's indices for its own.
        self._attribute = f"_triage_write_{log.name}"

    def read(
        self, tensors: list[Any], values: list[Any], skipped: tuple[str, ...]
    ) -> tuple[list[tuple[int, int, int, int]], list[tuple[int, Any, Kind]]]:
        """Adds each input's offset and strides to `values`. One last written as in `skipped` gets no hash."""
        records, on_cards = [], []
        for position, given in enumerate(tensors):
            tensor, storage = with_storage(given)
            kind = self._kinds.of(tensor)
            value, source, state = 0, NO_SOURCE, 0
            if storage is not None and kind.can_be_hashed:
                offset, strides = tensor.storage_offset(), tensor.stride()
                values += offset, strides
                source, covered = getattr(storage, self._attribute, NEVER_WRITTEN)
                is_as_written = covered is WHOLE or covered == (offset, kind.shape, strides)
                # Memory that numpy or another process shares cannot be resized, and may change at any time.
                if (is_as_written and (not kind.is_cpu or storage.resizable())) or covered in skipped:
                    pass
                elif kind.is_cpu:
                    value, state = hash_tensor(tensor)
                else:
                    on_cards.append((position, tensor, kind))
            records.append(
                (value, source, kind.type if tensor is given else self._kinds.of(given).type, state)
            )
        return records, on_cards

    def write(
        self, tensors: list[Any], in_place: int, unset: list[Any], is_ready: bool
    ) -> tuple[list[tuple[int, int, int, int]], list[tuple[int, Any, Kind]], list[tuple[int, Any, object]]]:
        """The first `in_place` tensors are arguments. Pass the third result to `publish`."""
        records, on_cards, writes = [], [], []
        for position, given in enumerate(tensors):
            tensor, storage = with_storage(given)
            kind = self._kinds.of(tensor)
            value, source, state = 0, NO_SOURCE, 0
            if storage is not None and kind.can_be_hashed:
                covered: object = WHOLE
                source = getattr(storage, self._attribute, NEVER_WRITTEN)[0]
                if position < in_place or source != NO_SOURCE:
                    if kind.size == storage.nbytes():
                        state = TensorState.REPLACES
                    else:
                        covered = (tensor.storage_offset(), kind.shape, tensor.stride())
                if unset and any(given is each for each in unset):
                    covered, state = NOTHING_SET, TensorState.UNSET
                elif not is_ready:
                    covered = NOTHING_HASHED
                elif kind.is_cpu:
                    value, found = hash_tensor(tensor)
                    state |= found
                else:
                    on_cards.append((position, tensor, kind))
                writes.append((position, storage, covered))
            elif not given.is_meta:
                self._log.note("Some outputs have no hash, such as those of nested or opaque tensors.")
            records.append(
                (value, source, kind.type if tensor is given else self._kinds.of(given).type, state)
            )
        return records, on_cards, writes

    def publish(self, writes: list[tuple[int, Any, object]], first: int, is_scratch: bool) -> None:
        """Scratch is left unset for good, unlike a buffer from `empty`, so no later op hashes it."""
        for position, storage, covered in writes:
            setattr(
                storage,
                self._attribute,
                (first + position, WHOLE if is_scratch and covered is NOTHING_SET else covered),
            )
