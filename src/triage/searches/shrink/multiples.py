"""Sizes that fail by divisibility, which a search for a threshold would misread."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from triage.analysis.stats.distributions import log_beta
from triage.model.search import Factor
from triage.searches.engine import Count
from triage.searches.shrink.grid import Numbers, numbers_of
from triage.searches.shrink.standing import Point

_DIVISORS = (2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64, 128, 256)
# At these chances, passes on multiples earn a closer look, and are believed.
_SUSPECTED, _BY_CHANCE = 0.05, 0.002
_RANDOM_SIZES = 8


def chance_of_passes(passes: int, failing: Count) -> float:
    """Returns the chance of so many passes in a row, at the rate of a setting that has failed."""
    failed, passed = failing.failed, failing.passed + 0.5
    return math.exp(log_beta(failed, passed + passes) - log_beta(failed, passed))


def is_unlike(clean: Count, failing: Count) -> bool:
    """Tells whether a setting has only passed, and too often for it to have the other's rate."""
    return not clean.failed and chance_of_passes(clean.passed, failing) < _BY_CHANCE


@dataclass(frozen=True)
class Sizes:
    """The trials of one numeric factor while the others were at the answer or above it."""

    numbers: Numbers
    answer: int
    original: int
    counts: Mapping[int, Count]

    def owed_below(self, rate: float) -> Iterator[tuple[int, int]]:
        """Yields smaller levels that may fail all the same, each with the passes that it needs."""
        size, log_pass = self.numbers.at(self.answer), math.log(1.001 - rate)
        # The size below may pass only because it is round.
        if self.answer > 1 and any((size - 1) % divisor == 0 for divisor in _DIVISORS):
            yield self.answer - 2, math.ceil(math.log(_SUSPECTED) / log_pass)
        # Elsewhere the next larger size shows whether only multiples fail.
        for divisor in _DIVISORS if self.answer == self.original else ():
            if size % divisor == 0 and divisor < self.answer:
                yield self.answer - divisor, math.ceil(math.log(_BY_CHANCE) / log_pass)
        draw = random.Random(self.answer)
        for _ in range(_RANDOM_SIZES):
            level = int(self.answer * math.sqrt(draw.random()))
            yield level - (level > 0 and self.numbers.at(level) % 2 == 0), 1

    def spared_multiple(self) -> tuple[int, int | None] | None:
        """Returns the least number whose multiples alone seem to pass, and a level to try if unsure."""
        for divisor in _DIVISORS if self.common_divisor() == 1 else ():
            own = {level: count for level, count in self.counts.items() if self._divides(divisor, level)}
            total = _total([count for level, count in own.items() if level > self.answer])
            if not total.passed or any(count.failed for count in own.values()):
                continue
            others = [
                count for level, count in self.counts.items() if level >= self.answer and level not in own
            ]
            failing = _total(others)
            if chance_of_passes(total.passed, failing) >= _SUSPECTED:
                continue
            if any(is_unlike(count, self.counts[self.answer]) for count in others):
                continue
            # An odd multiple tells it from twice the number.
            above = range(self.answer + 1, min(self.answer + 2 * divisor, self.original) + 1)
            odd = [
                level for level in above if self._divides(divisor, level) > self._divides(2 * divisor, level)
            ]
            if odd:
                passed = own.get(odd[0], Count()).passed
                is_sure = is_unlike(total, failing) and chance_of_passes(passed, failing) < _SUSPECTED
                return divisor, None if is_sure else odd[0]
        return None

    def common_divisor(self) -> int:
        return math.gcd(*(self.numbers.at(level) for level, count in self.counts.items() if count.failed))

    def _divides(self, divisor: int, level: int) -> bool:
        return self.numbers.at(level) % divisor == 0


def sizes_of(
    factors: Sequence[Factor], position: int, answer: Point, counts: Mapping[Point, Count]
) -> Sizes | None:
    """Returns None unless the factor is a range of many numbers."""
    factor = factors[position]
    if (numbers := numbers_of(factor)) is None:
        return None
    by_level: dict[int, Count] = {}
    for point, count in counts.items():
        if all(at == position or level >= answer[at] for at, level in enumerate(point)):
            by_level[point[position]] = _total([by_level.get(point[position], Count()), count])
    return Sizes(numbers, answer[position], factor.size - 1, by_level)


def _total(counts: Sequence[Count]) -> Count:
    return Count(sum(count.failed for count in counts), sum(count.passed for count in counts))
