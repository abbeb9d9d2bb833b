"""A loop whose line sometimes has other fields, told from the banners that only repeat its number."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triage.heartbeats.rows import Rows, in_stream_order
from triage.heartbeats.series.builder import rows_of, series_from
from triage.model.heartbeats import Series

_LOWEST, _HIGHEST = -(1 << 62), 1 << 62


def with_variants(loop: Series, variants: Sequence[tuple[Series, bool]]) -> Series:
    """Each variant comes with whether it is a banner. It adds only the numbers that the loop lacks."""
    parts = [rows for series, is_banner in variants if len(rows := _missing_rows(loop, series, is_banner))]
    if not parts:
        return loop
    extra = in_stream_order(parts)
    extra = extra.take(np.flatnonzero(np.diff(extra.i, prepend=_LOWEST)))
    return series_from(in_stream_order([rows_of(loop), extra]), loop)


def _missing_rows(loop: Series, variant: Series, is_banner: bool) -> Rows:
    ours, theirs = loop.columns.i, variant.columns.i
    places = np.searchsorted(loop.columns.offset, variant.columns.offset)
    has_before, has_after = places > 0, places < len(ours)
    at_after = np.minimum(places, len(ours) - 1)
    before = np.where(has_before, ours[places - 1], _LOWEST)
    after = np.where(has_after, ours[at_after], _HIGHEST)
    # Where the loop starts over, the gap is open at both ends.
    is_missing = np.where(
        before < after, (before < theirs) & (theirs < after), (before < theirs) | (theirs < after)
    )
    is_missing &= (theirs != before) & (loop.columns.offset[at_after] != variant.columns.offset)
    if is_banner:
        # It counts only in the very place of a line of the loop.
        stride = np.median(np.diff(ours[-100:])) if len(ours) > 1 else 0
        is_missing &= has_before & (theirs == before + stride)
    rows = rows_of(variant).take(np.flatnonzero(is_missing))
    # Digests are merged apart, since none may be lost.
    return replace(rows, texts={})
