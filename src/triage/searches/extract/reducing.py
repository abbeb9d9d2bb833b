"""Grows a program until it fails, and then shrinks it. It asks for each trial, and is sent the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, TypeVar

from triage.analysis.stats.proportions import clean_trials_needed
from triage.searches.extract.program import LEAST_SIZE, Program
from triage.searches.extract.public_calls import with_public_call

T = TypeVar("T")
Trials = Generator[Any, Any, T]

_GROWTH = 4
_CERTAIN = ("error", "nan", "inaccurate")
_MOST_TRIALS_TO_FAIL = 20
# Each try of a hang costs a stall and a reset, so a trace that is short already stays whole.
_SHORT_TRACE = 4
# How many changes of each kind are tried.
_MOST_DROPS, _MOST_TENSORS, _MOST_SIZES, _MOST_SIZES_AT_A_HANG = 60, 8, 8, 3
_FEW_ELEMENTS, _TILE = 256, 32
# With so many different results in one process, another process is all but sure to give two.
_MANY_RESULTS = 8


class Result(NamedTuple):
    # 0 unless it failed in the same way. For bits, how many different results it gave.
    strength: int
    words: str = ""


class Reducer:
    def __init__(self, symptom: str, rate: float, run: Callable[[Program, str], Trials[Result]]) -> None:
        """`rate` is how often the original fails. `run` runs a program once, for the stated purpose."""
        self._symptom, self._run, self.rate = symptom, run, rate
        # The simplest that fails so far, and that one before its sizes were lowered.
        self.best: Program | None = None
        self.full_size: Program | None = None
        self._result = Result(0)
        self._tried: list[Program] = []

    def reduce(self, programs: Iterable[Program]) -> Trials[None]:
        for program in programs:
            if self.best is None:
                yield from self._grow(program)
        if self.best is None:
            return
        yield from self._drop_ops()
        yield from self._try(with_public_call(self._best), "with the public function")
        yield from self._make_up_data()
        self.full_size = self.best
        if self._best.can_be_reshaped:
            yield from self._try(self._best.contiguous(), "with contiguous tensors")
            self.full_size = self.best
            yield from self._lower_sizes()

    @property
    def _best(self) -> Program:
        assert self.best is not None
        return self.best

    def _grow(self, program: Program) -> Trials[None]:
        steps = program.steps
        if self._symptom == "bits" and not program.trace and program.can_be_reshaped:
            # Most such ops need none of their particulars, and this one trial then saves four.
            simplest = with_public_call(program.with_steps(steps[-1:]))
            simplest = simplest.made_up(simplest.saved).contiguous()
            if (
                result := (yield from self._run(simplest, "the op on made-up data"))
            ).strength >= _MANY_RESULTS:
                self.best, self._result, self.rate = simplest, result, 1.0
                return
        if self._symptom == "inaccurate":
            # The error is the op's own.
            steps = steps[-1:]
        count = len(steps) if program.trace else 1
        # A race may stay away from one process, even if the original's only trial had it.
        is_sure = self.rate == 1 and self._symptom in _CERTAIN
        tries = 1 if is_sure else min(max(clean_trials_needed(self.rate), 2), _MOST_TRIALS_TO_FAIL)
        while True:
            grown = program.with_steps(steps[-count:])
            for _ in range(tries):
                purpose = "the op alone" if count == 1 else f"{len(grown.steps)} ops"
                if (result := (yield from self._run(grown, purpose))).strength:
                    self.best, self._result = grown, result
                    yield from self._measure(is_sure or result.strength >= _MANY_RESULTS)
                    return
            if count >= len(steps):
                return
            count *= _GROWTH

    def _measure(self, is_sure: bool) -> Trials[None]:
        """Estimate the rate of the first program that fails, from trials until it has failed twice more."""
        failed = trials = 0
        while not is_sure and failed < 2 and trials < _MOST_TRIALS_TO_FAIL:
            failed += bool((yield from self._run(self._best, "again, for its rate")).strength)
            trials += 1
        self.rate = (failed + 1) / (trials + 1)

    def _try(self, program: Program, purpose: str, needs_same_words: bool = False) -> Trials[bool]:
        """Keep a change if the failure still comes nearly as often."""
        if program == self.best or program in self._tried:
            return False
        self._tried.append(program)
        is_clear = self._symptom in _CERTAIN or self._result.strength >= _MANY_RESULTS
        needed = 3 if self.rate < 1 else 1 if is_clear else 2
        passes_left = math.ceil(needed * (1 - self.rate) / self.rate * 1.5)
        least = min(self._result.strength, _MANY_RESULTS)
        while needed:
            result = yield from self._run(program, purpose)
            if result.strength >= least and (result.words == self._result.words or not needs_same_words):
                needed -= 1
            elif (passes_left := passes_left - 1) < 0:
                return False
        self.best, self._result = program, self._result._replace(words=result.words)
        return True

    def _drop_ops(self) -> Trials[None]:
        """Drop ever smaller runs of ops. At a hang on ttnn, the last op is as much a guess as the others."""
        program = self._best
        pinned = 0 if program.trace or (program.is_ttnn and self._symptom == "hang") else 1
        fewest = _SHORT_TRACE if program.trace else 1
        length, most = len(program.steps), len(self._tried) + _MOST_DROPS
        while length > 1:
            length, start = (length + 1) // 2, 0
            while start < len(steps := self._best.steps) - pinned and len(steps) > fewest:
                rest = steps[:start] + steps[min(start + length, len(steps) - pinned) :]
                if len(self._tried) >= most:
                    return
                if not (rest and (yield from self._try(self._best.with_steps(rest), "with fewer ops"))):
                    start += length

    def _make_up_data(self) -> Trials[None]:
        saved = self._best.saved
        if not (yield from self._try(self._best.made_up(saved), "on made-up data", True)):
            for storage in saved[:_MOST_TENSORS]:
                yield from self._try(self._best.made_up([storage]), "on less of its data", True)

    def _lower_sizes(self) -> Trials[None]:
        """For each length, from the largest, bisect how often it can be halved."""
        left = _MOST_SIZES_AT_A_HANG if self._symptom == "hang" else _MOST_SIZES
        for size in self._best.sizes:
            whole = self._best
            if max(tensor.elements for tensor in whole.inputs) <= _FEW_ELEMENTS:
                return
            halves = [size >> times for times in range(1, size.bit_length()) if size >> times >= LEAST_SIZE]
            halves = [half for half in halves if not whole.is_ttnn or half % _TILE == 0]
            while halves and left:
                middle, left = len(halves) // 2, left - 1
                purpose = f"with {halves[middle]:,} in place of {size:,}"
                is_kept = yield from self._try(whole.resized(size, halves[middle]), purpose)
                halves = halves[middle + 1 :] if is_kept else halves[:middle]
