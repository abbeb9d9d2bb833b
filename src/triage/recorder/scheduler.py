"""Which arm runs next on which card, and when a plan has its answer. Each function is pure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from triage.analysis.arms.pairwise import widest_pair
from triage.analysis.arms.tally import tallies_of
from triage.analysis.cards.bits import cards_difference
from triage.analysis.cards.rates import worse_cards
from triage.analysis.trial.digests import arm_digests, digest_values, disagreement
from triage.model.plan import Arm
from triage.session.model import Session, Trial
from triage.session.schedule_state import QueuedTrial, ScheduleState

_DROP_P = 0.001


class ArmChooser(Protocol):
    """What a search gives the recorder, to take the place of the rounds."""

    def update(self) -> None:
        """Learns from the trials that have ended, and records where the search stands."""

    def next_arm(self) -> Arm | None:
        """Returns None if no trial may start now."""

    def prepare(self, arm: Arm) -> bool:
        """Runs just before a trial starts, and says whether its `before` hook has already run."""

    def close(self) -> None: ...


@runtime_checkable
class Sequel(Protocol):
    """A search that has more to do once the session's own trials have run."""

    def go_on(self) -> None: ...


def has_trials_left(session: Session) -> bool:
    schedule = session.schedule
    if session.plan.search:
        is_open = session.search is None or (session.search.is_open and session.search.runs_trials)
        return is_open and not schedule.stopped and not is_at_cap(session)
    return bool(schedule.queued) or any(
        _total(schedule, arm) < schedule.plan.trials for arm in _arms(schedule)
    )


def is_at_cap(session: Session) -> bool:
    return sum(session.schedule.taken.values()) >= session.plan.trials


def next_trial(session: Session, card: int = 0, cards: Sequence[int] = (0,)) -> QueuedTrial | None:
    """For a worker on `card`, where `cards` share what is left. None if that card has had its share."""
    schedule = session.schedule
    if schedule.queued:
        return schedule.queued[0]
    arms = [arm for arm in _arms(schedule) if _is_due(schedule, arm, card, cards)]
    counts = {arm: schedule.taken.get((card, arm), 0) for arm in arms}
    if not counts:
        return None
    round_number = min(counts.values())
    # Every other round and card runs backwards, so that a machine that drifts favours no arm.
    order = reversed(arms) if (round_number + cards.index(card)) % 2 else iter(arms)
    return QueuedTrial(next(arm for arm in order if counts[arm] == round_number), extra=False)


def _arms(schedule: ScheduleState) -> list[str]:
    if schedule.stopped:
        return []
    return [schedule.pinned] if schedule.pinned else [arm.name for arm in schedule.plan.arms]


def _total(schedule: ScheduleState, arm: str) -> int:
    return sum(schedule.taken.get((card, arm), 0) for card in {card for card, _ in schedule.taken})


def _is_due(schedule: ScheduleState, arm: str, card: int, cards: Sequence[int]) -> bool:
    """Equal shares, also for a card whose hangs make it slow. What a retired card has run stays counted."""
    left = schedule.plan.trials - _total(schedule, arm)
    counts = {each: schedule.taken.get((each, arm), 0) for each in cards}
    share, spare = divmod(left + sum(counts.values()), len(cards))
    if left <= 0 or counts[card] != share:
        return left > 0 and counts[card] < share
    # The spare trials of all arms go to the same cards, since arms are compared only within a card.
    ahead = {each for (each, _), count in schedule.taken.items() if count > share and each in counts}
    return card in ahead or len(ahead) < spare


def is_known_bad(session: Session, card: int, failures: int) -> bool:
    """Say whether more trials on a card would tell nothing new, now that it has failed so many times."""
    # Few looks keep both the cost and the chance of a false alarm small.
    is_due = failures in range(4, 8) or (failures >= 8 and failures.bit_count() == 1)
    if not is_due or session.plan.search or not session.plan.spreads_over_cards:
        return False
    tallies = tallies_of(session)
    rates = [tally.rates_by_card.get(card) for tally in tallies]
    # If some arm mostly passes on it, this may be the only card that can tell the arms apart.
    fails_in_every_arm = len(rates) == 1 or all(rate and 2 * rate.failed > rate.valid for rate in rates)
    return fails_in_every_arm and worse_cards(tallies).get(card, 1.0) <= _DROP_P


def other_arm(session: Session) -> str:
    """The one after the arm that is running, or is about to."""
    names = [arm.name for arm in session.plan.arms]
    toggled = (queued.arm for queued in session.schedule.queued if not queued.extra)
    shown = session.running or (session.trials[-1] if session.trials else None)
    current = next(toggled, shown.arm if shown else names[0])
    return names[(names.index(current) + 1) % len(names)]


def settlement(session: Session, last: Trial) -> str | None:
    """Why the trial that has just ended is the last one that is needed."""
    plan = session.plan
    if session.schedule.stopped:
        return None
    if plan.until_fail and last.failed:
        return f"Stopped at the first failure, in trial {last.number} (--until-fail)."
    # Trials that the user adds to a decided plan all run.
    may_differ = plan.until_fail and _has_new_digests(session, last)
    if may_differ and _digests_differ(session) and not _digests_differ(_without(session, last)):
        return f"Stopped after trial {last.number}, whose digests differ from earlier ones (--until-fail)."
    has_failed_a_check = plan.until_fail and _has_failing_finding(last)
    if has_failed_a_check and not any(map(_has_failing_finding, _without(session, last).trials)):
        other = last.differs_from
        why = f"whose bits differ from trial {other}'s" if other else "which failed a check"
        return f"Stopped after trial {last.number}, {why} (--until-fail)."
    if plan.until_decided and _is_decided(session) and not _is_decided(_without(session, last)):
        return f"Stopped after trial {last.number}: the arms are known to differ (--until-decided)."
    return None


def _has_failing_finding(trial: Trial) -> bool:
    return any(finding.is_failure for finding in trial.findings)


def _without(session: Session, trial: Trial) -> Session:
    return replace(session, trials=tuple(each for each in session.trials if each is not trial))


def _has_new_digests(session: Session, last: Trial) -> bool:
    """Spares a long plan a look at all its trials after each one."""
    earlier = (each for each in reversed(session.trials) if each.end and each is not last)
    alike = next((each for each in earlier if (each.arm, each.card) == (last.arm, last.card)), None)
    return not digest_values(last) <= (digest_values(alike) if alike else set())


def _digests_differ(session: Session) -> bool:
    digests = {tally.label: arm_digests(tally.trials) for tally in tallies_of(session)}
    same = session.plan.same_digests
    return bool(disagreement(digests, same) or (same and cards_difference(session)))


def _is_decided(session: Session) -> bool:
    pairwise = widest_pair(tallies_of(session), "sequential")
    return pairwise is not None and pairwise.decided
