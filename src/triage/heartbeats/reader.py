"""A trial's heartbeats, read piece by piece from streams that may still be growing."""

from collections.abc import Mapping

from triage.heartbeats.accumulator import Accumulator
from triage.heartbeats.overrides import Overrides
from triage.heartbeats.printed_values import with_printed_values
from triage.model.heartbeats import Heartbeats
from triage.text.source import Source

# A piece and the arrays made from it stay in the processor's cache.
_PIECE = 1 << 20
_MOST_GROWTH = 1024.0


class HeartbeatReader:
    """One thread polls and takes snapshots; a snapshot may go to any other."""

    def __init__(self, sources: Mapping[str, Source], overrides: Overrides) -> None:
        self._sources = dict(sources)
        self._overrides = overrides
        self._accumulator = Accumulator(list(sources), overrides)
        self._read = dict.fromkeys(sources, 0)
        self._sizes = dict.fromkeys(sources, 0)
        self._final: Heartbeats | None = None
        self._measure()

    @property
    def bytes_read(self) -> int:
        return sum(self._read.values())

    @property
    def bytes_total(self) -> int:
        """The size of the streams at the last poll."""
        return sum(self._sizes.values())

    def poll(self, budget: int = 8 << 20, is_hurried: bool = False) -> bool:
        """Reads about `budget` bytes at most, and says whether more are waiting.

        `is_hurried` is for a flood of output: lines that cannot be heartbeats are then passed over.
        """
        self._measure()
        return self._read_up_to(budget, is_hurried)

    def finish(self, is_hurried: bool = False, reads_values: bool = True) -> None:
        """Reads all the rest. A last line needs no newline."""
        self._measure()
        self._read_up_to(1 << 62, is_hurried)
        self._accumulator.finish()
        if reads_values:
            self._final = with_printed_values(self._accumulator.snapshot(), self._sources)

    def snapshot(self) -> Heartbeats:
        """The same object for as long as nothing has changed."""
        return self._final or self._accumulator.snapshot()

    def _measure(self) -> None:
        # Last to first, so that a record written to two streams is seldom seen only in the less preferred.
        for stream in reversed(self._sources):
            self._sizes[stream] = max(self._sources[stream].size(), self._read[stream])

    def _read_up_to(self, budget: int, is_hurried: bool) -> bool:
        while waiting := [stream for stream, size in self._sizes.items() if self._read[stream] < size]:
            if budget <= 0:
                return True
            # Taking the stream that is furthest behind keeps copies of a record close together.
            stream = min(waiting, key=lambda name: self._read[name] / self._sizes[name])
            budget -= self._read_piece(stream, min(budget, _PIECE), is_hurried)
            if self._accumulator.line_numbers.were_just_found:
                self._accumulator = Accumulator(list(self._sources), self._overrides, has_line_numbers=True)
                self._read = dict.fromkeys(self._sources, 0)
        return False

    def _read_piece(self, stream: str, length: int, is_hurried: bool) -> int:
        offset, size = self._read[stream], self._sizes[stream]
        data = self._sources[stream].read(offset, min(length, size - offset))
        if data:
            self._read[stream] += len(data)
            self._accumulator.feed(stream, data, min(size / self._read[stream], _MOST_GROWTH), is_hurried)
        else:
            self._sizes[stream] = offset
        return len(data)
