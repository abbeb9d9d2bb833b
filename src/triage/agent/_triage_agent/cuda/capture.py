"""One captured CUDA graph: its streams, and the tensors that a replay reads and writes."""

from __future__ import annotations

import weakref
from typing import Any

from ..aten import torch
from ..aten.tensors import with_storage
from ..oplog.writer import Log
from .streams import Stream, Streams, current_handle


class Capture:
    def __init__(self, log: Log, streams: Streams) -> None:
        self.number, self.card = log.begin_graph(), torch.cuda.current_device()
        self._hashes, self._streams = log.hashes, streams
        self._own_streams: dict[tuple[int, int], Stream] = {}
        self._read: dict[object, tuple[Any, ...]] = {}
        self._written: dict[object, tuple[Any, ...]] = {}
        self._storages_written: set[object] = set()

    def stream(self, card: int) -> Stream:
        """A graph counts its finished ops apart from the stream that it was captured on."""
        key = (card, current_handle(card))
        if key not in self._own_streams:
            self._own_streams[key] = self._streams.add(*key, graph=self.number)
        return self._own_streams[key]

    def reset_marks(self) -> None:
        """Queued before each replay, so that the marks of the last one do not stand for it."""
        for stream in self._own_streams.values():
            self._streams.current(self.card).reset_count_of(stream)

    def add_inputs(self, tensors: list[Any]) -> None:
        for key, view in self._views(tensors):
            if key[0] not in self._storages_written:
                self._read[key] = view

    def add_outputs(self, tensors: list[Any]) -> None:
        for key, view in self._views(tensors):
            self._storages_written.add(key[0])
            self._written[key] = view

    def inputs(self) -> list[Any]:
        return _still_alive(self._read)

    def outputs(self) -> list[Any]:
        return _still_alive(self._written)

    def _views(self, tensors: list[Any]) -> list[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """No tensor is kept alive, since its memory is to be used again within the graph."""
        views = []
        for given in tensors if self._hashes else ():
            tensor, storage = with_storage(given)
            if storage is not None and tensor.is_cuda:
                identity = vars(storage).setdefault("_triage_identity", object())
                place = (tensor.storage_offset(), tensor.shape, tensor.stride())
                views.append(((identity, place), (weakref.ref(storage), tensor.dtype, place)))
        return views


def _still_alive(views: dict[object, tuple[Any, ...]]) -> list[Any]:
    tensors = []
    for key, (reference, dtype, place) in list(views.items()):
        storage = reference()
        if storage is None or not storage.nbytes():
            del views[key]
        else:
            tensors.append(torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *place))
    return tensors
