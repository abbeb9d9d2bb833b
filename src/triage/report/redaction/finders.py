"""The ways to find private text in a block of bytes: by value, by shape, or by a user's pattern."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from triage.report.redaction.search_block import SearchBlock
from triage.text.errors import UserError
from triage.text.sanitize import one_line

JSON_STRING = rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
# A word also starts after an escape or a colour code, though those end in a letter or digit.
_ENDS_BEFORE_A_WORD = (
    rb"\\[nrt]",
    rb"\\u[0-9a-f]{4}",
    rb"%[0-9a-fA-F]{2}",
    rb"[\[;]\d\dm",
    rb"[\[;]\dm",
    rb"\[m",
)
_ELLIPSES = ("…".encode(), rb"\u2026", b"...")
_SHORTEST_PART = 8
# A shorter value is replaced only beside its label.
SHORTEST_VALUE = 6
_HASH_BITS = 24

# Where the context of a find starts, then where the private text starts and ends.
Found = tuple[int, int, int]


Search = Callable[[SearchBlock], Iterable[Found]]


@dataclass(frozen=True, eq=False)
class Finder:
    # For the list of what was replaced, so it never holds the text itself.
    what: str
    # A "guess" rests on the words around a value, which mean nothing in a binary file.
    kind: Literal["secret", "guess", "pattern", "name"]
    search: Search
    # None numbers the stand-ins, so that different values stay different.
    stand_in: str | None = None
    # A known value has one number however it is spelled.
    value: bytes | None = None
    # Where it is all that `search` does. The home folder may be on every line, and `re.sub` is fastest.
    regex: bytes | None = None


class Redaction(NamedTuple):
    start: int
    end: int
    # The start of the label or other text that it was known by.
    context: int
    finder: Finder
    # Outside the strings and comments of a program.
    in_code: bool = False


def finds(block: SearchBlock, finder: Finder) -> Iterator[Redaction]:
    """In a program, a guess is replaced only within strings and comments."""
    for context, start, end in finder.search(block):
        if block.code is None or finder.kind == "pattern" or finder.value:
            yield Redaction(start, end, context, finder)
        elif (texts := list(block.code.texts_within(start, end))) or finder.kind == "guess":
            yield from (Redaction(first, last, context, finder) for first, last in texts)
        else:
            yield Redaction(start, end, context, finder, in_code=True)


def word_start(literal: bytes, within: bytes = rb"A-Za-z0-9") -> bytes:
    """A regex for `literal` at a word's start. The literal comes first, which `re` searches for fastest."""
    text = re.escape(literal)
    after_escape = b"|".join(b"(?<=%s%s)" % (before, text) for before in _ENDS_BEFORE_A_WORD)
    return b"%s(?:(?<![%s]%s)|%s)" % (text, within, text, after_escape)


def by_regex(needle: bytes, regex: bytes, any_case: bool = False) -> Search:
    """Every match holds `needle`. The last group that matched is the private part, else all of it."""

    def search(block: SearchBlock) -> Iterator[Found]:
        if block.may_hold(needle):
            # Compiled at first need: most never are, and a command's start-up would pay for all.
            for found in re.finditer(regex, block.lowered if any_case else block.data):
                yield found.start(), *found.span(found.lastindex or 0)

    return search


def by_value(value: bytes) -> Search:
    """Also finds a value that was cut short, as by a reason's ellipsis or the end of a growing file."""
    head = value[:_SHORTEST_PART]

    def search(block: SearchBlock) -> Iterator[Found]:
        if not block.may_hold(head):
            return
        data = block.data
        start = data.find(head)
        while start >= 0:
            yield from _value_at(data, start, value)
            start = data.find(head, start + 1)

    return search


def by_values(values: set[bytes]) -> Search:
    """As `by_value`, for any number of values in one pass. It looks only where the head of one stands."""
    ordered, lengths = sorted(values), set(map(len, values))
    heads = b"".join(value[:SHORTEST_VALUE].ljust(SHORTEST_VALUE) for value in ordered)
    is_head = np.zeros(1 << _HASH_BITS, np.bool_)
    is_head[_head_hashes(heads)[::SHORTEST_VALUE]] = True

    def search(block: SearchBlock) -> Iterator[Found]:
        data = block.data
        for start in np.flatnonzero(is_head[_head_hashes(data)]).tolist():
            whole = values.intersection(data[start : start + length] for length in lengths)
            # A value that was cut short sorts next to its remains.
            at = bisect_left(ordered, data[start : start + max(lengths)])
            for value in whole or ordered[max(at - 1, 0) : at + 1]:
                if not (value.isdigit() and _is_within_a_number(data, start, start + len(value))):
                    yield from _value_at(data, start, value)

    return search


def _head_hashes(data: bytes) -> NDArray[np.uint64]:
    """Return, for each position, a multiplicative hash of the `SHORTEST_VALUE` bytes from there."""
    words = np.ndarray((len(data),), "<u8", data + bytes(8), strides=(1,))
    heads: NDArray[np.uint64] = words & np.uint64((1 << 8 * SHORTEST_VALUE) - 1)
    return heads * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)


def _is_within_a_number(data: bytes, start: int, end: int) -> bool:
    return data[start - 1 : start].replace(b".", b"0").isdigit() or data[end : end + 1].isdigit()


def _value_at(data: bytes, start: int, value: bytes) -> Iterator[Found]:
    end = start + _common_length(value, data[start : start + len(value)])
    is_cut = end - start >= _SHORTEST_PART and (end == len(data) or data.startswith(_ELLIPSES, end))
    # A frame's function may be the word that a passphrase starts with.
    if end - start == len(value) or (is_cut and not re.fullmatch(rb"[a-z]{,12}", data[start:end])):
        yield start, start, end


def _common_length(whole: bytes, part: bytes) -> int:
    if whole.startswith(part):
        return len(part)
    return next(position for position, byte in enumerate(part) if byte != whole[position])


def pattern_finder(pattern: str, position: int) -> Finder:
    try:
        compiled = re.compile(pattern, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise UserError(
            f"--redact {one_line(pattern, 60)} is no regular expression ({one_line(str(error))}). "
            "Put a backslash before each character that is meant as it stands."
        ) from None
    return Finder(f"matches of --redact pattern {position}", "pattern", partial(_search_pattern, compiled))


def _search_pattern(pattern: re.Pattern[str], block: SearchBlock) -> Iterator[Found]:
    text = block.data.decode(errors="surrogateescape")
    character = byte = 0
    for found in pattern.finditer(text):
        start = byte + len(text[character : found.start()].encode(errors="surrogateescape"))
        character, byte = found.end(), start + len(found[0].encode(errors="surrogateescape"))
        if byte > start:
            yield start, start, byte
    if b"\\" in block.data:
        yield from _search_escaped(pattern, block.data)


def _search_escaped(pattern: re.Pattern[str], data: bytes) -> Iterator[Found]:
    """JSON strings in which escapes hide a match, as `M\\u00fcller` does."""
    for string in re.finditer(JSON_STRING, data):
        if b"\\" in string[0]:
            try:
                meant = json.loads(string[0])
            except ValueError:
                continue
            if _count(pattern, meant) > _count(pattern, string[0][1:-1].decode(errors="replace")):
                yield string.start(), string.start() + 1, string.end() - 1


def _count(pattern: re.Pattern[str], text: str) -> int:
    return sum(bool(found[0]) for found in pattern.finditer(text))
