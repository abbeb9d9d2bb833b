"""Lines of a stream by number, for streams too large to hold or to index line by line."""

import re
from bisect import bisect_left

from triage.text.sanitize import printable
from triage.text.source import Source

LONGEST_SHOWN = 4096
CUT_MARK = " … [cut]"

_BLOCK = 64 << 10
_SEARCH_BLOCK = 1 << 20
_TAIL_LIMIT = 16 << 20
_FIRST_LINE = re.compile(rb"[^\r\n]+(?P<cr>\r[^\r\n])|[^\r\n]*(?:\n|\r[\s\S])")
_BAR = re.compile(rb"%\||\d%\s*\r|[=#>.]{5}|\xe2[\x94\x96]")
_CURSOR_UP = b"\x1b[A"


class _TerminalLines:
    """A Source in which a newline ends just those lines that a terminal keeps. Every offset stays true."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._ends_lines_with_cr: bool | None = None

    def size(self) -> int:
        return self._source.size()

    def read(self, offset: int, length: int) -> bytes:
        if self._ends_lines_with_cr is None and (end := _FIRST_LINE.match(self._source.read(0, _BLOCK))):
            self._ends_lines_with_cr = bool(end["cr"]) and not _BAR.search(end[0])
        back = min(offset, len(_CURSOR_UP))
        data = self._source.read(offset - back, length + back)
        if self._ends_lines_with_cr:
            return data[back:].replace(b"\r", b"\n")
        # An inner bar goes down a line, redraws itself and comes up again.
        return data.replace(_CURSOR_UP + b"\n", _CURSOR_UP + b"\r")[back:]


class LineIndex:
    """Counts the newlines of each block. One thread may poll while others read."""

    def __init__(self, source: Source) -> None:
        self._source = _TerminalLines(source)
        # Newlines before each whole block. Append-only, and filled before `_extent` moves past it.
        self._newlines_before = [0]
        # Bytes, newlines and lines so far: one tuple, so that a reader never sees half an update.
        self._extent = (0, 0, 0)

    @property
    def count(self) -> int:
        """Lines so far, with a last one that has no newline yet."""
        return self._extent[2]

    def poll(self, budget: int = 64 << 20) -> bool:
        """Indexes about `budget` more bytes, and says whether more are waiting."""
        size = self._source.size()
        end, newlines, _ = self._extent
        stop = min(size, end + budget)
        while end < stop:
            data = self._source.read(end, min(_BLOCK - end % _BLOCK, stop - end))
            if not data:
                return False
            end += len(data)
            newlines += data.count(b"\n")
            if end % _BLOCK == 0:
                self._newlines_before.append(newlines)
            self._extent = (end, newlines, newlines + (not data.endswith(b"\n")))
        return end < size

    def lines(self, first: int, count: int) -> list[str]:
        """Up to `count` lines from number `first`, which counts from 0, ready to show."""
        end, newlines, total = self._extent
        number, stop = max(first, 0), min(first + count, total)
        shown: list[str] = []
        while number < stop:
            start = self._start_of(number)
            data = self._source.read(start, min(_BLOCK, end - start))
            whole = data.split(b"\n", stop - number)[:-1]
            if not whole:
                line_end = self._start_of(number + 1) - 1 if number < newlines else end
                whole = [self._visible_part(data, start, line_end)]
            shown += map(_shown, whole)
            number += len(whole)
        return shown

    def line_at(self, offset: int) -> int:
        """The line that holds a byte; the last line for a byte that is not indexed yet."""
        end, _, total = self._extent
        block, within = divmod(max(min(offset, end), 0), _BLOCK)
        line = self._newlines_before[block] + self._source.read(block * _BLOCK, within).count(b"\n")
        return max(min(line, total - 1), 0)

    def search(self, text: str, from_line: int, backwards: bool = False) -> int | None:
        """The nearest line that holds `text` in any case, `from_line` itself included. It does not wrap."""
        end, newlines, total = self._extent
        if not text or (from_line < 0 if backwards else from_line >= total):
            return None
        if backwards:
            span = (0, self._start_of(from_line + 1) if from_line < newlines else end)
        else:
            span = (self._start_of(max(from_line, 0)), end)
        starts = range(*span, _SEARCH_BLOCK)
        # Blocks overlap, so that a match across their border is found.
        length = _SEARCH_BLOCK + 4 * len(text)
        for start in reversed(starts) if backwards else starts:
            found = _newlines_before(self._source.read(start, min(length, span[1] - start)), text, backwards)
            if found is not None:
                return self.line_at(start) + found
        return None

    def _start_of(self, line: int) -> int:
        if line == 0:
            return 0
        block = bisect_left(self._newlines_before, line) - 1
        data = self._source.read(block * _BLOCK, _BLOCK)
        rest = data.split(b"\n", line - self._newlines_before[block])[-1]
        return block * _BLOCK + len(data) - len(rest)

    def _visible_part(self, head: bytes, start: int, end: int) -> bytes:
        """Of a line that may be huge: its end if it is a progress bar, else its start."""
        if end - start > len(head):
            tail = self._source.read(end - _BLOCK, _BLOCK)
            if b"\r" in tail.rstrip():
                return tail
        return head


def last_lines(source: Source, count: int) -> list[str]:
    """The last lines of a stream, ready to show, without reading the rest."""
    if count <= 0:
        return []
    source, size, length = _TerminalLines(source), source.size(), _BLOCK
    while True:
        start = max(size - length, 0)
        data = source.read(start, size - start)
        lines = data.removesuffix(b"\n").rsplit(b"\n", count) if data else []
        if len(lines) > count or start == 0:
            return [_shown(line) for line in lines[-count:]]
        if length >= _TAIL_LIMIT:
            return [_shown(line) for line in ["… ".encode() + lines[0], *lines[1:]]]
        length *= 4


def _newlines_before(data: bytes, text: str, backwards: bool) -> int | None:
    """How many newlines come before the first match, or before the last one."""
    if text.isascii():
        data, needle = data.lower(), text.lower().encode()
    else:
        data, needle = data.decode(errors="replace").lower().encode(), text.lower().encode(errors="replace")
    at = data.rfind(needle) if backwards else data.find(needle)
    return None if at < 0 else data.count(b"\n", 0, at)


def _shown(line: bytes) -> str:
    # A progress bar redraws itself after each carriage return: the last drawing is what a terminal shows.
    line = line.replace(_CURSOR_UP, b"").rstrip(b"\r\b").rpartition(b"\r")[2]
    text = printable(line[: 4 * LONGEST_SHOWN].decode(errors="replace"))
    is_cut = len(text) > LONGEST_SHOWN or len(line) > 4 * LONGEST_SHOWN
    return text[:LONGEST_SHOWN] + CUT_MARK if is_cut else text
