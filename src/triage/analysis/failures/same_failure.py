"""Whether a rerun failed as the original did: with the same verdict, in the same place and test."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, fields

from triage.analysis.failures.hang_sites import stuck_at
from triage.session.model import Session, Trial
from triage.text.humanize import listed
from triage.text.sanitize import one_line

_EXCEPTION = re.compile(r"\b(?:[a-z_]\w*\.)*([A-Z]\w*(?:Error|Exception|Interrupt|Exit))\b")
_SIGNAL = re.compile(r"\bSIG[A-Z]+\b")
_EXIT = re.compile(r"\bexit -?\d+")
# Only the file's own name, since folders differ between machines.
_LOCATION = re.compile(r"[\w.-]+\.\w+:\d+")


@dataclass(frozen=True)
class Failure:
    """What is unknown is None."""

    verdict: str
    phase: str
    cause: str | None
    place: str | None
    test: str | None

    def __str__(self) -> str:
        cause = f" ({self.cause})" if self.cause else ""
        place, test = f" at {self.place}" if self.place else "", f" in {self.test}" if self.test else ""
        return one_line(f"{self.verdict}{cause}{place + test or f' in {self.phase}'}", 300)

    def agrees_with(self, other: Failure) -> bool:
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return all(ours == theirs or None in (ours, theirs) for ours, theirs in pairs)


@dataclass(frozen=True)
class Recurrence:
    # None if the original had no failure, or the evidence does not tell.
    is_same: bool | None
    text: str


def failures_of(session: Session, arm: str | None = None) -> Counter[Failure]:
    """Trials that could not start are among them."""
    trials = (trial for trial in session.trials if arm in (None, trial.arm))
    return Counter(filter(None, map(failure_of, trials)))


def failure_of(trial: Trial) -> Failure | None:
    end = trial.end
    if end is None or end.verdict is None or not (trial.failed or end.verdict == "setup"):
        return None
    frame, named = stuck_at(trial), _LOCATION.search(end.reason)
    place = frame.location if frame else named[0] if named and end.verdict == "error" else None
    test = end.test and re.sub(r"^[^:\[]*/", "", end.test)
    return Failure(end.verdict, end.phase, _cause(end.verdict, end.reason), place, test)


def _cause(verdict: str, reason: str) -> str | None:
    if verdict in ("hang", "mismatch"):
        return None
    if verdict == "crash":
        return found[0] if (found := _SIGNAL.search(reason)) else None
    if exception := _EXCEPTION.search(reason):
        return exception[1]
    return found[0] if (found := _EXIT.search(reason)) else None


def recurrence(original: Session, rerun: Session) -> Recurrence:
    """Of a search, only the starting point counts."""
    before, now = (
        failures_of(each, each.plan.arms[0].name if each.plan.search else None) for each in (original, rerun)
    )
    if not before:
        return Recurrence(None, f"The original had no failure, and this run has {_named(now) or 'none'}.")
    if not now:
        is_tried = any(trial.valid for trial in rerun.trials)
        text = "No trial failed" if is_tried else "No trial ran to a verdict"
        return Recurrence(False if is_tried else None, f"{text}. The original had {_named(before)}.")
    pairs = [(old, new) for old in before for new in now if old.agrees_with(new)]
    if not pairs:
        return Recurrence(
            False, f"This is not the same failure: {_named(now)}. The original had {_named(before)}."
        )
    same = Counter({new: now[new] for _, new in pairs})
    others = f" It also had another: {_named(now - same)}." if now - same else ""
    if all((old.place is None) != (new.place is None) for old, new in pairs):
        return Recurrence(
            None, f"The verdict is the same, but only one run shows a place: {_named(same)}.{others}"
        )
    return Recurrence(
        True, f"This is the same failure: {_named(same)}.{_other_arms(original, rerun)}{others}"
    )


def _other_arms(original: Session, rerun: Session) -> str:
    before, now = ({trial.arm for trial in each.trials if trial.failed} for each in (original, rerun))
    return (
        f" It failed in {listed(sorted(now))}, and the original in {listed(sorted(before))}."
        if now != before and not rerun.plan.search
        else ""
    )


def _named(failures: Counter[Failure]) -> str:
    return listed([str(failure) for failure, _ in failures.most_common()], 3) if failures else ""
