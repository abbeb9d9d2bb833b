"""Which switches make a failure vanish, and which make it more frequent."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from triage.analysis.stats.proportions import percent, rate_ruled_out
from triage.model.search import SearchState, SuspectResult
from triage.searches.engine import MOST_CLEAN_TRIALS, Count, Engine, Outcome
from triage.searches.posterior import RATE_PRIOR, RATES, Floats, updated_rates
from triage.text.humanize import listed, plural

BASELINE = ""
Effect = Literal["open", "vanishes", "changes", "more-frequent", "dropped", "cannot-run"]

_VERBS = {"vanishes": "vanishes", "changes": "takes another form", "more-frequent": "is more frequent"}
# If a switch makes the failure more frequent: its share of the pairs in which only one of the two failed.
_SHARES = (0.75, 0.9, 1.0)
# Row i: the rates that count as more frequent than RATES[i], which is twice as often or 30 points more.
_HIGHER = (np.minimum(2 * RATES, RATES + 0.3)[:, None] <= RATES + 1e-9) * RATE_PRIOR
_HIGHER /= np.maximum(_HIGHER.sum(axis=1, keepdims=True), 1e-9)
# A switch that has failed is dropped at this Bayes factor of "more frequent" against "no effect".
_HOPELESS = 0.15
# Until the baseline fails, it gets this many trials for each of a switch that has not failed either.
_BASELINE_PACE = 5
_MOST_TRIALS = 2 * MOST_CLEAN_TRIALS


@lru_cache(maxsize=1024)
def _likelihoods(count: Count) -> Floats:
    """Of a switch's trials at each rate of the baseline: if it raises the rate, and if it has no effect."""
    equal = updated_rates(np.ones(len(RATES)), count)
    return np.array([_HIGHER @ equal, equal])


