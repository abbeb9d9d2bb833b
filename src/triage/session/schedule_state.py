"""The plan as it stands after the user's changes of course."""

from __future__ import annotations

from dataclasses import dataclass, replace

from triage.model.plan import UNSET, Arm, Plan
from triage.model.requests import Request


@dataclass(frozen=True)
class Asked:
    """A trial that the user asked for by name."""

    arm: str
    extra: bool


@dataclass(frozen=True)
class Course:
    plan: Plan
    asked: tuple[Asked, ...] = ()
    # The arm that the session stays on.
    pinned: str | None = None
    paused: bool = False
    stopped: bool = False
    # Whether what ran may depend on what the user saw, which rules out a fixed-count test.
    altered: bool = False


def steer(course: Course, request: Request) -> Course:
    plan, arm, number = course.plan, request.arm or "", request.number or 0
    match request.action:
        case "toggle" if plan.arm(arm):
            reruns = [asked for asked in course.asked if asked.extra]
            return replace(course, asked=(Asked(arm, False), *reruns), pinned=arm, paused=False, altered=True)
        case "rerun" if plan.arm(arm):
            return replace(course, asked=(*course.asked, Asked(arm, True)), paused=False, altered=True)
        case "alternate":
            return replace(course, pinned=None, stopped=False, paused=False)
        case "stop":
            return replace(course, asked=(), stopped=True, paused=False)
        case "pause":
            return replace(course, paused=True)
        case "resume" if number:
            return _replanned(replace(course, pinned=None), replace(plan, trials=plan.trials + int(number)))
        case "resume":
            # Going on after a pause keeps the arm; finishing a plan needs all of them.
            return replace(
                course, pinned=course.pinned if course.paused else None, stopped=False, paused=False
            )
        case "hold" | "no-hold":
            return replace(course, plan=replace(plan, hold=request.action == "hold"))
        case "set-trials" if number >= 1:
            return _replanned(course, replace(plan, trials=int(number)))
        case "set-stall" if number > 0:
            return replace(course, plan=replace(plan, stall=number), altered=True)
        case "add-value" if added := arms_with_value(plan, request.text or ""):
            return _replanned(course, replace(plan, arms=(*plan.arms, *added)))
    return course


def _replanned(course: Course, plan: Plan) -> Course:
    return replace(course, plan=plan, stopped=False, altered=True)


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
