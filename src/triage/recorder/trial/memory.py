"""Samples a trial's memory while it iterates."""

import contextlib
import time

import psutil

from triage.model.journal import MemorySample
from triage.recorder.process.tree import Child

_SHORTEST_PAUSE = 0.4
_MOST_SAMPLES, _FEWEST_SAMPLES = 48, 8


class MemorySampler:
    def __init__(self) -> None:
        self._samples: list[MemorySample] = []
        self._pause, self._next = _SHORTEST_PAUSE, 0.0
        self._processes: list[psutil.Process] = []

    @property
    def samples(self) -> tuple[MemorySample, ...]:
        return tuple(self._samples) if len(self._samples) >= _FEWEST_SAMPLES else ()

    def sample(self, child: Child, iterations: int) -> None:
        """Keeps the samples evenly spread: if there are too many, every other goes and the pause doubles."""
        now = time.monotonic()
        if now < self._next or iterations <= (self._samples[-1].iterations if self._samples else 0):
            return
        # Listing the processes costs far more than reading them.
        if len(self._samples) % _FEWEST_SAMPLES == 0 or self._pause > 4 * _SHORTEST_PAUSE:
            self._processes = child.tree()
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        if total:
            self._samples.append(MemorySample(iterations, total, time.time()))
        if len(self._samples) > _MOST_SAMPLES:
            self._samples, self._pause = self._samples[::2], 2 * self._pause
        self._next = now + self._pause
