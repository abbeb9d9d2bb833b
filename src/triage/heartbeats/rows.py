"""Iterations on their way from lines to a series: one at a time, and in columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_COUNTER = -(1 << 63)
DIGEST = "digest"
MISMATCH = "MISMATCH"


class Confidence(IntEnum):
    """How sure it is that a line is an iteration. A script that prints two kinds is read by the surer."""

    ANNOUNCED = 0  # Running iteration 3
    TABULAR = 1  # {"width": 512, "latency_ms": 12.5}
    UNCOUNTED = 2  # {"latency_ms": 12.5}
    TEXT = 3  # Iteration 3: 12.5 ms
    COUNTED = 4  # {"step": 3, "dt": 0.0125}
    NATIVE = 5
    PATTERN = 6


# With fewer lines than this, they are a summary or a table of results rather than a loop.
FEWEST_LINES = {Confidence.UNCOUNTED: 2, Confidence.TABULAR: 100}


class Total(IntEnum):
    """Whether a time is a running total, not one iteration's duration."""

    NO = 0
    MAYBE = 1
    YES = 2


class SeriesKey(NamedTuple):
    """What keeps the iterations of one stream apart."""

    confidence: Confidence
    case: str | None
    rank: str | None


class Iteration(NamedTuple):
    series_key: SeriesKey
    i: int
    ms: float
    t: float
    # Hashes by key. They stay bytes until a value proves to be new, which few do.
    texts: Mapping[str, bytes]


@dataclass(frozen=True, eq=False)
class Rows:
    """Iterations of one series. A column of `texts` holds None in the rows that lack that hash."""

    offset: NDArray[np.int64]
    i: NDArray[np.int64]
    ms: NDArray[np.float64]
    t: NDArray[np.float64]
    texts: Mapping[str, NDArray[np.object_]]

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, index: NDArray[np.intp] | slice) -> Rows:
        texts = {key: column[index] for key, column in self.texts.items()}
        return Rows(self.offset[index], self.i[index], self.ms[index], self.t[index], texts)


def rows_from(offsets: Sequence[int], iterations: Sequence[Iteration]) -> Rows:
    _, i, ms, t, texts = zip(*iterations, strict=True)
    keys = {key: None for row in texts for key in row}
    return Rows(
        np.array(offsets, np.int64),
        np.array(i, np.int64),
        np.array(ms, np.float64),
        np.array(t, np.float64),
        {key: np.array([row.get(key) for row in texts], object) for key in keys},
    )


def joined(parts: Sequence[Rows]) -> Rows:
    keys = dict.fromkeys(key for part in parts for key in part.texts)
    return Rows(
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.i for part in parts]),
        np.concatenate([part.ms for part in parts]),
        np.concatenate([part.t for part in parts]),
        {key: np.concatenate([text_column(part, key) for part in parts]) for key in keys},
    )


def text_column(rows: Rows, key: str) -> NDArray[np.object_]:
    return rows.texts[key] if key in rows.texts else np.empty(len(rows), object)


def in_stream_order(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    rows = joined(parts)
    return rows.take(np.argsort(rows.offset, kind="stable"))


def present(column: NDArray[np.object_]) -> NDArray[np.intp]:
    """The rows of a text column that hold a value. No value is empty."""
    return np.flatnonzero(column)
