"""What every search shares: the trials so far, what they cost, and the starting point."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from triage.analysis.stats.proportions import clean_trials_needed, percent, rate_ruled_out
from triage.model.search import SearchState
from triage.text.humanize import plural

# "failed" is the failure that is hunted, and "other" any other, which says nothing about it.
Outcome = Literal["failed", "passed", "other", "cannot-run"]
Setting = TypeVar("Setting", bound=Hashable)

# A starting point that never fails is given up once this rate is ruled out.
MOST_CLEAN_TRIALS = clean_trials_needed(0.02)
# How often a setting that does run may be passed over because other failures came in a row.
_PASSED_OVER_WRONGLY = 0.005


@dataclass(frozen=True)
class Count:
    """The trials of one setting."""

    failed: int = 0
    passed: int = 0
    # Trials that neither failed as hunted nor passed: in all, and since the last that did.
    lost: int = 0
    lost_in_a_row: int = 0
    never_ran: bool = False

    @property
    def valid(self) -> int:
        return self.failed + self.passed

    @property
    def text(self) -> str:
        return f"{self.failed} of {self.valid}"

    @property
    def in_trials(self) -> str:
        return f"{self.failed} of {plural(self.valid, 'trial')}"

    def after(self, outcome: Outcome) -> Count:
        if outcome in ("failed", "passed"):
            return Count(self.failed + (outcome == "failed"), self.passed + (outcome == "passed"), self.lost)
        never_ran = outcome == "cannot-run" and not self.valid
        return Count(self.failed, self.passed, self.lost + 1, self.lost_in_a_row + 1, never_ran)


class Mean:
    def __init__(self) -> None:
        self.count, self.value = 0, 0.0

    def add(self, sample: float) -> None:
        self.count += 1
        self.value += (sample - self.value) / self.count


class Engine(ABC, Generic[Setting]):
    """Only `observe` changes it, so a search that is given the same trials again goes on the same way."""

    most_clean_trials = MOST_CLEAN_TRIALS

    def __init__(self, start: Setting, confidence: float) -> None:
        self.start = start
        self.confidence = confidence
        self._counts: dict[Setting, Count] = {}
        self._trials = 0
        self._failure_seconds, self._pass_seconds, self._build_seconds = Mean(), Mean(), Mean()
        # The share of lost trials among the settings that do run. It starts from a guess.
        self._lost_share = Mean()
        self._lost_share.add(0.3)

    def observe(
        self, setting: Setting, outcome: Outcome, seconds: float = 0.0, build_seconds: float | None = None
    ) -> None:
        before = self.count(setting)
        self._counts[setting] = before.after(outcome)
        self._trials += 1
        if build_seconds is not None:
            self._build_seconds.add(build_seconds)
        if outcome in ("failed", "passed"):
            (self._failure_seconds if outcome == "failed" else self._pass_seconds).add(seconds)
            for is_lost in [True] * before.lost_in_a_row + [False]:
                self._lost_share.add(is_lost)
        self._learn(setting, outcome)

    def choose(self, running: Sequence[Setting] = (), built: Setting | None = None) -> Setting | None:
        """The next trial, or None once the search has ended. `built` needs no build before its trial."""
        if not self._has_failed():
            return None if self._ending_without_failure() else self._first_choice(running)
        return self._choose(running, built)

    def state(self, workers: int = 1, capped: bool = False) -> SearchState:
        state = self._state() if self._has_failed() else self._state_without_failure()
        if state.status not in ("searching", "confirming"):
            return replace(state, trials_left=0, seconds_left=0.0)
        if capped:
            text = f"The search stopped at its cap of {plural(self._trials, 'trial')}. {state.text}"
            return replace(state, status="capped", text=text)
        if state.trials_left is None:
            return state
        return replace(state, seconds_left=self._seconds_for(state.trials_left) / max(workers, 1))

    def count(self, setting: Setting) -> Count:
        return self._counts.get(setting, _UNTRIED)

    def is_passed_over(self, setting: Setting) -> bool:
        """Whether it cannot run, or keeps ending in another way before it can pass or fail."""
        count = self.count(setting)
        if not count.lost_in_a_row:
            return False
        limit = max(2, math.log(_PASSED_OVER_WRONGLY) / math.log(self._lost_share.value))
        # Giving up one of these costs more than a few trials do.
        is_needed = count.valid or setting == self.start
        return count.never_ran or count.lost_in_a_row >= limit + (5 if is_needed else 0)

    def _trial_seconds(self) -> tuple[float, float]:
        """Of a failure and of a pass, which differ much for a hang. Never zero, as they divide gains."""
        failure, passing = self._failure_seconds.value, self._pass_seconds.value
        return max(failure or passing, 1e-3), max(passing or failure, 1e-3)

    def _seconds_for(self, trials: int) -> float:
        means = (self._failure_seconds, self._pass_seconds, self._build_seconds)
        return trials * sum(mean.count * mean.value for mean in means) / self._trials

    def _has_failed(self) -> bool:
        return bool(self.count(self.start).failed)

    def _first_choice(self, running: Sequence[Setting]) -> Setting | None:
        return self.start

    def _ending_without_failure(self) -> SearchState | None:
        count, name = self.count(self.start), self._start_name()
        if count.passed >= self.most_clean_trials:
            return SearchState("none", f"{self._clean_text()}, so there is nothing to search for.")
        if not self.is_passed_over(self.start):
            return None
        if count.never_ran:
            return SearchState("cannot-run", f"{name} cannot run.")
        lost = plural(count.lost_in_a_row, "trial")
        return SearchState("cannot-run", f"{name} ended in another way in {lost} in a row.")

    def _state_without_failure(self) -> SearchState:
        if ending := self._ending_without_failure():
            return ending
        if self.count(self.start).passed:
            return SearchState("searching", f"{self._clean_text()}.")
        return SearchState("searching", f"{self._start_name()} has not failed yet.")

    def _clean_text(self) -> str:
        passed = self.count(self.start).passed
        bound = f"a failure rate above {percent(rate_ruled_out(passed))} (95%, one-sided)"
        return f"{self._start_name()} did not fail in {plural(passed, 'trial')}, which rules out {bound}"

    @abstractmethod
    def _start_name(self) -> str:
        """The starting point, as the subject of a sentence."""

    @abstractmethod
    def _learn(self, setting: Setting, outcome: Outcome) -> None: ...

    @abstractmethod
    def _choose(self, running: Sequence[Setting], built: Setting | None) -> Setting | None: ...

    @abstractmethod
    def _state(self) -> SearchState: ...


_UNTRIED = Count()
