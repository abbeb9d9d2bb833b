"""The first bad commit, when a bad commit does not fail every time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triage.analysis.stats.proportions import percent
from triage.model.search import Belief, SearchState, SearchStatus
from triage.searches.bisect.history import History
from triage.searches.bisect.posterior import USUAL, WARY, CommitPosterior
from triage.searches.engine import Count, Engine, Outcome
from triage.searches.posterior import MOST_BINS, Floats, Integers, binned, chance_to_run
from triage.text.humanize import listed, plural

# That the good end fails too is as likely beforehand as this share of the commits, and a few more.
_GOOD_FAILS_SHARE, _GOOD_FAILS_COMMITS = 0.05, 10
# The answer is tried until it has failed twice, so that it rests on no stray failure, but only so often.
_MOST_TO_CONFIRM = 6
# How many trials one build may be worth.
_REPEATS = (1, 3, 9, 27, 81)
# From this probability on, other branches are left alone, so that a fault on two of them is found on one.
_LEADS = 0.3


@dataclass(frozen=True)
class _Standing:
    posterior: CommitPosterior
    skipped: list[int]
    # The best commit, last, and the skipped commits that no trial can tell from it.
    group: list[int]

    @property
    def best(self) -> int:
        return self.group[-1]

    @property
    def probability(self) -> float:
        return min(float(self.posterior.probabilities[self.group].sum()), 1.0)


class Bisect(Engine[str]):
    """Names only a commit that was seen to fail. If commit 0 is the best, all fail alike."""

    failed_word = "failed"

    def __init__(
        self, parents: Mapping[str, Sequence[str]], good: str, bad: str, confidence: float = 0.95
    ) -> None:
        super().__init__(bad, confidence)
        self._good = good
        self._history = History(parents, good, bad)
        size = len(self._history.commits)
        self._prior = np.append(_GOOD_FAILS_SHARE * size + _GOOD_FAILS_COMMITS, np.ones(size - 1)) / size
        # The trials of each commit and of its descendants.
        self._failed: Integers = np.zeros(size, np.int64)
        self._passed: Integers = np.zeros(size, np.int64)
        self._seen_to_fail: set[int] = set()
        self._with_lost_trials: set[str] = set()
        self._cached: _Standing | None = None

    def _start_name(self) -> str:
        return f"The bad end, {self._short(-1)},"

    def _learn(self, setting: str, outcome: Outcome) -> None:
        number = self._history.numbers[setting]
        self._cached = None
        if outcome == "passed":
            self._passed += self._history.ancestors(number)
        elif outcome == "failed":
            self._failed += self._history.ancestors(number)
            self._seen_to_fail.add(number)
        else:
            self._with_lost_trials.add(setting)

    def _has_failed(self) -> bool:
        return bool(self._seen_to_fail)

    def _posterior(self, log_rate_prior: Floats) -> CommitPosterior:
        return CommitPosterior(self._history, self._prior, self._failed, self._passed, log_rate_prior)

    def _standing(self) -> _Standing:
        if self._cached is None:
            posterior, history = self._posterior(WARY), self._history
            skipped = sorted(
                history.numbers[commit] for commit in self._with_lost_trials if self.is_passed_over(commit)
            )
            # A commit that is likely the first bad one, and has not failed yet, speaks for the next that has.
            likeliest = int(posterior.probabilities.argmax())
            relatives = history.relatives(likeliest)
            later = [number for number in self._seen_to_fail if number >= likeliest and relatives[number]]
            best = min(later, default=max(self._seen_to_fail))
            self._cached = _Standing(posterior, skipped, self._group(best, skipped))
        return self._cached

    def _group(self, best: int, skipped: list[int]) -> list[int]:
        testable = self._history.ancestors(best)
        hidden = {number for number in skipped if testable[number]} | {best}
        if len(hidden) == 1:
            return [best]
        testable[list(hidden)] = False
        return sorted(hidden - set(np.flatnonzero(self._history.ancestors_of_any(testable)).tolist()))

    def _status(self) -> SearchStatus:
        standing = self._standing()
        # If good commits fail too, their rate is one more thing that may be misjudged.
        risk = (1 - self.confidence) / (1 if self._failed[standing.best] == self._failed[0] else 2)
        if standing.probability < 1 - max(risk, 1e-9):
            return "searching"
        if self._checks():
            return "confirming"
        return "found" if standing.best and len(standing.group) == 1 else "none"

    def _checks(self) -> list[str]:
        best = self._history.commits[self._standing().best]
        count = self.count(best)
        is_owed = {
            best: count.failed < 2 and count.valid < _MOST_TO_CONFIRM,
            self._good: not self.count(self._good).valid,
        }
        return [commit for commit, owed in is_owed.items() if owed and not self.is_passed_over(commit)]

    def _choose(self, running: Sequence[str], built: str | None) -> str | None:
        status, history = self._status(), self._history
        if status != "searching":
            return min(self._checks(), key=running.count) if status == "confirming" else None
        standing = self._standing()
        posterior, likeliest = standing.posterior, int(standing.posterior.probabilities.argmax())
        # The answer has yet to be seen to fail.
        is_sure = posterior.probabilities[likeliest] >= self.confidence
        if is_sure and likeliest != standing.best and likeliest not in standing.skipped:
            return history.commits[likeliest]
        usual = self._posterior(USUAL)
        if usual.probabilities.max() < self.confidence:
            posterior, likeliest = usual, int(usual.probabilities.argmax())
        scores = self._bits_per_second(posterior, built)
        if posterior.probabilities[likeliest] >= _LEADS:
            scores *= history.relatives(likeliest)
        if standing.skipped:
            ran = [history.numbers[commit] for commit, count in self._counts.items() if count.valid]
            ran = sorted(set(ran) - set(standing.skipped))
            chances = chance_to_run(np.arange(len(scores)), ran, standing.skipped)
            scores *= np.maximum(chances, 0.05) * (chances > 0)
        return history.commits[int(scores.argmax())]

    def _bits_per_second(self, posterior: CommitPosterior, built: str | None) -> Floats:
        """A build is shared among the trials that follow it, so each commit gets its best number of them."""
        seconds, build = self._trial_seconds(), self._build_seconds.value
        builds = np.full(len(self._prior), build)
        if built in self._history.numbers:
            builds[self._history.numbers[built]] = 0
        best = np.zeros(len(builds))
        for repeats in _REPEATS:
            bits, cost = posterior.gains(seconds, repeats)
            best = np.maximum(best, bits / (cost + builds))
            if repeats * seconds[1] > build or repeats * posterior.rate > 2:
                break
        return best

    def _state(self) -> SearchState:
        status, standing = self._status(), self._standing()
        if status == "none" and not standing.best:
            text = f"The good end, {self._short(0)}, fails too ({self.count(self._good).in_trials})"
            return SearchState("none", f"{text}, and no later commit more often, so no commit is named.")
        return SearchState(
            status,
            self._text(status, standing),
            confidence=standing.probability,
            commit=self._history.commits[standing.best] if status != "none" and standing.best else None,
            beliefs=(self._belief(standing),),
            trials_left=max(math.ceil(standing.posterior.trials_left(self.confidence)), 1),
            notes=self._notes(standing),
        )

    def _text(self, status: SearchStatus, standing: _Standing) -> str:
        best, chance = self._short(standing.best), percent(min(standing.probability, 0.999))
        later = Count(int(self._failed[standing.best]), int(self._passed[standing.best]))
        others = Count(int(self._failed[0]) - later.failed, int(self._passed[0]) - later.passed)
        if status == "found":
            also = (
                f" Commits without it fail too, but less often: {others.in_trials}." if others.failed else ""
            )
            return (
                f"The first bad commit is {best} (probability {chance}); "
                f"from it on, {later.in_trials} {self.failed_word}.{also}"
            )
        if status == "none" and not standing.group[0]:
            return (
                f"The earliest commit that could be tested, {best}, fails, and the good end could not be "
                "tested, so no commit is named."
            )
        if status == "none":
            untested = listed(self._short(number) for number in reversed(standing.group[:-1]))
            return (
                f"The first bad commit is one of {len(standing.group)} (probability {chance}): "
                f"{best}, which fails, or one before it that could not be tested ({untested})."
            )
        if not standing.best:
            return f"The good end, {best}, has failed too. It is open whether later commits fail more often."
        likeliest_first = np.sort(standing.posterior.probabilities[1:])[::-1].cumsum()
        likely = int(np.searchsorted(likeliest_first, self.confidence * likeliest_first[-1])) + 1
        return (
            f"The likeliest commit that was seen to fail is {best} (probability {chance} that it is "
            f"the first), with {plural(likely, 'commit')} still likely."
        )

    def _belief(self, standing: _Standing) -> Belief:
        probabilities = standing.posterior.probabilities
        count = len(probabilities) - 1
        return Belief(
            "commit",
            binned(np.arange(count), probabilities[1:], count),
            first=self._short(1),
            last=self._short(-1),
            best=self._short(standing.best),
            best_probability=float(probabilities[standing.best]),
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
