"""Some rows of a series as a series of their own, which shares the columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.rows import DIGEST, MISMATCH
from triage.heartbeats.series.builder import NO_TEXT, OTHER_HASHES_SHOWN
from triage.model.heartbeats import Columns, DigestGroup, Mismatch, Series, TextColumn


def part_of(series: Series, start: int, stop: int) -> Series:
    whole, rows = series.columns, slice(start, stop)
    i = whole.i[rows]
    texts = {key: _part_of_text(text, start, stop) for key, text in whole.texts.items()}
    texts = {key: text for key, text in texts.items() if text.values}
    digests = texts.get(DIGEST, NO_TEXT)
    return replace(
        series,
        count=len(i),
        last=int(i[-1]),
        advances=1 + int(np.count_nonzero(i[1:] != i[:-1])),
        digests=_groups(digests, i),
        mismatch=_first_mismatch(texts[MISMATCH], digests, i) if MISMATCH in texts else None,
        other_hashes={
            key: text.values[:OTHER_HASHES_SHOWN]
            for key, text in texts.items()
            if key not in (DIGEST, MISMATCH)
        },
        columns=Columns(
            i, whole.ms[rows], whole.t[rows], whole.offset[rows], digests.rows, digests.codes, texts
        ),
    )


def _part_of_text(text: TextColumn, start: int, stop: int) -> TextColumn:
    """Its values are numbered afresh, in the order that they come."""
    inside = slice(*np.searchsorted(text.rows, (start, stop)))
    used, firsts = np.unique(text.codes[inside], return_index=True)
    used = used[np.argsort(firsts)]
    renumbered = np.zeros(len(text.values), np.int32)
    renumbered[used] = np.arange(len(used))
    values = tuple(text.values[code] for code in used.tolist())
    return TextColumn(text.rows[inside] - start, renumbered[text.codes[inside]], values)


def _groups(digests: TextColumn, i: NDArray[np.int64]) -> tuple[DigestGroup, ...]:
    _, firsts, counts = np.unique(digests.codes, return_index=True, return_counts=True)
    return tuple(map(DigestGroup, digests.values, counts.tolist(), i[digests.rows[firsts]].tolist()))


def _first_mismatch(expected: TextColumn, digests: TextColumn, i: NDArray[np.int64]) -> Mismatch:
    row = expected.rows[0]
    codes = digests.codes[digests.rows == row]
    return Mismatch(int(i[row]), expected.values[0], digests.values[codes[0]] if len(codes) else None)
