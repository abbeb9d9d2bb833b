"""Queues the kernels of numerics.cu behind an op, and hands their results over later, with no wait."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from struct import Struct
from typing import Any

from ..aten import torch
from ..oplog import writer
from . import driver
from .hashing import CONFIG, THREADS
from .streams import current_card, current_handle

COMPARE, SKETCH = 0, 1
KERNELS = ("triage_compare", "triage_sketch")
# The driver's CUlaunchConfig, and `Job` in numerics.cu.
LAUNCH = Struct(CONFIG.format + "7Q2I")
# A result, its tag and padding. There are more slots than a stream's queue holds kernels.
RESULT_BYTES, SLOT_BYTES, SLOTS = 520, 528, 4096
BYTES_A_BLOCK, BLOCKS_A_MULTIPROCESSOR = 32 << 10, 4
LAUNCHES_A_LOOK, LAST_RESULTS_SECONDS = 16, 10.0


class LateResults:
    """Each stream has its own, since its kernels finish in order."""

    def __init__(self, card: int, handle: int) -> None:
        self._card, self._handle = card, handle
        self._results = (ctypes.c_ubyte * (SLOT_BYTES * SLOTS))()
        self._bytes = memoryview(self._results).cast("B")
        self._words = self._bytes.cast("I")
        with open(os.path.join(os.path.dirname(__file__), "numerics.cu"), "rb") as file:
            source = file.read()
        with driver.on_card(card), driver.despite_capture():
            self._kernels = driver.load_kernels(source, card, KERNELS)
            driver.share_with_cards(ctypes.addressof(self._results), len(self._results))
            self._address = driver.address_on_card(ctypes.addressof(self._results))
            # Memory from torch would move the script's tensors, and might lie where a kernel overruns.
            self._totals = driver.zeroed_memory(SLOT_BYTES, handle)
        multiprocessors = torch.cuda.get_device_properties(card).multi_processor_count
        self._most_blocks = multiprocessors * BLOCKS_A_MULTIPROCESSOR
        self._is_only_card = torch.cuda.device_count() == 1
        self._launch_kernel, self._launch = (
            driver.library().cuLaunchKernelEx,
            ctypes.create_string_buffer(LAUNCH.size),
        )
        self._parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._launch) + CONFIG.size)
        self._waiting: deque[tuple[int, Callable[[bytes], None]]] = deque()
        self._tag, self._lock = 0, threading.RLock()
        atexit.register(self._collect_the_last, os.getpid())

    def queue(
        self,
        kernel: int,
        job: tuple[int, int, int, int],
        size: int,
        then: Callable[[bytes], None],
        mark: tuple[int, int] = (0, 0),
    ) -> None:
        """Launch a kernel on `size` bytes. The job has its two addresses, its count and its kind."""
        with self._lock:
            self._tag = tag = self._tag + 1 & 0xFFFFFFFF
            if not tag % LAUNCHES_A_LOOK:
                self._collect()
                if len(self._waiting) >= SLOTS - LAUNCHES_A_LOOK:
                    torch.cuda.synchronize(self._card)
                    self._collect()
            blocks, result = (
                min(size // BYTES_A_BLOCK + 1, self._most_blocks),
                self._address + tag % SLOTS * SLOT_BYTES,
            )
            config = blocks, 1, 1, THREADS, 1, 1, 0, self._handle, 0, 0
            LAUNCH.pack_into(self._launch, 0, *config, *job, self._totals, result, *mark, tag)
            arguments = self._launch, self._kernels[kernel], self._parameters, None
            is_current = self._is_only_card or current_card() == self._card
            if status := self._launch_kernel(*arguments) if is_current else driver.INVALID_CONTEXT:
                if status == driver.INVALID_CONTEXT:
                    with driver.on_card(self._card):
                        status = self._launch_kernel(*arguments)
                driver.check(status)
            self._waiting.append((tag, then))

    def _collect(self) -> None:
        waiting = self._waiting
        while waiting:
            tag, then = waiting[0]
            offset = tag % SLOTS * SLOT_BYTES
            if self._words[(offset + RESULT_BYTES) // 4] != tag:
                return
            waiting.popleft()
            then(self._bytes[offset : offset + RESULT_BYTES].tobytes())

    def _collect_the_last(self, pid: int) -> None:
        """Wait a little for the kernels that are still queued. The card may be stuck."""
        deadline = time.monotonic() + LAST_RESULTS_SECONDS
        try:
            while self._waiting and pid == os.getpid():
                with self._lock, driver.on_card(self._card):
                    status = driver.library().cuStreamQuery(ctypes.c_void_p(self._handle))
                    self._collect()
                if self._waiting and (status != driver.NOT_READY or time.monotonic() > deadline):
                    writer.current().note("The card did not finish the last ops, so they were not checked.")
                    return
                time.sleep(0.001)
        except Exception as error:
            writer.current().stop(error)


_by_stream: dict[tuple[int, int], LateResults] = {}
_opening = threading.Lock()


def on_stream_of(tensor: Any) -> LateResults:
    card = tensor.get_device()
    key = card, current_handle(card)
    if key not in _by_stream:
        with _opening:
            _by_stream[key] = _by_stream.get(key) or LateResults(*key)
    return _by_stream[key]
