"""After each op, its stream writes to the marks file how many of its ops have finished."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
from typing import TYPE_CHECKING, Any

from ...layout import LIVE_STREAMS, STREAMS, OpState
from ...writer import Log
from .. import torch
from ..tensors import Kind
from . import driver
from .hashing import Hasher, Launch
from .marks import Marks

if TYPE_CHECKING:
    from .capture import Capture

LAST_HASHES_SECONDS = 2.0
# A build of torch for the CPU has none of these, and no CUDA tensor to need them.
current_handle: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
current_card: Any = getattr(torch._C, "_cuda_getDevice", None)
is_capturing: Any = getattr(torch._C, "_cuda_isCurrentStreamCapturing", None)


class Stream:
    def __init__(self, streams: Streams, card: int, handle: int, name: str, slot: int) -> None:
        self._streams, self._log, self._card, self._handle = streams, streams.log, card, handle
        self.slot, self._number, self._count = slot, streams.log.add_stream(name, slot), 0
        self._marks, self._base, self._hasher = streams.prepare(card)
        self._launch = Launch(handle, slot)
        self._write_value = driver.library().cuStreamWriteValue32_v2
        # Marks must be queued in the order of their counts.
        self._lock = threading.RLock()

    def finish(
        self,
        call: Any,
        records: list[Any],
        to_hash: list[tuple[int, Any, Kind]],
        state: int = OpState.RETURNED,
    ) -> int:
        """Records the op's return, and queues its hashes and its mark. Gives the first output's index."""
        if self._handle and state == OpState.RETURNED and is_capturing():
            self._log.note("A CUDA graph was captured in a way that the log cannot follow. It has no marks.")
            return self._log.leave(call, records, OpState.CAPTURED)
        with self._lock:
            self._count = mark = self._count + 1 & 0xFFFFFFFF
            first = self._log.leave(call, records, state, self._number, mark)
            is_marked = False
            for position, tensor, kind in to_hash:
                # The last hash writes the mark too, which saves a call.
                is_last = position == to_hash[-1][0]
                if kind.card == self._card:
                    is_marked = (
                        self._hash(tensor, kind, first + position, mark if is_last else None) and is_last
                    )
                else:
                    self._streams.current(kind.card).hash_only(tensor, kind, first + position)
            if not is_marked:
                self.write(self.slot, mark)
        return first

    def hash_only(self, tensor: Any, kind: Kind, index: int) -> None:
        if not (self._handle and is_capturing()):
            with self._lock:
                self._hash(tensor, kind, index, None)

    def write(self, slot: int, value: int) -> None:
        self._call(self._write_value, (self._handle, self._base + 4 * slot, value, 0))

    def is_busy(self) -> bool:
        with driver.on_card(self._card):
            return bool(driver.library().cuStreamQuery(ctypes.c_void_p(self._handle)) == driver.NOT_READY)

    def _hash(self, tensor: Any, kind: Kind, index: int, mark: int | None) -> bool:
        address = tensor.data_ptr()
        plan = self._hasher and self._hasher.plan(kind, tensor.stride(), address % 16 == 0)
        if not plan:
            return False
        result = self._base + self._marks.place_for_hash()
        mark_at = 0 if mark is None else self._base + 4 * self.slot
        self._call(
            self._launch.function, self._launch.arguments(plan, address, result, index, mark_at, mark or 0)
        )
        return True

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> None:
        """The default stream is that of the thread's current device, and a new thread has none."""
        status = function(*arguments) if current_card() == self._card else driver.INVALID_CONTEXT
        if status == driver.INVALID_CONTEXT:
            with driver.on_card(self._card):
                status = function(*arguments)
        if status:
            driver.check(status)


class Streams:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.open_capture: Capture | None = None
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

    def capture(self) -> Capture | None:
        """Other streams may go on with real work during a capture."""
        return self.open_capture if self.open_capture and is_capturing() else None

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
