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
    """How sure it is that a line is an iteration. Below ANNOUNCED, only a rising number shows that."""

    SIDE = 0  # Loading shards 2/4, or retry 7: a sign of life, but never the loop
    RISING = 1  # served 1200 requests
    FRACTION = 2  # 7 / 500, or batch 7
    BAR = 3  # 45%|####5     | 45/100
    STEP = 4  # step: 3  loss: 8.7
    ANNOUNCED = 5  # Running iteration 3
    TABULAR = 6  # {"width": 512, "latency_ms": 12.5}
    UNCOUNTED = 7  # {"latency_ms": 12.5}
    TEXT = 8  # Iteration 3: 12.5 ms
    COUNTED = 9  # {"step": 3, "dt": 0.0125}
    NATIVE = 10
    PATTERN = 11


# With fewer lines than this, they are a summary or a table of results rather than a loop.
FEWEST_LINES = {Confidence.UNCOUNTED: 2, Confidence.TABULAR: 100}


class Timing(IntEnum):
    """What a line's time is."""

    DURATION = 0
    # A running total if it also grows in step with the counter, as `train_time` may.
    TOTAL_IF_PROPORTIONAL = 1
    # A running total if it keeps rising, as `elapsed` may.
    TOTAL_IF_RISING = 2
    TOTAL = 3
    # The time of day, in the column `ms`.
    CLOCK = 4
    # The time of day, in the column `t`.
    TIMESTAMP = 5


class LineKind(NamedTuple):
    """Lines that are alike enough for their counters to be one."""

    confidence: Confidence
    # The word that names the counter, in lower case.
    label: str = ""
    # How many numbers follow the counter, and whether the line speaks of validation or saving.
    figures: int = 0
    is_banner: bool = False
    has_clock: bool = False
    # What a bar or a fraction counts up to, which tells it from another.
    end: int | None = None

    @property
    def is_inferred(self) -> bool:
        return self.confidence < Confidence.ANNOUNCED


class SeriesKey(NamedTuple):
    """What keeps the iterations of one stream apart."""

    kind: LineKind
    case: str | None
    rank: str | None


class Iteration(NamedTuple):
    series_key: SeriesKey
    i: int
    ms: float
    t: float
    # Hashes by key. They stay bytes until a value proves to be new, which few do.
    texts: Mapping[str, bytes]
    # The 500 of `7/500`.
    end: int | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """Iterations of one series. A column of `texts` holds None, never b"", where a row lacks that hash."""

    offset: NDArray[np.int64]
    i: NDArray[np.int64]
    ms: NDArray[np.float64]
    t: NDArray[np.float64]
    texts: Mapping[str, NDArray[np.object_]]
    # What the counter of the last row counts up to.
    end: int | None = None

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, index: NDArray[np.intp] | slice) -> Rows:
        texts = {key: column[index] for key, column in self.texts.items()}
        return Rows(self.offset[index], self.i[index], self.ms[index], self.t[index], texts, self.end)


def rows_from(offsets: Sequence[int], iterations: Sequence[Iteration]) -> Rows:
    _, i, ms, t, texts, ends = zip(*iterations, strict=True)
    keys = {key: None for row in texts for key in row}
    return Rows(
        np.array(offsets, np.int64),
        np.array(i, np.int64),
        np.array(ms, np.float64),
        np.array(t, np.float64),
        {key: np.array([row.get(key) for row in texts], object) for key in keys},
        ends[-1],
    )


def joined(parts: Sequence[Rows]) -> Rows:
    keys = dict.fromkeys(key for part in parts for key in part.texts)
    return Rows(
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.i for part in parts]),
        np.concatenate([part.ms for part in parts]),
        np.concatenate([part.t for part in parts]),
        {key: np.concatenate([text_column(part, key) for part in parts]) for key in keys},
        max(parts, key=lambda part: part.offset[-1] if len(part) else -1).end,
    )


def text_column(rows: Rows, key: str) -> NDArray[np.object_]:
    return rows.texts[key] if key in rows.texts else np.empty(len(rows), object)


def in_stream_order(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    rows = joined(parts)
    return rows.take(np.argsort(rows.offset, kind="stable"))
