"""Which ops the card is known to have finished. A command queue runs its ops in order."""

from __future__ import annotations

import threading
from typing import NamedTuple

MOST_EVENTS = 4096


class Queue(NamedTuple):
    device: int
    id: int


class Queues:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # For each queue that may have work, the numbers of its first and last op that may be unfinished.
        self._unfinished: dict[Queue, tuple[int, int]] = {}
        self._under_way: set[int] = set()
        # By the event's `id()`, since it takes no weak reference.
        self._events: dict[int, tuple[Queue, int]] = {}

    def enter(self, number: int) -> None:
        self._under_way.add(number)

    def leave(self, number: int) -> int:
        """Gives the number up to which every op is known to have finished."""
        with self._lock:
            self._under_way.discard(number)
            return min([number + 1, *self._under_way, *(first for first, _ in self._unfinished.values())]) - 1

    def enqueue(self, queue: Queue, number: int) -> None:
        with self._lock:
            first, last = self._unfinished.get(queue, (number, number))
            self._unfinished[queue] = (min(first, number), max(last, number))

    def finish(self, queue: Queue, number: int) -> None:
        """Its ops up to this one have finished."""
        with self._lock:
            first, last = self._unfinished.pop(queue, (0, 0))
            if last > number:
                self._unfinished[queue] = (max(first, number + 1), last)

    def finish_device(self, device: int, number: int) -> None:
        for queue in list(self._unfinished):
            if queue.device == device:
                self.finish(queue, number)

    def record_event(self, event: object, queue: Queue, number: int) -> None:
        with self._lock:
            self._events[id(event)] = (queue, number)
            if len(self._events) > MOST_EVENTS:
                del self._events[next(iter(self._events))]

    def finish_event(self, event: object) -> None:
        if recorded := self._events.pop(id(event), None):
            self.finish(*recorded)
