"""Which output last wrote each tensor, so that a difference can be followed back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..oplog.places import OpPlace
from ..oplog.writer import NO_SOURCE

MOST_STORAGES = 1 << 17


@dataclass
class Trace:
    graph: int
    # What its ops read that none of them had written, with the type of each.
    inputs: dict[object, int] = field(default_factory=dict)
    outputs: set[object] = field(default_factory=set)


class Replay(NamedTuple):
    """Its outputs are hashed when an op reads them. Hashing them at once would mean keeping them alive."""

    place: OpPlace
    inputs: list[tuple[int, int, int, int]]


class Sources:
    def __init__(self) -> None:
        self._writers: dict[object, int | Replay] = {}

    def of(self, storage: object) -> int | Replay:
        found = self._writers.get(storage, NO_SOURCE)
        # Weights are written once and read for ever, so reading keeps an entry too.
        self.set(storage, found)
        return found

    def set(self, storage: object, source: int | Replay) -> None:
        self._writers.pop(storage, None)
        self._writers[storage] = source
        if len(self._writers) > MOST_STORAGES:
            self._writers.pop(next(iter(self._writers)), None)

    def replay(self, trace: Trace, place: OpPlace) -> None:
        found = ((self.of(storage), kind) for storage, kind in trace.inputs.items())
        inputs = [(0, NO_SOURCE if isinstance(at, Replay) else at, kind, 0) for at, kind in found]
        replay = Replay(place, inputs)
        for storage in trace.outputs:
            self.set(storage, replay)
