"""A plan: the repro, its arms, limits and hooks, with nothing left to look up."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from triage.model.search import Search

Phase = Literal["startup", "loop", "teardown"]
Hook = Literal["before", "on-stall", "reset"]

UNSET = "unset"
ALL_DEVICES = "all"
BUILT_IN_PLACEHOLDERS = ("jsonl", "trial", "trial_dir", "python", "script")
# `${NAME}` belongs to the shell.
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)\}")


@dataclass(frozen=True)
class Arm:
    name: str
    values: Mapping[str, str] = field(default_factory=dict)
    # None removes the variable, even when it is inherited.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # The full hash that `bisect` checks out for it.
    commit: str | None = None

    @property
    def factors(self) -> dict[str, str]:
        return {
            **self.values,
            **{name: UNSET if value is None else value for name, value in self.env.items()},
        }

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**inherited, **self.env}.items() if value is not None}


@dataclass(frozen=True)
class Plan:
    name: str
    command: tuple[str, ...]
    arms: tuple[Arm, ...]
    cwd: str = "."
    python: str | None = None
    script: str | None = None
    # Files beside the script that it needs but does not import.
    files: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    shipped: bool = False
    simulated: bool = False
    vendor: str | None = None
    # Per arm, or for a search in all.
    trials: int = 1
    until_fail: bool = False
    until_decided: bool = False
    stall: float = 60.0
    # The user set `stall`, so it also applies to progress that is only inferred.
    stall_given: bool = False
    # None follows `stall`, also when that is changed in mid-session.
    startup: float | None = None
    teardown: float | None = None
    grace: float | None = None
    timeout: float | None = None
    fail_on: tuple[str, ...] = ()
    same_digests: bool = False
    hold: bool = False
    before: str | None = None
    on_stall: str | None = None
    reset: str | None = None
    hook_timeout: float = 300.0
    device: str | None = None
    devices: str | None = None
    jobs: int | None = None
    slurm: int | None = None
    sbatch: str | None = None
    allow_holder: tuple[str, ...] = ()
    lock_file: str | None = None
    no_lock: bool = False
    no_reset: bool = False
    no_telemetry: bool = False
    no_stacks: bool = False
    device_dump: bool = False
    ops: Literal["log", "hash"] | None = None
    search: Search | None = None
    collect: tuple[str, ...] = ()
    attach: tuple[str, ...] = ()
    map: tuple[str, ...] = ()
    pattern: str | None = None
    redact: tuple[str, ...] = ()
    # What planning noticed, such as an arm that this machine cannot run.
    notes: tuple[str, ...] = ()

    def allowance(self, phase: Phase) -> float:
        """Seconds without progress that make a stall."""
        if phase == "startup":
            return 10 * self.stall if self.startup is None else self.startup
        if phase == "teardown":
            return 5 * self.stall if self.teardown is None else self.teardown
        return self.stall

    @property
    def is_stall_set(self) -> bool:
        """Format 1 did not record whether it was given."""
        return self.stall_given or self.stall != Plan.stall

    @property
    def spreads_over_cards(self) -> bool:
        return bool(self.devices or self.slurm)

    @property
    def is_parallel(self) -> bool:
        return self.spreads_over_cards or (self.jobs or 1) > 1

    @property
    def grace_seconds(self) -> float:
        return self.stall / 2 if self.grace is None else self.grace

    @property
    def hooks(self) -> dict[Hook, str]:
        given: dict[Hook, str | None] = {
            "before": self.before,
            "on-stall": self.on_stall,
            "reset": self.reset,
        }
        return {hook: command for hook, command in given.items() if command}

    def hook_commands(self, values: Mapping[str, str]) -> Iterator[tuple[Hook, str | None, str]]:
        """Each hook with an arm's name and its command there. The name is None if all arms have the same."""
        for hook, template in self.hooks.items():
            by_arm = {arm.name: fill_shell(template, {**values, **arm.factors}) for arm in self.arms}
            if len(set(by_arm.values())) == 1:
                yield hook, None, by_arm[self.arms[0].name]
            else:
                yield from ((hook, name, command) for name, command in by_arm.items())

    def arm(self, name: str) -> Arm | None:
        return self._arms_by_name.get(name)

    def label(self, arm_name: str) -> str:
        """`eth` for `dispatch=eth`, where the value alone is a word that tells the arms apart."""
        return self._labels.get(arm_name, arm_name)

    @cached_property
    def _arms_by_name(self) -> dict[str, Arm]:
        return {arm.name: arm for arm in reversed(self.arms)}

    @cached_property
    def _labels(self) -> dict[str, str]:
        values = {arm.name: arm.name.partition("=")[2] for arm in self.arms}
        plain = all(re.fullmatch(r"[A-Za-z][\w.-]*", value) and value != UNSET for value in values.values())
        distinct = len(set(values.values())) == len(values)
        return values if plain and distinct else {}


def fill(template: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace the known placeholders, in one pass, and leave other braces alone."""
    return PLACEHOLDER.sub(
        lambda found: quote(values[found[1]]) if found[1] in values else found[0], template
    )


def fill_shell(template: str, values: Mapping[str, str]) -> str:
    """Like `fill`, for a shell command: a value stays text, also where the template has it in quotes."""
    pieces: list[str] = []
    quote, start = "", 0
    for found in PLACEHOLDER.finditer(template):
        if found[1] in values:
            before = template[start : found.start()]
            quote, start = _open_quote(before, quote), found.end()
            pieces += [before, quote, shlex.quote(values[found[1]]), quote]
    return "".join([*pieces, template[start:]])


def _open_quote(text: str, quote: str) -> str:
    """The quote that is open after `text`, given the one that was open before it."""
    escaped = False
    for character in text:
        if escaped:
            escaped = False
        elif character == "\\" and quote != "'":
            escaped = True
        elif character in "'\"" and quote in ("", character):
            quote = "" if quote else character
    return quote
