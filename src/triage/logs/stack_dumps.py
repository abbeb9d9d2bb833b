"""Finds the faulthandler dumps inside a bare log, in the bytes that are being read anyway."""

from bisect import bisect_left
from functools import lru_cache

from triage.model.stacks import Stack, parse_dumps
from triage.text.source import Source

_MARK = b"(most recent call first)"
# A dump's header lies before its first mark, and its frames after its last.
_BEFORE, _AFTER = 400, 32 << 10
_LONGEST_STRETCH = 1 << 20
# There is a mark for each thread, and one dump has up to a hundred.
_MOST_MARKS = 256
_MOST_STRETCHES = 12


class DumpFinder:
    """A Source that passes another's bytes through, for a reader that goes from start to end."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._overlap = b""
        self._marks: list[int] = []
        self._dumps_in = lru_cache(2 * _MOST_STRETCHES)(self._parse)

    def size(self) -> int:
        return self._source.size()

    def read(self, offset: int, length: int) -> bytes:
        data = self._source.read(offset, length)
        # The reader may start over.
        del self._marks[bisect_left(self._marks, offset) :]
        if (at := (self._overlap + data[: len(_MARK) - 1]).find(_MARK)) >= 0:
            self._marks.append(offset - len(self._overlap) + at)
        # One byte is found much faster than a phrase, and most logs of heartbeats have no bracket.
        at = data.find(_MARK) if b"(" in data else -1
        while at >= 0:
            self._marks.append(offset + at)
            at = data.find(_MARK, at + 1)
        self._overlap = (self._overlap + data[1 - len(_MARK) :])[1 - len(_MARK) :]
        return data

    def dumps_between(self, start: int, end: int) -> list[Stack]:
        """In order. Of very many, the last ones."""
        marks = self._marks[bisect_left(self._marks, start) : bisect_left(self._marks, end)]
        stretches: list[tuple[int, int]] = []
        for mark in marks[-_MOST_MARKS:]:
            begins = mark - _BEFORE
            if stretches and begins <= stretches[-1][1]:
                begins = stretches.pop()[0]
            stretches.append((max(begins, start, mark - _LONGEST_STRETCH), min(mark + _AFTER, end)))
        stretches = stretches[-_MOST_STRETCHES:]
        stacks = [stack for stretch in stretches for stack in self._dumps_in(*stretch)]
        # Where earlier marks were left out, the first dump may lack its start.
        is_cut = len(stacks) > 1 and marks[0] < stretches[0][0] and stacks[0].header is None
        return stacks[is_cut:]

    def _parse(self, start: int, end: int) -> list[Stack]:
        return parse_dumps(self._source.read(start, end - start).decode(errors="replace"))
