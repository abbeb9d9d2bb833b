"""Fisher's exact test over several tables at once, such as one for each card (Birch 1964).

With each table's margins fixed, the first group's failures in it are hypergeometric, and their sum has
the convolution of those distributions. Tables are never pooled, so a difference between them shows nothing.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from triage.analysis.stats.proportions import Rate, fisher_p

Table = tuple[Rate, Rate]

# Outcomes that are equally likely must not be told apart by rounding.
_TIE = 1 + 1e-7


def stratified_p(tables: Sequence[Table]) -> float:
    """Two-sided: the weight of all sums that are no likelier than this one."""
    if len(tables) == 1:
        return fisher_p(*tables[0])
    chances, seen = _distribution(tables)
    return min(float(chances[chances <= chances[seen] * _TIE].sum()) * _TIE, 1.0)


def excess_p(tables: Sequence[Table]) -> float:
    """One-sided: the chance of at least so many failures in the first group."""
    chances, seen = _distribution(tables)
    return min(float(chances[seen:].sum()), 1.0)


def excess(tables: Sequence[Table]) -> float:
    """The first group's failures, less those to be expected if the groups were alike."""
    return sum(
        one.failed - (one.failed + other.failed) * one.valid / (one.valid + other.valid)
        for one, other in tables
        if one.valid
    )


def _distribution(tables: Sequence[Table]) -> tuple[NDArray[np.float64], int]:
    each = (_hypergeometric(one.valid, other.valid, one.failed + other.failed) for one, other in tables)
    return reduce(np.convolve, each, np.ones(1)), sum(one.failed for one, _ in tables)


@lru_cache(maxsize=256)
def _hypergeometric(one: int, other: int, failures: int) -> NDArray[np.float64]:
    """The chances of 0, 1, ... of the failures falling among the `one` trials."""
    every = _log_choose(one + other, failures)
    logs = (_log_choose(one, k) + _log_choose(other, failures - k) for k in range(min(one, failures) + 1))
    return np.array([math.exp(each - every) for each in logs])


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if k <= n else -math.inf
