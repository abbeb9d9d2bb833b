"""The one failure that a search hunts, and what each trial says about it."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from triage.analysis.failures.same_failure import failure_of
from triage.analysis.trial.digests import digest_values
from triage.analysis.trial.stats import stats_of
from triage.model.command import has_controls, is_control
from triage.model.failure import Failure
from triage.model.plan import Plan
from triage.searches.engine import Outcome
from triage.session.model import Session, Trial

Digests = frozenset[tuple[str, str]]
# With --slower, the faster of so many trials of the good end is the measure. The first may fill a cache.
TIMED_AT_GOOD_END = 2


@dataclass(frozen=True)
class Observation:
    """One trial that has ended."""

    trial: Trial
    # None if it passed.
    failure: Failure | None
    commit: str | None
    # Of one that passed, against the earlier trials of its setting. None if it reported no bits.
    bits: Literal["first", "same", "different"] | None

    @property
    def ms(self) -> float:
        """Returns the time of a steady iteration, or else of the whole run."""
        trial = self.trial
        if latency := stats_of(trial).latency:
            return latency.steady
        return 1000 * (trial.end.t - trial.child.t) if trial.end and trial.child else 0.0


class Hunt:
    """It hunts the starting point's first failure, until another has come more than twice as often there.

    Bits that differ between trials are hunted only while nothing else has failed: a script that hangs often
    has no seed either.
    """

    def __init__(self, plan: Plan, moves_failure: Container[str] = ()) -> None:
        """`moves_failure` are the arms in which the same failure may show at another line."""
        assert plan.search is not None
        self._search, self._start, self._same_digests = plan.search, plan.arms[0].name, plan.same_digests
        self._plan, self._moves_failure = plan, moves_failure
        self.observations: list[Observation] = []
        self.hunted: Observation | None = None
        self._added: set[int] = set()
        self._outcomes: dict[object, Outcome | None] = {}
        # How often the starting point has failed in each way.
        self._at_start: Counter[Failure | None] = Counter()
        self._digests: dict[object, Counter[Digests]] = defaultdict(Counter)
        self._good_digests: Digests | None = None
        self.good_times: list[float] = []

    @property
    def basis(self) -> object:
        """When this changes, so may the outcomes of earlier trials."""
        return self.hunted and self.hunted.trial.number

    @property
    def description(self) -> str | None:
        if self._search.slower:
            return f"taking at least {self._search.slower:g} times as long as the good end"
        if self.hunted is None or self.hunted.failure:
            return str(self.hunted.failure) if self.hunted else None
        return f"bits that differ {'from the good end' if self._good_digests else 'between trials'}"

    def catch_up(self, session: Session) -> list[Observation]:
        """Returns what is new. A trial that was cut short says nothing."""
        new = [trial for trial in session.trials if trial.end and trial.number not in self._added]
        self._added.update(trial.number for trial in new)
        known = len(self.observations)
        for trial in sorted(new, key=self._order):
            if trial.end and not trial.end.is_cut_short:
                self._add(session, trial)
        return self.observations[known:]

    def outcome(self, seen: Observation) -> Outcome | None:
        """None for a setting's first bits, which have nothing to differ from."""
        key = (self.basis, seen.trial.number)
        if key not in self._outcomes:
            self._outcomes[key] = self._outcome(seen)
        return self._outcomes[key]

    def others(self) -> Iterator[Observation]:
        """The failures that are not the hunted one."""
        return (seen for seen in self.observations if seen.failure and self.outcome(seen) == "other")

    def _order(self, trial: Trial) -> tuple[bool, float]:
        """Unprovoked trials come first, since they set the bits that the others should have."""
        return not is_control(self._plan, trial.start), trial.end.t if trial.end else 0

    def _outcome(self, seen: Observation) -> Outcome | None:
        hunted = self.hunted
        if not seen.trial.valid:
            return "cannot-run" if seen.trial.verdict == "setup" else "other"
        if ratio := self._search.slower:
            if seen.failure or not self.good_times:
                return "other"
            is_slower = seen.commit != self._search.good and seen.ms >= ratio * min(self.good_times)
            return "failed" if is_slower else "passed"
        if seen.failure:
            return "failed" if hunted and self._is_like(hunted, seen) else "other"
        if is_control(self._plan, seen.trial.start):
            return None
        if hunted is None or hunted.failure:
            return "passed"
        return None if seen.bits == "first" else "failed" if seen.bits == "different" else "passed"

    def _add(self, session: Session, trial: Trial) -> None:
        bits = self._compare_bits(session, trial) if trial.verdict == "pass" else None
        arm = session.plan.arm(trial.arm)
        seen = Observation(trial, failure_of(trial), arm.commit if arm else None, bits)
        self.observations.append(seen)
        if self._search.slower:
            is_measure = seen.commit == self._search.good and len(self.good_times) < TIMED_AT_GOOD_END
            if is_measure and trial.verdict == "pass":
                self.good_times.append(seen.ms)
            return
        if not (trial.failed or bits == "different"):
            return
        if trial.arm == self._start:
            self._count_at_start(seen)
        elif self.hunted is None and trial.verdict != "error":
            # A suspect may show a rare failure first. An error is more likely the switch's own doing.
            self.hunted = seen

    def _count_at_start(self, seen: Observation) -> None:
        hunted = self.hunted
        if hunted is None or hunted.trial.arm != self._start or (seen.failure and not hunted.failure):
            self.hunted = hunted = seen
        kind = hunted.failure if self._is_like(hunted, seen) else seen.failure
        self._at_start[kind] += 1
        if kind and self._at_start[kind] > 2 * self._at_start[hunted.failure]:
            self.hunted = seen

    def _compare_bits(self, session: Session, trial: Trial) -> Literal["first", "same", "different"] | None:
        digests, arm = frozenset(digest_values(trial)), session.plan.arm(trial.arm)
        if self._same_digests and digests and arm and arm.commit:
            if self._good_digests is None and arm.commit == self._search.good:
                self._good_digests = digests
            if self._good_digests:
                return "different" if digests_disagree(digests, self._good_digests) else "same"
        if not digests and not (trial.ops and trial.ops.digest):
            return None
        earlier = self._digests[trial.arm, 0 if self._same_digests else trial.card]
        usual = earlier.most_common(1)
        if not (usual and has_controls(self._plan)):
            earlier[digests] += 1
        if not usual:
            return "first"
        pairs = (finding.pair for finding in trial.findings if finding.pair and finding.call)
        has_other_ops = any(pair.scope == "trials" for pair in pairs)
        return "different" if has_other_ops or digests_disagree(digests, usual[0][0]) else "same"

    def _is_like(self, hunted: Observation, seen: Observation) -> bool:
        if hunted.failure is None or seen.failure is None:
            return hunted.failure is seen.failure
        ours, theirs = _essence(hunted.failure), _essence(seen.failure)
        arms = {hunted.trial.arm, seen.trial.arm}
        if len(arms) > 1 and any(arm in self._moves_failure for arm in arms):
            ours = replace(ours, frame=theirs.frame)
        return ours.is_same(theirs, across_commits=hunted.commit != seen.commit)


def _essence(failure: Failure) -> Failure:
    """A test's parameters may be what is varied."""
    return replace(failure, test=failure.test and re.sub(r"\[.*", "", failure.test))


def digests_disagree(ours: Digests, theirs: Digests) -> bool:
    """Only in the series that both have."""
    shared = {name for name, _ in ours} & {name for name, _ in theirs}
    return any(name in shared for name, _ in ours ^ theirs)
