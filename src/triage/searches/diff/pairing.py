"""Pairs each of the port's values with one of the reference's: by value, or else by its place among those."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from triage.ops.log.model import Column
from triage.searches.diff.values import Values

# Unrelated tensors lie at 1.41. Short ones come closer by chance, so they must be nearer than this.
_FARTHEST, _LONG = 0.7, 128
# Both programs go through a model in about the same order, so a long run is searched near the latest pairs.
_BLOCK, _WINDOW, _SCOUTS = 256, 2048, 8
_MOST_ANCHORS, _MOST_REACHED = 4, 48
# A term this much larger than the other, such as a mask, hides that one's error.
_SWAMPS = 100
_OF_A_NAN = 10.0
TINY = 16


@dataclass(frozen=True, eq=False)
class Pairs:
    """For each of the port's values: the reference's row or -1, its own row, and their relative distance."""

    theirs: list[int]
    ours: list[int]
    error: list[float]
    # The reference's value, or -1.
    partner: list[int]
    # For each of the reference's values, whether one of the port's is near it.
    is_claimed: list[bool]


def pair(reference: Values, port: Values) -> Pairs:
    rows, distances, is_claimed = _nearest_rows(reference, port)
    errors = np.where(
        rows >= 0, distances / np.maximum(np.append(reference.row_norm, 1)[rows], 1e-300), np.inf
    )
    ours = np.lexsort((errors, port.value_of_row))[port.first_row]
    partner = np.append(reference.value_of_row, -1)[rows[ours]]
    pairs = Pairs(
        rows[ours].tolist(), ours.tolist(), errors[ours].tolist(), partner.tolist(), is_claimed.tolist()
    )
    for value, other in enumerate(pairs.partner):
        # Folded weights look like the reference's own.
        is_prepared = other >= 0 and reference.is_given[other] and not port.is_given[value]
        if is_swamped(port, value) or (is_prepared and pairs.error[value] > port.eps[value]):
            pairs.partner[value] = -1
    _pair_by_place(reference, port, pairs)
    for value in np.flatnonzero(port.records["figures"][port.first_row, -1] > 0).tolist():
        if pairs.partner[value] >= 0 and not reference.has_nan(pairs.partner[value]):
            pairs.error[value] = _OF_A_NAN
    return pairs


def is_swamped(values: Values, value: int) -> bool:
    if values.family[value] not in ("add", "mask"):
        return False
    terms = (source for source in values.sources[value] if not values.is_given[source])
    return any(0 < _SWAMPS * values.rms[source] < values.rms[value] for source in terms)


def is_reordering(reference: Values, other: int, port: Values, value: int) -> bool:
    """Tell whether two values may be the same numbers in another order: they have one sum and one norm."""
    norm, total = reference.norm[other], reference.total(other)
    slack = max(port.eps[value], reference.eps[other]) * 2 * norm
    if not port.is_given[value]:
        slack = 3 * slack + port.eps[value] * abs(total)
    return (
        port.count[value] >= TINY
        and max(abs(port.norm[value] - norm), abs(port.total(value) - total)) <= slack
    )


def _nearest_rows(reference: Values, port: Values) -> tuple[Column, Column, Column]:
    nearest, distances = np.full(len(port.records), -1), np.zeros(len(port.records))
    is_claimed = np.zeros(len(reference), bool)
    by_count = _rows_by_count(reference)
    for count, rows in _rows_by_count(port).items():
        candidates, centre = by_count.get(count, rows[:0]), 0
        limit = _FARTHEST * min(count / _LONG, 1) ** 0.5
        for block in np.array_split(rows, len(rows) // _BLOCK + 1) if len(candidates) else ():
            ours = port.buckets[block].astype(float)
            window, gaps, is_near = _search(reference, candidates, centre, ours, limit)
            if len(candidates) > _WINDOW and is_near.mean() < 0.5:
                scouts = ours[~is_near][:: (~is_near).sum() // _SCOUTS + 1]
                found = _search(reference, candidates, _scout(reference, candidates, scouts), ours, limit)
                window, gaps, is_near = max((window, gaps, is_near), found, key=lambda one: one[2].sum())
            best = window[gaps.argmin(1)]
            nearest[block[is_near]] = best[is_near]
            distances[block] = np.linalg.norm(ours - reference.buckets[best], axis=1)
            # The reference may have computed one value several times.
            ties = gaps <= (gaps.min(1) + 1e-9 * reference.row_norm[best] ** 2)[:, None]
            is_claimed[reference.value_of_row[window[ties[is_near].any(0)]]] = True
            if is_near.any():
                centre = int(np.searchsorted(candidates, np.median(best[is_near])))
            centre += len(block) * len(candidates) // len(rows)
    return nearest, distances, is_claimed


def _rows_by_count(values: Values) -> dict[int, Column]:
    rows = np.flatnonzero((values.records["count"] > 0) & (values.row_norm > 0))
    rows = rows[np.argsort(values.records["count"][rows], kind="stable")]
    counts, starts = np.unique(values.records["count"][rows], return_index=True)
    return dict(zip(counts.tolist(), np.split(rows, starts[1:]), strict=False))


def _search(
    reference: Values, candidates: Column, centre: int, ours: Column, limit: float
) -> tuple[Column, Column, Column]:
    """Return the rows around `centre`, their squared distances from ours, and which of ours are near one."""
    start = max(min(centre - _WINDOW // 2, len(candidates) - _WINDOW), 0)
    window = candidates[start : start + _WINDOW]
    theirs = reference.buckets[window].astype(float)
    gaps = ours @ (-2 * theirs.T)
    gaps += np.einsum("ij,ij->i", theirs, theirs)
    gaps += np.einsum("ij,ij->i", ours, ours)[:, None]
    return window, gaps, gaps.min(1) < (limit * reference.row_spread[window[gaps.argmin(1)]]) ** 2


def _scout(reference: Values, candidates: Column, scouts: Column) -> int:
    """Return where a few of our rows lie among all candidates, by their first buckets."""
    theirs, ours = reference.buckets[candidates, :32], scouts[:, :32].astype(np.float32)
    with np.errstate(all="ignore"):
        gaps = (theirs**2).sum(1) - 2 * ours @ theirs.T
        closeness = np.nan_to_num(gaps.min(1) / (ours**2).sum(1))
    return int(gaps.argmin(1)[closeness.argmin()])


def _pair_by_place(reference: Values, port: Values, pairs: Pairs) -> None:
    """Pair what is too far off for a pair by value with what the reference made from the same values."""
    by_value = [*pairs.partner]
    is_paired = [other >= 0 for other in by_value]
    is_lost = port.lost(is_paired)
    roots = defaultdict[int, list[int]](list)
    for other in reversed([*_free_roots(reference, pairs.is_claimed)]):
        roots[reference.count[other]].append(other)
    our_roots = set(_free_roots(port, is_paired))

    def is_free(other: int, start: int) -> bool:
        """An op that changes nothing, such as adding a bias of zeros, is claimed along with its input."""
        return not pairs.is_claimed[other] or reference.norm[other] == reference.norm[start]

    @cache
    def reached(start: int) -> list[int]:
        """Return the unclaimed values that follow from one, with no claimed result on the way."""
        found = [start]
        for at in found:
            onward = (reader for reader in reference.readers[at][:_MOST_REACHED] if reader not in found)
            found += [
                reader for reader in onward if is_free(reader, start) or reference.family[reader] == "move"
            ]
            if len(found) > _MOST_REACHED:
                break
        return sorted(other for other in found[1:] if is_free(other, start))

    anchors: list[list[int]] = []
    for value, sources in enumerate(port.sources):
        anchors.append([value] if by_value[value] >= 0 else [])
        if anchors[value]:
            continue
        near = sorted({anchor for source in sources for anchor in anchors[source]})
        anchors[value] = ([anchor for anchor in near if not port.is_given[anchor]] or near)[-_MOST_ANCHORS:]
        family, count = port.family[value], port.count[value]
        if value in our_roots:
            others = roots[count][-_MOST_REACHED:][::-1]
        elif family == "move":
            others = [by_value[source] for source in sources if by_value[source] >= 0]
        else:
            others = [other for anchor in anchors[value] for other in reached(by_value[anchor])]
            alike = [other for other in others if reference.family[other] == family]
            is_any = not alike and is_lost[value] and count >= TINY and not port.is_given[value]
            others = [other for other in others if reference.family[other] != "move"] if is_any else alike
        rows_by_count = port.forms(value)
        others = [other for other in others if reference.count[other] in rows_by_count]
        if (
            not others
            or is_swamped(port, value)
            or any(is_reordering(reference, other, port, value) for other in others)
        ):
            continue
        rows, ours = reference.first_row[others], [rows_by_count[reference.count[other]] for other in others]
        gaps = np.linalg.norm(reference.buckets[rows] - port.buckets[ours].astype(float), axis=1)
        if (errors := gaps / np.maximum(reference.row_norm[rows], 1e-30)).min() < np.inf:
            best = 0 if errors.min() > 1 else int(errors.argmin())
            pairs.partner[value] = others[best]
            pairs.error[value] = float(errors[best]) if port.norm[value] or not errors[best] else 1.0
            pairs.theirs[value], pairs.ours[value] = int(rows[best]), ours[best]
            anchors[value] = []
            if value in our_roots:
                roots[count].remove(others[best])


def _free_roots(values: Values, is_paired: list[bool]) -> Iterator[int]:
    """Yield the inputs and weights that have no pair, and that something is computed from."""
    is_used = [False] * len(values)
    for value in reversed(range(len(values))):
        is_used[value] = any(
            is_used[reader] or not values.is_given[reader] for reader in values.readers[value]
        )
    for value, sources in enumerate(values.sources):
        if not sources and is_used[value] and not is_paired[value] and not values.is_constant(value):
            yield value
