"""The plan as it stands after the user's requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from triage.model.journal import TrialStarted
from triage.model.plan import UNSET, Arm, Plan
from triage.model.requests import Request


@dataclass(frozen=True)
class QueuedTrial:
    """A trial that the user asked for by name, or the rest of a trial's tests."""

    arm: str
    extra: bool
    continues: int | None = None


@dataclass(frozen=True)
class ScheduleState:
    plan: Plan
    queued: tuple[QueuedTrial, ...] = ()
    # The arm that the session stays on.
    pinned: str | None = None
    paused: bool = False
    stopped: bool = False
    # Whether what ran may depend on what the user saw, which rules out a fixed-count test.
    altered: bool = False
    # By arm, all its trials so far.
    started: Mapping[str, int] = field(default_factory=dict)
    # By card and arm, the trials that count toward the plan or are running.
    taken: Mapping[tuple[int, str], int] = field(default_factory=dict)


def after_start(schedule: ScheduleState, start: TrialStarted) -> ScheduleState:
    is_queued = schedule.queued and schedule.queued[0].arm == start.arm
    return replace(
        with_taken(schedule, start, 1),
        queued=schedule.queued[1:] if is_queued else schedule.queued,
        started={**schedule.started, start.arm: schedule.started.get(start.arm, 0) + (not start.continues)},
    )


def with_taken(schedule: ScheduleState, start: TrialStarted, change: int) -> ScheduleState:
    if start.extra:
        return schedule
    key = (start.card, start.arm)
    return replace(schedule, taken={**schedule.taken, key: schedule.taken.get(key, 0) + change})


def after_request(schedule: ScheduleState, request: Request) -> ScheduleState:
    plan, arm, number = schedule.plan, request.arm or "", request.number or 0
    match request.action:
        case "toggle" if plan.arm(arm):
            reruns = [queued for queued in schedule.queued if queued.extra]
            return replace(
                schedule, queued=(QueuedTrial(arm, False), *reruns), pinned=arm, paused=False, altered=True
            )
        case "rerun" if plan.arm(arm):
            return replace(
                schedule, queued=(*schedule.queued, QueuedTrial(arm, True)), paused=False, altered=True
            )
        case "alternate":
            return replace(schedule, pinned=None, stopped=False, paused=False)
        case "stop":
            return replace(schedule, queued=(), stopped=True, paused=False)
        case "pause":
            return replace(schedule, paused=True)
        case "resume" if number:
            return _replanned(replace(schedule, pinned=None), replace(plan, trials=plan.trials + int(number)))
        case "resume":
            # Going on after a pause keeps the arm; finishing a plan needs all of them.
            return replace(
                schedule, pinned=schedule.pinned if schedule.paused else None, stopped=False, paused=False
            )
        case "hold" | "no-hold":
            return replace(schedule, plan=replace(plan, hold=request.action == "hold"))
        case "set-trials" if number >= 1:
            return _replanned(schedule, replace(plan, trials=int(number)))
        case "set-stall" if number > 0:
            return replace(schedule, plan=replace(plan, stall=number, stall_given=True), altered=True)
        case "set-startup" if number > 0:
            return replace(schedule, plan=replace(plan, startup=number), altered=True)
        case "add-value" if added := arms_with_value(plan, request.text or ""):
            return _replanned(schedule, replace(plan, arms=(*plan.arms, *added)))
    return schedule


def _replanned(schedule: ScheduleState, plan: Plan) -> ScheduleState:
    return replace(schedule, plan=plan, stopped=False, altered=True)


def arms_with_value(plan: Plan, assignment: str) -> tuple[Arm, ...]:
    """The new arms that `NAME=value` brings: one for each combination of the other factors."""
    name, _, value = assignment.partition("=")
    added: list[Arm] = []
    for arm in plan.arms:
        if name not in arm.factors or not value or "\0" in value:
            continue
        if name in arm.values:
            changed = replace(arm, values={**arm.values, name: value})
        else:
            changed = replace(arm, env={**arm.env, name: None if value == UNSET else value})
        if all(changed.factors != known.factors for known in (*plan.arms, *added)):
            added.append(replace(changed, name=arm_name(changed.factors)))
    return tuple(added)


def arm_name(factors: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in factors.items()) or "default"
