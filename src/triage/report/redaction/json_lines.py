"""Fits a replacement into the JSON that a line holds, so that the JSON stays valid."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from triage.report.redaction.finders import JSON_STRING

# The keys and events that give a record its meaning.
CONTRACT_WORDS = frozenset(
    {"ev", "i", "ms", "t", "digest", "MISMATCH", "case", "rank", "table", "ok", "text"}
    | {"open", "captured", "iter", "done", "closed", "result", "finding"}
)
# A shorter number is a figure, not somebody's account or PIN.
SHORTEST_PRIVATE_NUMBER = 6

_TOKEN = re.compile(JSON_STRING + rb"|-?\d[\d.eE+-]*")
_CHARACTER = re.compile(rb"\\u[0-9a-fA-F]{4}|\\.|[\xc0-\xff][\x80-\xbf]*")
_DECODER = json.JSONDecoder(strict=False)


class Piece(NamedTuple):
    start: int
    end: int
    # It replaces a number, so the stand-in needs quotes.
    quoted: bool = False


class JsonLine:
    def __init__(self, line: bytes, is_json: bool) -> None:
        """`is_json` is for a line of a JSON file, which need not be a whole value."""
        self._line = line
        self._start, self._end = (0, len(line)) if is_json else _json_within(line)
        self._tokens = [token.span() for token in _TOKEN.finditer(line, self._start, self._end)]
        self._ends = [end for _, end in self._tokens]

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        """The parts of a range that can be replaced: text around the JSON, and the insides of its strings."""
        if start < self._start:
            yield Piece(start, min(end, self._start))
        for position in range(bisect_right(self._ends, start), len(self._tokens)):
            if self._tokens[position][0] >= end:
                break
            yield from self._piece_of_token(position, start, end)
        if end > self._end:
            yield Piece(max(start, self._end), end)

    def _piece_of_token(self, position: int, start: int, end: int) -> Iterator[Piece]:
        first, last = self._tokens[position]
        token = self._line[first:last]
        if token.startswith(b'"'):
            start, end = max(start, first + 1), min(end, last - 1)
            if start < end and not self._is_contract_word(position):
                yield self._whole_characters(first, last, start, end)
        elif start <= first and last <= end and token.isdigit() and len(token) >= SHORTEST_PRIVATE_NUMBER:
            is_figure = position > 0 and self._is_contract_word(position - 1)
            if not is_figure:
                yield Piece(first, last, quoted=True)

    def _is_contract_word(self, position: int) -> bool:
        first, last = self._tokens[position]
        return last - first < 12 and self._line[first + 1 : last - 1].decode("latin-1") in CONTRACT_WORDS

    def _whole_characters(self, first: int, last: int, start: int, end: int) -> Piece:
        for character in _CHARACTER.finditer(self._line, first, min(last, end + 6)):
            start = character.start() if character.start() < start < character.end() else start
            end = character.end() if character.start() < end < character.end() else end
        return Piece(start, end)


class JsonLines:
    """Splits ranges, which come in order, at line ends and then fits them to each line's JSON."""

    def __init__(self, data: bytes, is_json: bool) -> None:
        self._data, self._is_json = data, is_json
        self._start = self._end = -1
        self._line = JsonLine(b"", False)

    def pieces(self, start: int, end: int) -> list[Piece]:
        pieces = []
        while start < end:
            if start > self._end:
                self._enter(start)
            offset, stop = self._start, min(end, self._end)
            if end > self._end:
                # A backslash may continue the line.
                stop = start + len(self._data[start:stop].removesuffix(b"\r").removesuffix(b"\\"))
            if start < stop:
                within = self._line.pieces(start - offset, stop - offset)
                pieces += [Piece(first + offset, last + offset, quoted) for first, last, quoted in within]
            start = self._end + 1
        return pieces

    def _enter(self, position: int) -> None:
        self._start = self._data.rfind(b"\n", 0, position) + 1
        end = self._data.find(b"\n", position)
        self._end = len(self._data) if end < 0 else end
        self._line = JsonLine(self._data[self._start : self._end], self._is_json)


def _json_within(line: bytes) -> tuple[int, int]:
    """Where the line's JSON starts and ends; an empty range at the line's end if it has none."""
    # Latin-1 keeps offsets the same in bytes and in text.
    text = line.decode("latin-1")
    for start in (0 if text.startswith("[") else -1, text.find("{")):
        if start >= 0:
            try:
                return start, _DECODER.raw_decode(text, start)[1]
            except (ValueError, RecursionError):
                continue
    return len(line), len(line)
