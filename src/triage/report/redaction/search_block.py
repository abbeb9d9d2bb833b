"""Bytes under search, with an index that spares most finders a pass over them."""

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from triage.report.redaction.source_code import SourceCode, Syntax

COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")

_DIGITS = b"0123456789"
_LARGE = 32 << 10
# The table of triples costs about as much as this many searches.
_SEARCHES_BEFORE_TABLE = 8


class SearchBlock:
    def __init__(self, data: bytes, syntax: Syntax = "text") -> None:
        self._data = data
        self.code = SourceCode(data, syntax) if syntax in ("python", "c") else None
        self._searches = 0

    @property
    def data(self) -> bytes:
        return self._data

    @cached_property
    def lowered(self) -> bytes:
        return self.data.lower()

    @cached_property
    def distinct_lines(self) -> bytes:
        """Without their digits, most lines of a log are repeats."""
        return b"\n".join(set(self.data.translate(None, _DIGITS).split(b"\n")))

    def may_hold(self, needle: bytes) -> bool:
        """In upper or lower case."""
        if len(self._data) < _LARGE:
            return needle.lower() in self.lowered
        self._searches += 1
        parts = needle.translate(None, _DIGITS).lower().split(b"\n")
        if len(self._index) < _LARGE or self._searches <= _SEARCHES_BEFORE_TABLE:
            return all(part in self._index for part in parts)
        triples = (part[at : at + 3] for part in parts for at in range(len(part) - 2))
        return all(self._has_triple[int.from_bytes(triple, "little")] for triple in triples)

    @cached_property
    def _index(self) -> bytes:
        return self.distinct_lines.lower()

    @cached_property
    def _has_triple(self) -> NDArray[np.bool_]:
        words = np.ndarray((len(self._index) - 2,), "<u4", self._index + b"\0", strides=(1,))
        found = np.zeros(1 << 24, np.bool_)
        found[words & 0xFFFFFF] = True
        return found


class Uncoloured(SearchBlock):
    """A block without its colour codes. Removing them is slow, so it waits until a finder must look."""

    def __init__(self, coloured: SearchBlock) -> None:
        super().__init__(coloured.data)
        self._coloured = coloured

    @cached_property
    def data(self) -> bytes:
        return COLOUR.sub(b"", self._coloured.data)

    @cached_property
    def distinct_lines(self) -> bytes:
        return COLOUR.sub(b"", self._coloured.distinct_lines)
