"""Whether a rerun failed as the original did: with the same verdict, in the same place and test."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from triage.analysis.failures.hang_sites import stuck_at
from triage.model.failure import Failure
from triage.model.op_findings import IN_FLIGHT
from triage.session.migrations.failures import failure_in_reason
from triage.session.model import Session, Trial
from triage.text.humanize import listed


@dataclass(frozen=True)
class Recurrence:
    # None if the original had no failure, or the evidence does not tell.
    is_same: bool | None
    text: str


def failure_of(trial: Trial) -> Failure | None:
    """Returns how a trial failed, or why it could not start."""
    end = trial.end
    if end is None or not (trial.failed or end.verdict == "setup"):
        return None
    return end.failure or failure_in_reason(end, stuck_at(trial), op_text(trial))


def op_text(trial: Trial) -> str | None:
    """Returns the clause on the op that was in flight."""
    return finding.text if (finding := trial.finding(IN_FLIGHT)) else None


def by_failure(trials: Iterable[Trial]) -> dict[Failure, list[Trial]]:
    """Groups trials under the first of their equal failures. One that shows no place joins none that does."""
    firsts: dict[object, Failure] = {}
    groups: dict[Failure, list[Trial]] = {}
    for trial in trials:
        if failure := failure_of(trial):
            groups.setdefault(firsts.setdefault((failure.what, failure.place), failure), []).append(trial)
    return groups


def failures_of(session: Session, arm: str | None = None) -> Counter[Failure]:
    """Counts the trials of each failure, with those that could not start."""
    groups = by_failure(trial for trial in session.trials if arm in (None, trial.arm))
    return Counter({failure: len(trials) for failure, trials in groups.items()})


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
    pairs = [(old, new) for old in before for new in now if old.is_same(new)]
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
    if now == before or rerun.plan.search:
        return ""
    return f" It failed in {listed(sorted(now))}, and the original in {listed(sorted(before))}."


def _named(failures: Counter[Failure]) -> str:
    return listed([str(failure) for failure, _ in failures.most_common()], 3)
