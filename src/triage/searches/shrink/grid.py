"""The levels of a factor that are worth a trial, also where it has a billion."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from triage.model.search import Factor
from triage.searches.posterior import Floats, Integers

# A factor with at most so many values is a list, of which every value is as likely to run.
LIST_SIZE = 12
_STEPS_PER_SCALE = 32
# Round numbers are likelier to run at all, so one wins if it tells nearly as much.
_PER_FACTOR_OF_TWO = 1.025


@dataclass(frozen=True)
class Grid:
    """Levels up to one that fails. Each stands for those after the one before it, up to itself."""

    levels: Integers
    # The chance of each being the boundary, if the factor matters. The first is 0.
    prior: Floats
    preference: Floats
    # The number that level 0 would be, if the values are many numbers that count up by one.
    first: int | None


@lru_cache(maxsize=256)
def grid(factor: Factor, top: int) -> Grid:
    """Every level just below `top`, and ever fewer further down, where passes have less left to rule out."""
    size, value = factor.size, factor.value(top)
    is_counted = size > LIST_SIZE and value.isdecimal() and len(value) < 19
    first = int(value) - top if is_counted else 0
    steps = 2 ** np.arange(top.bit_length() + 1)[:, None]
    multiples = ((first + top) // steps - np.arange(min(_STEPS_PER_SCALE, top + 1))) * steps - first
    levels = np.array(sorted({0, *np.clip(multiples, 0, top).ravel().tolist()}))
    # A boundary is as likely to be spread evenly as on a log scale.
    below = (levels / (size - 1) + np.log1p(levels) / np.log(size)) / 2
    numbers = levels + first
    roundness = np.log2(np.minimum(np.maximum(numbers & -numbers, 1), 4 * (top - levels) + 1))
    preference = _PER_FACTOR_OF_TWO ** (roundness * is_counted)
    return Grid(levels, np.diff(below, prepend=0), preference, first if is_counted else None)
