"""What a search adds to its engine in the recorder: arms, wording, and what a trial needs around it."""

from abc import ABC, abstractmethod
from collections.abc import Container
from pathlib import Path
from typing import Generic

from triage.model.command import fill_command
from triage.model.plan import Arm, Plan, fill_shell
from triage.model.search import SearchState
from triage.recorder.command import placeholders
from triage.recorder.context import RecorderContext
from triage.searches.engine import Engine, Setting
from triage.searches.hunt import Hunt
from triage.text.shell import shell_line


class Driver(ABC, Generic[Setting]):
    # Whether the `before` hook builds a setting, once for all the trials of it that follow each other.
    builds = False
    # The arms in which the same failure may show at another line.
    moves_failure: Container[str] = ()

    def __init__(self, context: RecorderContext) -> None:
        assert context.plan.search is not None
        self.context, self.search, self.start = context, context.plan.search, context.plan.arms[0]

    @abstractmethod
    def new_engine(self) -> Engine[Setting]: ...

    @abstractmethod
    def arm_of(self, setting: Setting) -> Arm: ...

    @abstractmethod
    def setting_of(self, arm: Arm) -> Setting: ...

    @abstractmethod
    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        """Adds what the engine cannot know, such as the answer's command line."""

    def new_hunt(self) -> Hunt:
        return Hunt(self.context.plan, self.moves_failure)

    def left_out(self) -> tuple[str, ...]:
        """Returns the arms that have proved pointless. If they change, the engine starts anew."""
        return ()

    def choose(self, engine: Engine[Setting], running: list[Setting]) -> Setting | None:
        """Returns the next setting, or None if no trial may start now."""
        return engine.choose(running)

    def prepare(self, arm: Arm) -> bool:
        """Runs just before a trial starts, and says whether the `before` hook has already run for it."""
        return False

    def after_trials(self) -> None:
        """Runs whenever some trial has ended."""

    def close(self) -> None:
        """Undoes what `prepare` did. No trial is running."""


def command_by_hand(plan: Plan, arm: Arm, hunt: Hunt) -> str:
    """Returns a line for the plan's folder, with the `{trial}` and `{device}` of a trial that failed."""
    own = (seen for seen in hunt.observations if seen.trial.arm == arm.name)
    seen = min(own, key=lambda seen: hunt.outcome(seen) != "failed", default=None)
    start = seen.trial.start if seen else None
    values = placeholders(plan, arm, start.index if start else 0, Path(), start.device if start else None)
    line = shell_line(fill_command(arm.command or plan.command, values), arm.env)
    if plan.before is None:
        return line
    return f"{shell_line(['sh', '-c', fill_shell(plan.before, values)], arm.env)} && {line}"
