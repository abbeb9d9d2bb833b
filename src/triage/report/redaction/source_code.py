"""Finds the strings and comments of a program: the only places where a guess may change it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

Syntax = Literal["text", "json", "python", "c"]

_SHORT_STRINGS = rb""""(?P<double>(?:[^"\\\n]|\\\r?.)*)"|'(?P<single>(?:[^'\\\n]|\\\r?.)*)'"""
# A regex, since `tokenize` stops at the first error, and a frame's source is a single line.
_TEXTS = {
    "python": re.compile(
        rb"#(?P<comment>[^\r\n]*)"
        rb'|"""(?P<long_double>(?:[^"\\]|\\.|"(?!""))*)"""'
        rb"|'''(?P<long_single>(?:[^'\\]|\\.|'(?!''))*)'''|" + _SHORT_STRINGS,
        re.DOTALL,
    ),
    "c": re.compile(rb"//(?P<comment>[^\r\n]*)|/\*(?P<block>.*?)(?:\*/|\Z)|" + _SHORT_STRINGS, re.DOTALL),
}
_F_PREFIX = re.compile(rb"\b(?:[fFtT][rR]?|[rR][fFtT])\Z")
_FIELD = re.compile(rb"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}")


def syntax_of(name: str, head: bytes) -> Syntax:
    suffix = name.rpartition(".")[2].lower()
    if suffix in ("py", "pyi", "pyw", "pyx") or re.match(rb"#![^\n]*(python|uv run)", head):
        return "python"
    if suffix in ("c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hpp"):
        return "c"
    return "json" if suffix == "json" else "text"


class SourceCode:
    def __init__(self, data: bytes, syntax: Syntax) -> None:
        self._data = data
        self._texts = [text for found in _TEXTS[syntax].finditer(data) for text in _texts_in(found)]
        self._ends = [end for _, end in self._texts]

    def text_end(self, position: int) -> int | None:
        """The end of the string or comment that holds `position`, or None in code."""
        at = bisect_right(self._ends, position - 1)
        return self._ends[at] if at < len(self._texts) and self._texts[at][0] <= position else None

    def texts_within(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        for at in range(bisect_right(self._ends, start), len(self._texts)):
            first, last = self._texts[at]
            if first >= end:
                return
            if first < last:
                yield max(first, start), min(last, end)

    def words(self) -> set[bytes]:
        """Its names and numbers."""
        starts, ends = [0, *self._ends], [*(start for start, _ in self._texts), len(self._data)]
        code = b" ".join(self._data[start:end] for start, end in zip(starts, ends, strict=True))
        return set(re.findall(rb"\w+", code))


def _texts_in(found: re.Match[bytes]) -> Iterator[tuple[int, int]]:
    """The fields of an f-string are code."""
    start, end = found.span(found.lastindex or 0)
    is_f_string = _F_PREFIX.search(found.string, max(found.start() - 2, 0), found.start())
    if is_f_string and found.lastgroup != "comment":
        for field in _FIELD.finditer(found.string, start, end):
            yield start, field.start()
            start = field.end()
    yield start, end
