"""A simulated device: latency is modelled and faults are injected, but the arithmetic and hang are real."""

import ctypes
import random
import time
from typing import Any

import numpy as np

from replay.faults import Faults
from replay.inputs import Floats, Inputs

# Dispatch on worker cores takes a row of them from the compute grid, which costs a little time.
COMPUTE_GRID = {"eth": "8x8", "worker": "8x7"}
REPLAY_SECONDS = {"eth": 0.0048, "worker": 0.0055}
JITTER = 0.04
SPIKE_FACTOR = 5
MUTEX_BYTES = 128  # More than any platform's pthread_mutex_t.


class SimulatedDevice:
    def __init__(self, dispatch: str, faults: Faults, chance: random.Random) -> None:
        self._dispatch = dispatch
        self._faults = faults
        self._chance = chance
        self._replays = 0
        self._outputs: list[Floats] = []

    def facts(self) -> dict[str, Any]:
        return {
            "device": "simulated",
            "simulated": True,
            "note": "The device is simulated: its faults are injected, and no hardware is involved.",
            "grid": COMPUTE_GRID[self._dispatch],
            "numpy": np.__version__,
        }

    def capture(self, inputs: Inputs, pairs: int) -> None:
        self._trace = [(image, inputs.grid) for image in inputs.images * pairs]

    def replay(self) -> None:
        finish = time.perf_counter() + self._latency()
        self._outputs = [grid_sample(image, grid) for image, grid in self._trace]
        if self._replays == self._faults.flip_at:
            self._flip_one_bit()
        self.synchronize_device(finish)
        self._replays += 1

    def synchronize_device(self, finish: float) -> None:
        if self._replays == self._faults.hang_at:
            wait_for_completion_queue()
        time.sleep(max(0.0, finish - time.perf_counter()))

    def read_back(self) -> list[Floats]:
        return self._outputs

    def release(self) -> None:
        self._trace.clear()

    def close(self) -> None:
        print("simulated device closed", flush=True)

    def _latency(self) -> float:
        spike = SPIKE_FACTOR if self._replays == self._faults.spike_at else 1
        return REPLAY_SECONDS[self._dispatch] * spike * self._chance.lognormvariate(0, JITTER)

    def _flip_one_bit(self) -> None:
        words = self._outputs[0].view(np.uint32)
        words[tuple(self._chance.randrange(size) for size in words.shape)] ^= 1


def wait_for_completion_queue() -> None:
    """Deadlock in native code. Like a real hang, it ignores SIGINT and never reaches `finally`."""
    libc = ctypes.CDLL(None)
    completion_queue = ctypes.create_string_buffer(MUTEX_BYTES)
    libc.pthread_mutex_init(completion_queue, None)
    libc.pthread_mutex_lock(completion_queue)
    libc.pthread_mutex_lock(completion_queue)  # Waits for a completion that never comes.


def grid_sample(image: Floats, grid: Floats) -> Floats:
    """Bilinear, zeros padding, align_corners=False, channels last."""
    batch, height, width, channels = image.shape
    x = ((grid[..., 0] + 1) * width - 1) / 2
    y = ((grid[..., 1] + 1) * height - 1) / 2
    which = np.arange(batch)[:, None, None]
    output = np.zeros((*x.shape, channels), np.float32)
    for row in (np.floor(y), np.floor(y) + 1):
        for column in (np.floor(x), np.floor(x) + 1):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            weight = np.where(inside, (1 - abs(y - row)) * (1 - abs(x - column)), 0)
            at = (which, np.where(inside, row, 0).astype(int), np.where(inside, column, 0).astype(int))
            output += weight[..., None] * image[at]
    return output
