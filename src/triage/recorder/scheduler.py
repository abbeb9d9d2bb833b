"""Which arm runs next, and when a plan has its answer."""

from __future__ import annotations

from dataclasses import replace

from triage.analysis.digests import arm_digests, disagreement
from triage.analysis.pairwise import widest_pair
from triage.analysis.tally import tallies_of
from triage.session.model import Session
from triage.session.schedule_state import QueuedTrial


def next_trial(session: Session) -> QueuedTrial | None:
    schedule, plan = session.schedule, session.plan
    if schedule.queued or schedule.stopped:
        return next(iter(schedule.queued), None)
    counts = {tally.arm.name: tally.counted for tally in tallies_of(session)}
    arms = [schedule.pinned] if schedule.pinned else list(counts)
    round_number = min(counts[arm] for arm in arms)
    if round_number >= plan.trials:
        return None
    # Every other round runs backwards, so that a machine that drifts favours no arm.
    order = reversed(arms) if round_number % 2 else iter(arms)
    return QueuedTrial(next(arm for arm in order if counts[arm] == round_number), extra=False)


def other_arm(session: Session) -> str:
    """The one after the arm that is running, or is about to."""
    names = [arm.name for arm in session.plan.arms]
    toggled = (queued.arm for queued in session.schedule.queued if not queued.extra)
    current = next(toggled, session.trials[-1].arm if session.trials else names[0])
    return names[(names.index(current) + 1) % len(names)]


def settlement(session: Session) -> str | None:
    """Why the trial that has just ended is the last one that is needed."""
    last = session.trials[-1]
    if session.schedule.stopped:
        return None
    if session.plan.until_fail and last.failed:
        return f"Stopped at the first failure, in trial {last.number} (--until-fail)."
    # Trials that the user adds to a decided plan all run.
    before = replace(session, trials=session.trials[:-1])
    if session.plan.until_fail and _digests_differ(session) and not _digests_differ(before):
        return f"Stopped after trial {last.number}, whose digests differ from earlier ones (--until-fail)."
    if session.plan.until_decided and _is_decided(session) and not _is_decided(before):
        return f"Stopped after trial {last.number}: the arms are known to differ (--until-decided)."
    return None


def _digests_differ(session: Session) -> bool:
    digests = {tally.label: arm_digests(tally.trials) for tally in tallies_of(session)}
    return disagreement(digests, session.plan.same_digests) is not None


def _is_decided(session: Session) -> bool:
    pairwise = widest_pair(tallies_of(session), "sequential")
    return pairwise is not None and pairwise.decided
