"""The fast path's unit: lines that equal a known one in all but their digits and hashes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.overrides import MILLISECONDS_PER
from triage.heartbeats.parse.coerce import as_milliseconds, as_time
from triage.heartbeats.parse.schema import Schema
from triage.heartbeats.rows import NO_COUNTER, Rows, SeriesKey

# One row a line, one column a byte.
Lines = NDArray[np.uint8]

_DECIMAL = re.compile(rb"\d+(?:\.\d+)?")
_FLOAT = re.compile(rb"-?\d{1,40}(?:\.\d+)?(?:[eE][-+]?\d\d?)?")
# Up to here the digits are an exact float64, so one division rounds as float() does.
_EXACT_DIGITS = 15


@dataclass(frozen=True, eq=False)
class LineTemplate:
    example: bytes
    schema: Schema
    series_key_of: Callable[[bytes], SeriesKey]
    # Each byte lies in lowest..lowest + spread.
    lowest: NDArray[np.uint8]
    spread: NDArray[np.uint8]
    # Columns whose bytes are no single range, and a table of the bytes they allow.
    word_columns: NDArray[np.intp]
    word_bytes: NDArray[np.bool_]
    label_columns: NDArray[np.intp]
    numbers: dict[str, slice]
    hashes: dict[str, slice]

    def matches(self, lines: Lines) -> NDArray[np.bool_]:
        # Subtraction wraps, so a byte below its range also comes out too large.
        is_outside = (lines - self.lowest) > self.spread
        # As a string, a row of False is empty. That is quicker to find out than `any` along short rows.
        is_match = np.asarray(_strings(is_outside.view(np.uint8)) == b"")
        if len(self.word_columns):
            is_match &= self.word_bytes.take(lines[:, self.word_columns]).all(axis=1)
        return is_match

    def read(self, lines: Lines, offsets: NDArray[np.int64]) -> Iterator[tuple[SeriesKey, Rows]]:
        scale = MILLISECONDS_PER[self.schema.unit]
        counter = self.numbers.get("i")
        rows = Rows(
            offsets,
            self._digits(lines, counter) if counter else np.full(len(lines), NO_COUNTER),
            self._floats(lines, "ms", scale, lambda text: as_milliseconds(text, scale)),
            self._floats(lines, "t", 1.0, as_time),
            {name: _strings(lines[:, where]).astype(object) for name, where in self.hashes.items()},
        )
        if not len(self.label_columns):
            yield self.series_key_of(self.example), rows
            return
        labels = _strings(lines[:, self.label_columns])
        order = np.argsort(labels, kind="stable")
        labels = labels[order]
        for members in np.split(order, np.flatnonzero(labels[1:] != labels[:-1]) + 1):
            yield self.series_key_of(lines[members[0]].tobytes()), rows.take(members)

    def _floats(
        self, lines: Lines, name: str, scale: float, read: Callable[[str], float]
    ) -> NDArray[np.float64]:
        where = self.numbers.get(name)
        if where is None:
            return np.full(len(lines), np.nan)
        text = self.example[where]
        if _DECIMAL.fullmatch(text) and len(text.replace(b".", b"")) <= _EXACT_DIGITS:
            return self._digits(lines, where) / float(10 ** len(text.partition(b".")[2])) * scale
        strings = _strings(lines[:, where]).tolist()
        if _FLOAT.fullmatch(text):
            return np.fromiter(map(float, strings), np.float64, len(strings)) * scale
        return np.array([read(string.decode()) for string in strings], np.float64)

    def _digits(self, lines: Lines, where: slice) -> NDArray[np.int64]:
        """The number that the digits of these columns spell, the decimal point aside."""
        text = self.example[where]
        powers = iter(range(len(text.replace(b".", b"")) - 1, -1, -1))
        weights = [0 if byte == ord(".") else 10 ** next(powers) for byte in text]
        # Integers keep BLAS out of it, whose threads would spin.
        number: NDArray[np.int64] = np.einsum("ij,j->i", lines[:, where], np.array(weights, np.int64))
        return number - ord("0") * sum(weights)


def _strings(columns: Lines) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(columns).view(f"S{columns.shape[1]}")[:, 0]