class Suspects(Engine[str]):
    """A posterior decides what to drop. What is named rests on a test that holds however often one looks.

    The n-th trials of a switch and of the baseline are a pair. With no effect, a pair in which only one
    failed is a fair coin at any rate. So the likelihood ratio against that coin ever reaches 1/alpha with a
    chance of at most alpha (Ville's inequality), and alpha is shared among the switches.
    """

    def __init__(self, suspects: Sequence[SuspectResult], confidence: float = 0.95) -> None:
        super().__init__(BASELINE, confidence)
        self._suspects = {suspect.name: suspect for suspect in suspects}
        # Bit n is set if the n-th valid trial failed.
        self._failures = dict.fromkeys([BASELINE, *self._suspects], 0)
        # Half of each switch's share goes to either effect.
        self._needed = 2 * max(len(suspects), 1) / max(1 - confidence, 1e-9)
        self._baseline_rates = RATE_PRIOR
        self._effects: dict[str, Effect] = dict.fromkeys(self._suspects, "open")

    def _start_name(self) -> str:
        return "The baseline"

    def _learn(self, setting: str, outcome: Outcome) -> None:
        if outcome == "failed":
            self._failures[setting] |= 1 << (self.count(setting).valid - 1)
        if setting == BASELINE:
            self._baseline_rates = updated_rates(RATE_PRIOR, self.count(BASELINE))
        # A switch that was dropped while the baseline had been unlucky comes back.
        for name in self._suspects if setting == BASELINE else [setting]:
            self._effects[name] = self._effect(name)

    def _is_hopeless(self, name: str) -> bool:
        count = self.count(name)
        if count.valid >= _MOST_TRIALS:
            return True
        if not count.failed:
            return False
        if_higher, if_equal = _likelihoods(count) @ self._baseline_rates
        return bool(if_higher < _HOPELESS * if_equal)

    def _effect(self, name: str) -> Effect:
        count, baseline = self.count(name), self.count(BASELINE)
        paired = (1 << min(count.valid, baseline.valid)) - 1
        own, theirs = self._failures[name] & paired, self._failures[BASELINE] & paired
        only_own, only_baseline = (own & ~theirs).bit_count(), (theirs & ~own).bit_count()
        if not count.failed and 2**only_baseline >= self._needed:
            return "changes" if count.lost >= 2 and not baseline.lost else "vanishes"
        ratios = [(2 * share) ** only_own * (2 - 2 * share) ** only_baseline for share in _SHARES]
        if sum(ratios) / len(ratios) >= self._needed:
            return "more-frequent"
        if self.is_passed_over(name):
            return "cannot-run"
        return "dropped" if self._is_hopeless(name) else "open"

    def _open(self) -> list[str]:
        return [name for name, effect in self._effects.items() if effect == "open"]

    def _has_failed(self) -> bool:
        return any(self._failures.values())

    def _first_choice(self, running: Sequence[str]) -> str | None:
        return self._choose(running, None)

    def _choose(self, running: Sequence[str], built: str | None) -> str | None:
        """The arms keep in step, so that a machine that drifts favours none."""
        remaining, baseline = self._remaining(), self.count(BASELINE)
        if not remaining:
            return None
        if not baseline.valid:
            return BASELINE

        def turn(name: str) -> int:
            count = self.count(name)
            is_slowed = name != BASELINE and not baseline.failed and not count.failed
            return (count.valid + running.count(name)) * (_BASELINE_PACE if is_slowed else 1)

        # While the baseline has always failed, a switch that has failed too can show neither effect.
        telling = [name for name in remaining if baseline.passed or not self.count(name).failed]
        return min([BASELINE, *telling], key=turn)

    def _remaining(self) -> list[str]:
        baseline = self.count(BASELINE)
        if self.is_passed_over(BASELINE):
            return []
        if not baseline.failed and baseline.passed >= MOST_CLEAN_TRIALS:
            return [name for name in self._open() if self.count(name).failed]
        return self._open()

    def _state_without_failure(self) -> SearchState:
        state = super()._state_without_failure()
        if state.status == "searching" and not self._remaining():
            state = replace(state, status="none", text="None of the suspects could run.")
        return replace(state, suspects=self._rows())

    def _rows(self) -> tuple[SuspectResult, ...]:
        remaining, rows = self._remaining(), []
        for name, effect in self._effects.items():
            count = self.count(name)
            shown: Effect = "dropped" if effect == "open" and name not in remaining else effect
            rows.append(replace(self._suspects[name], effect=shown, failed=count.failed, valid=count.valid))
        return tuple(rows)

    def _state(self) -> SearchState:
        rows, remaining, baseline = self._rows(), self._remaining(), self.count(BASELINE)
        clauses = []
        for effect, verb in _VERBS.items():
            if named := [f"{row.name} ({row.failed} of {row.valid})" for row in rows if row.effect == effect]:
                clauses.append(f"{verb} with {listed(named, 12)}")
        if clauses:
            text = f"The failure {', and '.join(clauses)}"
        elif remaining:
            text = "No suspect is shown to matter yet"
        else:
            text = "No suspect was shown to make the failure vanish or more frequent"
        text += f"; the baseline failed in {baseline.in_trials}"
        if remaining:
            text += f"; still open: {listed(remaining)}"
        return SearchState(
            "searching" if remaining else "found" if clauses else "none",
            f"{text}.",
            confidence=self.confidence if clauses else None,
            suspects=rows,
            trials_left=self._trials_left(remaining),
            notes=self._notes(rows),
        )

    def _trials_left(self, remaining: Sequence[str]) -> int:
        """As if each open switch needed as many trials as it takes to show that the failure vanishes."""
        baseline = self.count(BASELINE)
        rate = (baseline.failed + 0.5) / (baseline.valid + 1)
        needed = min(math.log2(self._needed) / rate, _MOST_TRIALS)
        return sum(
            math.ceil(max(needed - self.count(name).valid, needed / 4)) for name in [BASELINE, *remaining]
        )

    def _notes(self, rows: Sequence[SuspectResult]) -> tuple[str, ...]:
        notes = []
        for row in rows:
            lost = self.count(row.name).lost
            if row.effect == "vanishes":
                bound = percent(rate_ruled_out(row.valid))
                notes.append(f"With {row.name}, a failure rate above {bound} is ruled out (95%, one-sided).")
            if lost and row.effect != "cannot-run":
                notes.append(
                    f"With {row.name}, {plural(lost, 'trial')} ended in another way and did not count."
                )
        if self.is_passed_over(BASELINE):
            notes.append("The search ended early, because the baseline kept ending in another way.")
        return tuple(notes)
