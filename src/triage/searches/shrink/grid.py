"""The levels of a factor that are worth a trial, also where it has a billion."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from triage.model.search import Factor, integers_in
from triage.searches.posterior import Floats, Integers

# A factor with at most so many values is a list, of which every value is as likely to run.
LIST_SIZE = 12
_STEPS_PER_SCALE = 32
# Round numbers are likelier to run at all, so one wins if it tells nearly as much.
_PER_FACTOR_OF_TWO = 1.025


@dataclass(frozen=True)
class Numbers:
    """Values that count up evenly, in units of their step. So 32..1024:32 counts from 1 to 32."""

    first: int
    unit: int = 1

    def at(self, level: int) -> int:
        return self.first + level


def numbers_of(factor: Factor) -> Numbers | None:
    """Returns None unless the values end in a rising range, and are too many for a list."""
    last = integers_in(factor.values[-1])
    if factor.size <= LIST_SIZE or last is None or last.step < 0 or last[-1] % last.step:
        return None
    return Numbers(last[-1] // last.step - (factor.size - 1), last.step)


@dataclass(frozen=True)
class Grid:
    """Levels up to one that fails. Each stands for those after the one before it, up to itself."""

    levels: Integers
    # The chance of each being the boundary, if the factor matters. The first is 0.
    prior: Floats
    preference: Floats
    # The number that level 0 would be, in steps, if the values are many numbers that count up.
    first: int | None


@lru_cache(maxsize=256)
def grid(factor: Factor, top: int, spared: int | None = None) -> Grid:
    """Every level just below `top`, and ever fewer further down, where passes have less left to rule out.

    The multiples of `spared` never fail, so the next larger level takes their place.
    """
    size, counted = factor.size, numbers_of(factor)
    is_counted, first = counted is not None, counted.first if counted else 0
    steps = 2 ** np.arange(top.bit_length() + 1)[:, None]
    multiples = ((first + top) // steps - np.arange(min(_STEPS_PER_SCALE, top + 1))) * steps - first
    if spared:
        multiples += (multiples + first) % spared == 0
    levels = np.array(sorted({0, *np.clip(multiples, 0, top).ravel().tolist()}))
    # A boundary is as likely to be spread evenly as on a log scale.
    below = (levels / (size - 1) + np.log1p(levels) / np.log(size)) / 2
    numbers = levels + first
    roundness = np.log2(np.minimum(np.maximum(numbers & -numbers, 1), 4 * (top - levels) + 1))
    preference = _PER_FACTOR_OF_TWO ** (roundness * is_counted)
    return Grid(levels, np.diff(below, prepend=0), preference, first if is_counted else None)
