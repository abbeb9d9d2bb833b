"""One thing that `shrink` makes smaller, and the values of it that are worth a trial."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from triage.search.posterior import Floats, Integers
from triage.text.settings import setting_words

_STEPS_PER_SCALE = 32
# Round values are likelier to run at all, so one wins if it tells nearly as much.
_PER_FACTOR_OF_TWO = 1.025


@dataclass(frozen=True)
class Factor:
    name: str
    # Simplest first. The last is the value that is known to fail.
    values: tuple[str, ...] | range

    def index(self, value: str) -> int:
        return self.values.index(int(value)) if isinstance(self.values, range) else self.values.index(value)

    def value(self, index: int) -> str:
        return str(self.values[index])

    def words(self, index: int) -> str:
        return setting_words(self.name, self.value(index), self.values)


@dataclass(frozen=True)
class Grid:
    """Indices up to one that fails. Each stands for those after the one before it, up to itself."""

    indices: Integers
    # The chance of each being the boundary, if the factor matters. The first is 0.
    prior: Floats
    preference: Floats


@lru_cache(maxsize=256)
def grid(factor: Factor, top: int) -> Grid:
    """Every index just below `top`, and ever fewer further down, where passes have less left to rule out."""
    values = factor.values
    is_range = isinstance(values, range) and values.step == 1
    first = int(values[0]) if is_range else 0
    steps = 2 ** np.arange(top.bit_length() + 1)[:, None]
    multiples = ((first + top) // steps - np.arange(_STEPS_PER_SCALE)) * steps - first
    indices = np.unique(np.clip(multiples, 0, top))
    # A boundary is as likely to be spread evenly as on a log scale.
    below = (indices / (len(values) - 1) + np.log1p(indices) / np.log(len(values))) / 2
    numbers = indices + first
    roundness = np.log2(np.minimum(np.maximum(numbers & -numbers, 1), 4 * (top - indices) + 1))
    return Grid(indices, np.diff(below, prepend=0), _PER_FACTOR_OF_TWO ** (roundness * is_range))
