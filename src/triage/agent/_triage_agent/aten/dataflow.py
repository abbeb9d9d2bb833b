"""Hashes outputs, and links each input to the output that wrote it.

The last write is noted on the storage's Python object, which lives exactly as long as the memory does.
"""

from __future__ import annotations

from typing import Any

from ..oplog.layout import TENSOR, OpFlag, TensorState
from ..oplog.writer import NO_SOURCE, Log
from . import torch
from .checksums import checksum_of, is_worth_summing
from .cpu_hash import hash_tensor
from .tensors import Kind, Kinds, with_storage

# What a write covered, if not the one view that is given by its offset, shape and strides.
WHOLE, NOTHING_HASHED, NOTHING_SET = "whole", "nothing hashed", "nothing set"
NEVER_WRITTEN = (NO_SOURCE, NOTHING_HASHED)
pack = TENSOR.pack
storage_of, offset_of, strides_of = (
    getattr(torch._C.TensorBase, name) for name in ("untyped_storage", "storage_offset", "stride")
)


class Dataflow:
    """The CUDA tensors that are yet to be hashed go into `on_cards`, each with its position and kind."""

    def __init__(self, log: Log, kinds: Kinds) -> None:
        self._log, self._kinds = log, kinds
        # A forked child must not take its parent's indices for its own.
        self.attribute = f"_triage_write_{log.name}"
        # On the host it costs little to see whether something else has written there since.
        self._checksum = f"_triage_checksum_{log.name}"

    def read(
        self, tensors: list[Any], kinds: list[Kind], flags: int, values: list[Any], on_cards: list[Any]
    ) -> list[bytes]:
        """Gives the inputs' records, and adds their offsets and strides to `values`."""
        records, attribute = [], self.attribute
        try:
            # Nearly every input on a card was written whole by one op, and needs no more than this.
            for position, kind in enumerate(kinds):
                source, covered = getattr(storage_of(tensors[position]), attribute, NEVER_WRITTEN)
                if covered is not WHOLE or kind.is_cpu:
                    break
                records.append(pack(0, source, kind.type, 0))
            else:
                values += *map(offset_of, tensors), *map(strides_of, tensors)
                return records
        except RuntimeError:
            pass
        places: list[Any] = []
        records = [self._read(i, each, kinds[i], flags, places, on_cards) for i, each in enumerate(tensors)]
        values += places[::2] + places[1::2]
        return records

    def _read(
        self, position: int, given: Any, given_kind: Kind, flags: int, places: list[Any], on_cards: list[Any]
    ) -> bytes:
        tensor, storage = with_storage(given)
        kind = given_kind if tensor is given else self._kinds.of([tensor])[0]
        if storage is None or not kind.can_be_hashed:
            return given_kind.unhashed
        offset, strides = offset_of(tensor), strides_of(tensor)
        places += offset, strides
        source, covered = getattr(storage, self.attribute, NEVER_WRITTEN)
        is_as_written = covered is WHOLE or covered == (offset, kind.shape, strides)
        # Memory that numpy or another process shares cannot be resized, and may change at any time.
        is_known = is_as_written and (not kind.is_cpu or storage.resizable())
        value = state = 0
        if is_known and kind.is_cpu and (total := getattr(storage, self._checksum, None)) is not None:  # noqa: SIM102
            if is_worth_summing(kind.size, storage):
                is_known = checksum_of(storage) == total
                state = TensorState.UNCHANGED if is_known else TensorState.CHANGED
        if not is_known and not _may_be_unfilled(covered, flags):
            if kind.is_cpu:
                value, found = hash_tensor(tensor)
                state |= found
            else:
                on_cards.append((position, tensor, kind))
        return pack(value, source, given_kind.type, state)

    def write(
        self, tensors: list[Any], in_place: int, unset: list[Any], is_ready: bool, on_cards: list[Any]
    ) -> tuple[list[bytes], list[tuple[int, Any, object]]]:
        """The first `in_place` tensors are arguments. Gives their records, and the writes for `publish`."""
        records, writes = [], []
        for position, given_kind in enumerate(self._kinds.of(tensors)):
            given = tensors[position]
            tensor, storage = with_storage(given)
            kind = given_kind if tensor is given else self._kinds.of([tensor])[0]
            value, source, state = 0, NO_SOURCE, 0
            if storage is not None and kind.can_be_hashed:
                covered: object = WHOLE
                source = getattr(storage, self.attribute, NEVER_WRITTEN)[0]
                if position < in_place or source != NO_SOURCE:
                    if kind.size == storage.nbytes():
                        state = TensorState.REPLACES
                    else:
                        covered = (offset_of(tensor), kind.shape, strides_of(tensor))
                if unset and id(given) in map(id, unset):
                    covered, state = NOTHING_SET, TensorState.UNSET
                elif not is_ready:
                    covered = NOTHING_HASHED
                elif kind.is_cpu:
                    value, found = hash_tensor(tensor)
                    state |= found
                else:
                    on_cards.append((position, tensor, kind))
                if kind.is_cpu:
                    is_summed = state & TensorState.KNOWN and is_worth_summing(kind.size, storage)
                    setattr(storage, self._checksum, checksum_of(storage) if is_summed else None)
                writes.append((position, storage, covered))
            elif not given.is_meta:
                self._log.note("Some outputs have no hash, such as those of nested or opaque tensors.")
            records.append(pack(value, source, given_kind.type, state))
        return records, writes

    def publish(self, writes: list[tuple[int, Any, object]], first: int, is_scratch: bool) -> None:
        """Scratch is left unset for good, unlike a buffer from `empty`, so no later op hashes it."""
        for position, storage, covered in writes:
            if is_scratch and covered is NOTHING_SET:
                covered = WHOLE
            setattr(storage, self.attribute, (first + position, covered))


def _may_be_unfilled(covered: object, flags: int) -> bool:
    """A collective or a hand-written kernel is also given the buffers that it is to fill."""
    if flags & OpFlag.COLLECTIVE:
        return covered in (NOTHING_SET, NOTHING_HASHED)
    return bool(flags & OpFlag.OPAQUE) and covered is NOTHING_SET
