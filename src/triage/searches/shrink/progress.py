"""Where a `shrink` stands, in words and as a picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triage.analysis.stats.proportions import ALPHA, Rate, fisher_p, percent
from triage.model.search import Belief, Factor, SearchState, SearchStatus
from triage.searches.engine import Count
from triage.searches.posterior import MOST_BINS, binned
from triage.searches.shrink.multiples import is_unlike, sizes_of
from triage.searches.shrink.standing import Point, Standing
from triage.text.humanize import listed, plural
from triage.text.settings import setting_words, with_and_without

# Low, because the rates are compared again after each trial.
_RATES_BY_CHANCE = 0.01


def looks_rarer(answer: Count, original: Count) -> bool:
    return 2 * answer.failed * original.valid <= original.failed * answer.valid


def is_rarer(answer: Count, original: Count) -> bool:
    rates = Rate(answer.failed, answer.valid), Rate(original.failed, original.valid)
    return looks_rarer(answer, original) and fisher_p(*rates) <= _RATES_BY_CHANCE


def _value_words(factor: Factor, level: int) -> str:
    return setting_words(factor.name, factor.value(level), factor.values)


@dataclass(frozen=True)
class ShrinkProgress:
    factors: Sequence[Factor]
    original: Point
    counts: Mapping[Point, Count]
    standing: Standing

    def state(self, status: SearchStatus, trials_left: int) -> SearchState:
        answer = self.standing.base
        doubts = dict(self._doubts())
        # The probability rests on a monotone failure at one rate.
        confidence = None if doubts else min(self.standing.posterior.smallest_probability, 0.999)
        return SearchState(
            status,
            self._text(status, confidence, list(doubts)),
            confidence=confidence,
            values={
                factor.name: factor.value(level) for factor, level in zip(self.factors, answer, strict=True)
            },
            beliefs=tuple(self._belief(factor) for factor in range(len(answer))),
            trials_left=trials_left,
            notes=(*doubts.values(), *self._passed_over()),
        )

    def _text(self, status: SearchStatus, confidence: float | None, doubts: Sequence[str]) -> str:
        answer = self.standing.base
        own, original = self.counts[answer], self.counts[self.original]
        if status != "found":
            subject = "The smallest setting seen to fail so far"
        else:
            subject = "The smallest setting seen to fail" if doubts else "The smallest setting that fails"
        chance = f" (probability {percent(confidence)})" if confidence and status == "found" else ""
        failed = f"it failed in {own.in_trials}"
        if answer == self.original:
            text = f"{subject} is the original, {self._words(answer)}{chance}: {failed}"
        else:
            text = (
                f"{subject} is {self._words(answer)}{chance}: {failed}, and the original in {original.text}"
            )
        return "; ".join([text, *doubts]) + "."

    def _words(self, point: Point) -> str:
        """Among many factors, only those above their simplest value are named."""
        named = [factor for factor, level in enumerate(point) if level or len(point) <= 3]
        if not named:
            return "the simplest value of every factor"
        words = self._with(point, named)
        words = words.removeprefix("with ") if words.startswith("with ") else f"the one {words}"
        words = words.replace(" and without ", ", without ", 1)
        if rest := len(point) - len(named):
            return (
                f"{words}, with {plural(rest, 'other factor')} at {'its' if rest == 1 else 'their'} simplest"
            )
        return words

    def _with(self, point: Point, named: Iterable[int]) -> str:
        return with_and_without([_value_words(self.factors[factor], point[factor]) for factor in named])

    def _change(self, point: Point, before: Point) -> str:
        return self._with(point, (factor for factor, level in enumerate(point) if level != before[factor]))

    def _doubts(self) -> Iterator[tuple[str, str]]:
        """Where the trials contradict the model: a clause, and a sentence with the evidence."""
        answer = self.standing.base
        own, original = self.counts[answer], self.counts[self.original]
        is_above = {point: all(a >= b for a, b in zip(point, answer, strict=True)) for point in self.counts}
        if rules := list(self._rules()):
            yield from rules
        elif clean := [
            point for point, count in self.counts.items() if is_above[point] and is_unlike(count, own)
        ]:
            yield (
                "the failure is not monotone",
                f"The failure is not monotone: the same setting {self._change(clean[0], answer)} is larger, "
                f"yet failed in {self.counts[clean[0]].in_trials}. An untried smaller one may fail too."
                f"{''.join(self._steps_to_try(clean[0]))}",
            )
        beside = [point for point, count in self.counts.items() if count.failed and not is_above[point]]
        if beside := [point for point in beside if self._passed_when_lowered(point)]:
            other = min(beside, key=sum)
            yield (
                "it is not the only way to fail",
                f"The original also fails {self._change(other, self.original)} ({self.counts[other].text}). "
                "So the failure is not monotone in each factor alone: more of one can make up for less of "
                "another.",
            )
        if is_rarer(own, original):
            yield (
                "the failure grows rarer on the way down",
                f"The failure grows rarer on the way down, from {original.in_trials} to {own.text}. "
                "Smaller settings may still fail, too rarely to be seen, "
                "and a larger one shows the failure sooner.",
            )

    def _rules(self) -> Iterator[tuple[str, str]]:
        for position, factor in enumerate(self.factors):
            sizes = sizes_of(self.factors, position, self.standing.base, self.counts)
            if sizes and (spared := sizes.spared_multiple()) and spared[1] is None:
                multiple = spared[0] * sizes.numbers.unit
                yield (
                    f"it fails only if {factor.name} is not a multiple of {multiple}",
                    f"Larger values of {factor.name} that are multiples of {multiple} never failed. "
                    "Look at how the code handles a remainder, such as the last tile or shard.",
                )

    def _steps_to_try(self, clean: Point) -> Iterator[str]:
        answer = self.standing.base
        for position, factor in enumerate(self.factors):
            sizes = sizes_of(self.factors, position, answer, self.counts)
            if sizes and clean[position] != answer[position] and sizes.common_divisor() > 1:
                step, last = sizes.common_divisor() * sizes.numbers.unit, factor.value(factor.size - 1)
                yield (
                    f" Every {factor.name} that failed is a multiple of {step}: "
                    f"try {factor.name}={step}..{last}:{step}."
                )

    def _passed_when_lowered(self, other: Point) -> bool:
        """Whether the answer needs a factor that `other` does without. Until then, it may only be lagging."""
        standing = self.standing
        return any(
            standing.posterior.probabilities(axis)[standing.grids[axis].levels <= other[factor]].sum() < ALPHA
            for axis, factor in enumerate(standing.open)
            if other[factor] < standing.base[factor]
        )

    def _passed_over(self) -> Iterator[str]:
        standing = self.standing
        words = [
            _value_words(self.factors[factor], level)
            for axis, factor in enumerate(standing.open)
            for level in reversed(standing.passed_over(axis))
        ]
        if words:
            yield f"Passed over, because they could not run or kept failing in another way: {listed(words)}."

    def _belief(self, position: int) -> Belief:
        factor, standing = self.factors[position], self.standing
        size = factor.size
        if position in standing.open:
            axis = standing.open.index(position)
            levels, chances = standing.grids[axis].levels, standing.posterior.probabilities(axis)
        else:
            levels, chances = np.array([0]), np.array([1.0])
        return Belief(
            factor.name,
            binned(levels, chances, size),
            first=factor.value(0),
            last=factor.value(size - 1),
            best=factor.value(int(levels[-1])),
            best_probability=float(chances[-1]),
            labels=tuple(map(factor.value, range(size))) if size <= MOST_BINS else (),
        )
