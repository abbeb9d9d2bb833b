"""The first bad commit, when a bad commit does not fail every time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triage.analysis.stats.proportions import percent
from triage.model.search import Belief, SearchState, SearchStatus
from triage.searches.bisect.history import History
from triage.searches.engine import Count, Engine, Outcome
from triage.searches.posterior import (
    MOST_BINS,
    Axis,
    Floats,
    Integers,
    Posterior,
    binned,
    chance_to_run,
)
from triage.text.humanize import listed, plural

# That the good end fails too is as likely beforehand as this share of the commits, and a few more.
_GOOD_FAILS_SHARE, _GOOD_FAILS_COMMITS = 0.05, 10
# The answer is tried until it has failed twice, so that it rests on no stray failure, but only so often.
_MOST_TO_CONFIRM = 6
# How many trials one build may be worth.
_REPEATS = (1, 3, 9, 27, 81)


@dataclass(frozen=True)
class _Standing:
    posterior: Posterior
    probabilities: Floats
    skipped: list[int]
    # The earliest failing commit, last, and the skipped commits that no trial can tell from it.
    group: list[int]

    @property
    def probability(self) -> float:
        return min(float(self.probabilities[self.group].sum()), 1.0)


class Bisect(Engine[str]):
    """Only ancestors of the earliest failure are tried, so a fault on two branches is found on one."""

    def __init__(
        self, parents: Mapping[str, Sequence[str]], good: str, bad: str, confidence: float = 0.95
    ) -> None:
        super().__init__(bad, confidence)
        self._good = good
        self._history = History(parents, good, bad)
        size = len(self._history.commits)
        self._prior = np.append(_GOOD_FAILS_SHARE * size + _GOOD_FAILS_COMMITS, np.ones(size - 1)) / size
        self._earliest = size - 1
        self._candidates = self._history.ancestors(self._earliest)
        # The passes of each commit and of its descendants.
        self._passes: Integers = np.zeros(size, np.int64)
        self._failures = 0
        self._with_lost_trials: set[str] = set()
        self._cached: _Standing | None = None

    def _start_name(self) -> str:
        return f"The bad end, {self._short(-1)},"

    def _learn(self, setting: str, outcome: Outcome) -> None:
        number = self._history.numbers[setting]
        self._cached = None
        if outcome == "passed":
            self._passes += self._history.ancestors(number)
        elif outcome == "failed":
            self._failures += 1
            if self._candidates[number]:
                self._earliest, self._candidates = number, self._history.ancestors(number)
        else:
            self._with_lost_trials.add(setting)

    def _has_failed(self) -> bool:
        return bool(self._failures)

    def _posterior(self, passes: Integers) -> Posterior:
        own, sure_passes = self.count(self._history.commits[self._earliest]), int(passes[self._earliest])
        later = Count(self._failures - own.failed, sure_passes - own.passed)
        axis = Axis(self._prior * self._candidates, (passes - sure_passes) * self._candidates, self._earliest)
        return Posterior([axis], own, later)

    def _standing(self) -> _Standing:
        if self._cached is None:
            posterior, history = self._posterior(self._passes), self._history
            skipped = sorted(
                history.numbers[commit] for commit in self._with_lost_trials if self.is_passed_over(commit)
            )
            self._cached = _Standing(posterior, posterior.probabilities(0), skipped, self._group(skipped))
        return self._cached

    def _group(self, skipped: list[int]) -> list[int]:
        hidden = {number for number in skipped if self._candidates[number]} | {self._earliest}
        if len(hidden) == 1:
            return [self._earliest]
        testable = self._candidates.copy()
        testable[list(hidden)] = False
        return sorted(hidden - set(np.flatnonzero(self._history.ancestors_of_any(testable)).tolist()))

    def _status(self) -> SearchStatus:
        if not self._earliest:
            return "none"
        standing = self._standing()
        if standing.probability < min(self.confidence, 1 - 1e-9):
            return "searching"
        if self._checks():
            return "confirming"
        return "found" if len(standing.group) == 1 else "none"

    def _checks(self) -> list[str]:
        earliest = self._history.commits[self._earliest]
        count = self.count(earliest)
        is_owed = {
            earliest: count.failed < 2 and count.valid < _MOST_TO_CONFIRM,
            self._good: not self.count(self._good).valid,
        }
        return [commit for commit, owed in is_owed.items() if owed and not self.is_passed_over(commit)]

    def _choose(self, running: Sequence[str], built: str | None) -> str | None:
        status, history = self._status(), self._history
        if status != "searching":
            return min(self._checks(), key=running.count) if status == "confirming" else None
        standing = self._standing()
        posterior = standing.posterior
        if running:
            # Counted as passes, their likeliest outcome, so that the next worker asks something else.
            assumed = sum(history.ancestors(history.numbers[commit]).astype(np.int64) for commit in running)
            posterior = self._posterior(self._passes + assumed)
        scores = self._bits_per_second(posterior, built) * self._candidates
        if standing.skipped:
            ran = [history.numbers[commit] for commit, count in self._counts.items() if count.valid]
            ran = sorted(set(ran) - set(standing.skipped))
            chances = chance_to_run(np.arange(len(scores)), ran, standing.skipped)
            scores *= np.maximum(chances, 0.05) * (chances > 0)
        return history.commits[int(scores.argmax())]

    def _bits_per_second(self, posterior: Posterior, built: str | None) -> Floats:
        """A build is shared among the trials that follow it, so each commit gets its best number of them."""
        seconds, build = self._trial_seconds(), self._build_seconds.value
        builds = np.full(len(self._prior), build)
        if built in self._history.numbers:
            builds[self._history.numbers[built]] = 0
        best = np.zeros(len(builds))
        for repeats in _REPEATS:
            bits, cost = posterior.gains(0, self._history.sum_over_ancestors, seconds, repeats)
            best = np.maximum(best, bits / (cost + builds))
            if repeats * seconds[1] > build or repeats * posterior.rate > 2:
                break
        return best

    def _state(self) -> SearchState:
        if not self._earliest:
            text = f"The good end, {self._short(0)}, fails too ({self.count(self._good).in_trials})"
            return SearchState("none", f"{text}, so no commit is named.")
        status, standing = self._status(), self._standing()
        return SearchState(
            status,
            self._text(status, standing),
            confidence=standing.probability,
            commit=None if status == "none" else self._history.commits[self._earliest],
            beliefs=(self._belief(standing.probabilities),),
            trials_left=max(math.ceil(standing.posterior.trials_left(self.confidence)), 1),
            notes=self._notes(standing),
        )

    def _text(self, status: SearchStatus, standing: _Standing) -> str:
        earliest, chance = self._short(self._earliest), percent(min(standing.probability, 0.999))
        if status == "found":
            failed = Count(self._failures, int(self._passes[self._earliest])).in_trials
            return f"The first bad commit is {earliest} (probability {chance}); from it on, {failed} failed."
        if status == "none" and not standing.group[0]:
            return (
                f"The earliest commit that could be tested, {earliest}, fails, and the good end could not be "
                "tested, so no commit is named."
            )
        if status == "none":
            others = listed(self._short(number) for number in reversed(standing.group[:-1]))
            return (
                f"The first bad commit is one of {len(standing.group)} (probability {chance}): "
                f"{earliest}, which fails, or one before it that could not be tested ({others})."
            )
        likeliest_first = np.sort(standing.probabilities[1:])[::-1].cumsum()
        likely = int(np.searchsorted(likeliest_first, self.confidence * likeliest_first[-1])) + 1
        return (
            f"The earliest commit seen to fail is {earliest} (probability {chance} that it is the first), "
            f"with {plural(likely, 'commit')} still likely."
        )

    def _belief(self, probabilities: Floats) -> Belief:
        count = len(probabilities) - 1
        return Belief(
            "commit",
            binned(np.arange(count), probabilities[1:], count),
            first=self._short(1),
            last=self._short(-1),
            best=self._short(self._earliest),
            best_probability=float(probabilities[self._earliest]),
            labels=tuple(map(self._short, range(1, count + 1))) if count <= MOST_BINS else (),
        )

    def _notes(self, standing: _Standing) -> tuple[str, ...]:
        notes = []
        if skipped := [self._short(number) for number in standing.skipped if number]:
            notes.append(
                f"Skipped {plural(len(skipped), 'commit')} that could not be tested: {listed(skipped)}."
            )
        if 0 in standing.skipped:
            notes.append(f"The good end, {self._short(0)}, could not be tested.")
        return tuple(notes)

    def _short(self, number: int) -> str:
        return self._history.commits[number][:10]
