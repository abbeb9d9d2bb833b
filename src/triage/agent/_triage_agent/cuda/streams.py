"""After each op, its stream writes to the marks file how many of its ops have finished."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..aten import torch
from ..aten.tensors import Kind
from ..oplog.layout import LIVE_STREAMS, STREAMS, OpState, TensorState
from ..oplog.writer import Log
from . import driver
from .hashing import JOB, JOB_AT, VECTOR_BYTES, Hasher, Launch
from .marks import Marks

LAST_HASHES_SECONDS = 2.0
MOST_LAUNCHES = 1 << 12
# A build of torch for the CPU has none of these, and no CUDA tensor to need them.
current_handle: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
current_card: Any = getattr(torch._C, "_cuda_getDevice", None)
is_capturing: Any = getattr(torch._C, "_cuda_isCurrentStreamCapturing", None)


class Stream:
    def __init__(self, streams: Streams, card: int, handle: int, name: str, slot: int) -> None:
        self._streams, self._log, self._card, self._handle = streams, streams.log, card, handle
        self.slot, self._number, self._count = slot, streams.log.add_stream(name, slot), 0
        self._marks, self._base, self._hasher = streams.prepare(card)
        self._mark_at = self._base + 4 * slot
        self._launches: dict[object, Launch | None] = {}
        self._write_value = driver.library().cuStreamWriteValue32_v2
        self._launch_kernel = driver.library().cuLaunchKernelEx
        self._is_only_card = torch._C._cuda_getDeviceCount() == 1
        # Marks must be queued in the order of their counts.
        self._lock = threading.RLock()
        # A probe's launches that wait for their op's mark and write it, which saves a call.
        self.mark_writers: list[Callable[[tuple[int, int]], None]] = []

    def finish(
        self,
        call: tuple[int, ...],
        records: list[bytes],
        to_hash: Sequence[tuple[int, Any, Kind]],
        state: int = OpState.RETURNED,
    ) -> int:
        """Records the op's return, and queues its hashes and its mark. Gives the first output's index."""
        if self._handle and state == OpState.RETURNED and is_capturing():
            self._log.note("A CUDA graph was captured in a way that the log cannot follow. It has no marks.")
            return self._log.leave_packed(call, records, OpState.CAPTURED, 0, 0)
        with self._lock:
            self._count = mark = self._count + 1 & 0xFFFFFFFF
            first = self._log.leave_packed(call, records, state, self._number, mark)
            if self.mark_writers:
                while len(self.mark_writers) > 1:
                    self.mark_writers.pop(0)((0, 0))
                self.mark_writers.pop()((self._mark_at, mark))
                if not to_hash:
                    return first
            for position, tensor, kind in to_hash:
                if kind.card != self._card:
                    self._streams.current(kind.card).hash_only(tensor, kind, first + position)
                elif position != to_hash[-1][0]:
                    self._hash(tensor, kind, first + position, 0, 0)
                # The last hash writes the mark too, which saves a call.
                elif self._hash(tensor, kind, first + position, self._mark_at, mark):
                    return first
            self._call(self._write_value, (self._handle, self._mark_at, mark, 0))
        return first

    def hash_only(self, tensor: Any, kind: Kind, index: int) -> None:
        if not (self._handle and is_capturing()):
            with self._lock:
                self._hash(tensor, kind, index, 0, 0)

    def reset_count_of(self, other: Stream) -> None:
        self._call(self._write_value, (self._handle, self._base + 4 * other.slot, 0, 0))

    def is_busy(self) -> bool:
        with driver.on_card(self._card):
            return bool(driver.library().cuStreamQuery(ctypes.c_void_p(self._handle)) == driver.NOT_READY)

    def _hash(self, tensor: Any, kind: Kind, index: int, mark_at: int, mark: int) -> bool:
        address = tensor.data_ptr()
        key = (kind, tensor.stride(), not address % VECTOR_BYTES)
        launch = self._launches.get(key) or self._add_launch(key)
        if launch is None:
            return False
        result = self._base + self._marks.place_for_hash()
        JOB.pack_into(launch[0], JOB_AT, address, result, index + 1 << 8 | TensorState.KNOWN, mark_at, mark)
        self._call(self._launch_kernel, launch)
        return True

    def _add_launch(self, key: tuple[Kind, tuple[int, ...], bool]) -> Launch | None:
        if len(self._launches) >= MOST_LAUNCHES:
            self._launches.clear()
        self._launches[key] = self._hasher.prepare(*key, self._handle, self.slot) if self._hasher else None
        return self._launches[key]

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> None:
        """The default stream is that of the thread's current device, and a new thread has none."""
        is_current = self._is_only_card or current_card() == self._card
        status = function(*arguments) if is_current else driver.INVALID_CONTEXT
        if status:
            if status == driver.INVALID_CONTEXT:
                with driver.on_card(self._card):
                    status = function(*arguments)
            driver.check(status)


class Streams:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._live: dict[tuple[int, int], Stream] = {}
        self._cards: dict[int, tuple[Marks, int, Hasher | None]] = {}
        self._marks: Marks | None = None
        self._live_slots, self._graph_slots = iter(range(1, LIVE_STREAMS)), iter(range(LIVE_STREAMS, STREAMS))
        self._lock = threading.RLock()

    def current(self, card: int) -> Stream:
        key = (card, current_handle(card))
        if key not in self._live:
            with self._lock:
                if key not in self._live:
                    self._live[key] = self.add(*key)
        return self._live[key]

    def add(self, card: int, handle: int, graph: int = 0) -> Stream:
        with self._lock:
            slot = next(self._graph_slots if graph else self._live_slots, None)
            if slot is None:
                raise OverflowError("the script has used too many CUDA streams or graphs")
            # A handle is an address, which differs from run to run.
            name = f"graph {graph}" if graph else f"stream {slot}" if handle else "default stream"
            return Stream(self, card, handle, f"cuda:{card} {name}", slot)

    def prepare(self, card: int) -> tuple[Marks, int, Hasher | None]:
        if card not in self._cards:
            with driver.on_card(card), driver.despite_capture():
                if self._marks is None:
                    self._marks = Marks(self.log)
                    atexit.register(self._collect_last_hashes, self._marks, os.getpid())
                hasher = Hasher(card, self.log) if self.log.hashes else None
                self._cards[card] = self._marks, driver.address_on_card(self._marks.address), hasher
        return self._cards[card]

    def _collect_last_hashes(self, marks: Marks, pid: int) -> None:
        """A script may end with ops still queued. The wait is short, since the card may be stuck."""
        try:
            if self.log.hashes and pid == os.getpid():
                deadline = time.monotonic() + LAST_HASHES_SECONDS
                while time.monotonic() < deadline and any(
                    each.is_busy() for each in list(self._live.values())
                ):
                    time.sleep(0.001)
                marks.collect()
        except Exception as error:
            self.log.stop(error)
