"""The fast path's unit: lines that equal a known one in all but their digits and hashes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.overrides import MILLISECONDS_PER
from triage.heartbeats.parse.coerce import as_number, as_time
from triage.heartbeats.parse.schema import Schema
from triage.heartbeats.rows import NO_COUNTER, Rows, SeriesKey, Timing

# One row a line, one column a byte.
Lines = NDArray[np.uint8]

_DECIMAL = re.compile(rb"\d+(?:\.\d+)?")
_FLOAT = re.compile(rb"-?\d{1,40}(?:\.\d+)?(?:[eE][-+]?\d\d?)?")
# Up to here the digits are an exact float64, so one division rounds as float() does.
_EXACT_DIGITS = 15
# Unix time to the microsecond.
_CLOCK_WIDTH = 17


@dataclass(frozen=True, eq=False)
class LineTemplate:
    example: bytes
    # One for each counter of the line. Chatter has none.
    readers: tuple[ColumnReader, ...]
    # Each byte lies in lowest..lowest + spread.
    lowest: NDArray[np.uint8]
    spread: NDArray[np.uint8]
    # Columns whose bytes are no single range, and a table of the bytes they allow.
    word_columns: NDArray[np.intp]
    word_bytes: NDArray[np.bool_]

    @property
    def is_iteration(self) -> bool:
        return any(not reader.schema.kind.is_inferred for reader in self.readers)

    def matches(self, lines: Lines) -> NDArray[np.bool_]:
        # Subtraction wraps, so a byte below its range also comes out too large.
        is_outside = (lines - self.lowest) > self.spread
        # As a string, a row of False is empty. That is quicker to find out than `any` along short rows.
        is_match = np.asarray(_strings(is_outside.view(np.uint8)) == b"")
        if len(self.word_columns):
            is_match &= self.word_bytes.take(lines[:, self.word_columns]).all(axis=1)
        return is_match


@dataclass(frozen=True, eq=False)
class ColumnReader:
    """Reads one counter, and the fields that go with it, from lines that fit a template."""

    example: bytes
    schema: Schema
    series_key_of: Callable[[bytes], SeriesKey]
    # Columns that tell one series from another.
    label_columns: NDArray[np.intp]
    numbers: dict[str, slice]
    hashes: dict[str, slice]

    def read(self, lines: Lines, offsets: NDArray[np.int64]) -> Iterator[tuple[SeriesKey, Rows]]:
        hashes = {name: _strings(lines[:, where]).astype(object) for name, where in self.hashes.items()}
        rows = Rows(
            offsets, self._counters(lines), self._times(lines), self._floats(lines, "t", as_time), hashes
        )
        labels = _strings(lines[:, self.label_columns]) if len(self.label_columns) else None
        if labels is None or (labels == labels[0]).all():
            yield self._labelled(rows, lines[-1].tobytes())
            return
        order = np.argsort(labels, kind="stable")
        labels = labels[order]
        for members in np.split(order, np.flatnonzero(labels[1:] != labels[:-1]) + 1):
            yield self._labelled(rows.take(members), lines[members[-1]].tobytes())

    def _labelled(self, rows: Rows, last_line: bytes) -> tuple[SeriesKey, Rows]:
        if where := self.numbers.get("end"):
            rows = replace(rows, end=self.schema.counter(last_line[where].decode()))
        return self.series_key_of(last_line if len(self.label_columns) else self.example), rows

    def _counters(self, lines: Lines) -> NDArray[np.int64]:
        if "i" not in self.numbers:
            return np.full(len(lines), NO_COUNTER)
        if self.schema.is_decimal:
            return np.round(self._floats(lines, "i", float) * 1e6).astype(np.int64)
        return self._digits(lines, self.numbers["i"])

    def _times(self, lines: Lines) -> NDArray[np.float64]:
        schema, where = self.schema, self.numbers.get("ms")
        if where is not None and schema.timing == Timing.CLOCK:
            return self._clock(lines, where)
        if where is not None and schema.is_rate:
            rates = self._floats(lines, "ms", as_number)
            return 1000 / np.where(rates == 0, np.nan, rates)
        return self._floats(lines, "ms", schema.milliseconds, MILLISECONDS_PER[schema.unit])

    def _clock(self, lines: Lines, where: slice) -> NDArray[np.float64]:
        seconds = np.zeros(len(lines))
        for part in re.finditer(rb"\d+(?:[.,](\d+))?", self.example[where]):
            columns = slice(
                where.start + part.start(), where.start + min(part.end(), part.start() + _CLOCK_WIDTH)
            )
            decimals = len(part[1] or b"") - max(len(part[0]) - _CLOCK_WIDTH, 0)
            seconds = 60 * seconds + self._digits(lines, columns) / 10.0**decimals
        return np.round(1000 * seconds, 3)

    def _floats(
        self, lines: Lines, name: str, read: Callable[[str], float], scale: float = 1.0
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
        """The number that the digits of these columns spell, points and commas aside."""
        text = self.example[where]
        powers = iter(range(len(text.translate(None, b".,")) - 1, -1, -1))
        weights = [0 if byte in b".," else 10 ** next(powers) for byte in text]
        # Integers keep BLAS out of it, whose threads would spin.
        number: NDArray[np.int64] = np.einsum("ij,j->i", lines[:, where], np.array(weights, np.int64))
        return number - ord("0") * sum(weights)


def _strings(columns: Lines) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(columns).view(f"S{columns.shape[1]}")[:, 0]
