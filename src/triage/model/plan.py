"""A plan: the repro, its arms, limits and hooks, with nothing left to look up."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from triage.agent._triage_agent.probe_table import OFFERED_PROBES
from triage.model.options import (
    CARDS,
    DEEPER,
    FAILING,
    FILE_ONLY,
    HOOKS,
    LENGTH,
    READING,
    RUN,
    SESSION,
    VARYING,
    option,
    options_of,
)
from triage.model.search import Search

Phase = Literal["startup", "loop", "teardown"]
Hook = Literal["before", "on-stall", "reset"]

UNSET = "unset"
ALL_DEVICES = "all"
# The options of a plan that apply to `attach`.
ATTACH_KEYS = ("stall", "device-dump", "no-telemetry", "vendor", "map", "pattern", "redact")
BUILT_IN_PLACEHOLDERS = ("jsonl", "trial", "trial_dir", "python", "script")
# `${NAME}` belongs to the shell.
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)\}")
_OPS_HELP = "; ".join(
    ["log every torch or ttnn op", *(f"{name}: {use}" for name, use in OFFERED_PROBES.items())]
)


@dataclass(frozen=True)
class Arm:
    name: str
    values: Mapping[str, str] = field(default_factory=dict)
    # None removes the variable, even when it is inherited.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # The full hash that `bisect` checks out for it.
    commit: str | None = None
    # In place of the plan's. For another `--ops` mode, set TRIAGE_OPS in `env`.
    command: tuple[str, ...] | None = None
    # The names in `env` that --env sets for every arm, which are no factors.
    fixed: tuple[str, ...] = ()
    # In place of the plan's allowances, in every phase.
    stall: float | None = None
    # The arm whose bits each of its trials should have.
    compared_with: str | None = None

    @property
    def factors(self) -> dict[str, str]:
        varied = {name: value for name, value in self.env.items() if name not in self.fixed}
        return {**self.values, **{name: UNSET if value is None else value for name, value in varied.items()}}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**inherited, **self.env}.items() if value is not None}


@dataclass(frozen=True)
class Job:
    """What `attach` looks at, in place of running the command."""

    # By pid, when each outermost process began, which tells it from a later one with that pid.
    processes: Mapping[str, float]
    logs: tuple[str, ...] = ()
    slurm_job: str | None = None


@dataclass(frozen=True)
class Plan:
    name: str
    command: tuple[str, ...]
    arms: tuple[Arm, ...]
    cwd: str = "."
    python: str | None = None
    script: str | None = None
    shipped: bool = False
    search: Search | None = None
    job: Job | None = None
    # What planning noticed, such as an arm that this machine cannot run.
    notes: tuple[str, ...] = ()
    # The options as they were typed, by their keys, with those of the plan file and the script.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The user set `stall`, so it also applies to progress that is only inferred.
    stall_given: bool = False
    # Says which settings came from the box's defaults.
    defaults_note: str | None = None

    needs: tuple[str, ...] = option((), FILE_ONLY, "modules that the repro imports, or cuda, or nvcc")
    files: tuple[str, ...] = option((), FILE_ONLY, "files beside the script that belong in the bundle")
    simulated: bool = option(False, FILE_ONLY, "mark every view and report as simulated")

    env: tuple[str, ...] = option((), VARYING, "set a variable for every arm", "NAME=VALUE")

    trials: int = option(
        1,
        LENGTH,
        "trials per arm (default 1); for a search, the most in all (default 2000)",
        "N",
        "Trials",
        "10",
    )
    until_fail: bool = option(
        False, LENGTH, "stop at the first failure; --trials is the cap", label="Until it fails", only=RUN
    )
    until_decided: bool = option(
        False,
        LENGTH,
        "stop once the arms are known to differ, or at --trials",
        label="Until decided",
        only=RUN,
    )

    stall: float = option(
        60.0, FAILING, "seconds without progress that make a stall (default 60)", "S", "Stall, seconds", "60"
    )
    # None follows `stall`, also when that is changed in mid-session.
    startup: float | None = option(
        None, FAILING, "the same before the first iteration (default 10 times --stall)", "S"
    )
    teardown: float | None = option(None, FAILING, "the same after done (default 5 times --stall)", "S")
    grace: float | None = option(
        None, FAILING, "a stall that lasts this much longer is a hang (default half of --stall)", "S"
    )
    timeout: float | None = option(
        None, FAILING, "a trial that takes this long is a hang", "S", "Timeout, seconds", "600"
    )
    fail_on: tuple[str, ...] = option(
        (),
        FAILING,
        "a line of output that matches makes the trial a mismatch",
        "REGEX",
        "Fail on",
        "loss.*nan",
    )
    same_digests: bool = option(
        False, FAILING, "the digests of all arms and cards must agree too", label="Same digests"
    )

    ops: str | None = option(None, DEEPER, _OPS_HELP, label="Op log", choices=("log", *OFFERED_PROBES))
    provoke: str | None = option(
        None,
        DEEPER,
        "apply the delay or poison that `triage provoke` found",
        "SPEC",
        "Provoke",
        "pause@a.py:8",
    )
    device_dump: bool = option(
        False,
        DEEPER,
        "at a hang, ask the card what it runs: a CUDA core dump or tt-triage",
        label="Device dump",
    )
    hold: bool = option(False, DEEPER, "leave a hung trial alive until it is released", label="Hold a hang")
    no_stacks: bool = option(False, DEEPER, "capture no stacks from outside, and add no thread to the child")
    no_telemetry: bool = option(False, DEEPER, "do not poll the device")

    before: str | None = option(
        None, HOOKS, "shell hook before each trial", "CMD", "Before each trial", "rm -rf ~/.cache/kernels"
    )
    on_stall: str | None = option(
        None,
        HOOKS,
        "shell hook at a stall, once the evidence is on disk",
        "CMD",
        "At a stall",
        "dmesg | tail",
    )
    reset: str | None = option(
        None, HOOKS, "shell hook after a hang, a crash or a kill", "CMD", "Reset", "tt-smi -r $TRIAGE_DEVICE"
    )
    hook_timeout: float = option(300.0, HOOKS, "deadline of a hook (default 300)", "S")

    device: str | None = option(None, CARDS, "the card to lock, watch and name in hooks", "ID", "Device", "0")
    devices: str | None = option(
        None, CARDS, "one worker on each of these cards; {device} is its id", "all|ID,ID", "Devices", "all"
    )
    jobs: int | None = option(None, CARDS, "N workers with no card, for work on the CPU", "N", "Jobs", "4")
    slurm: int | None = option(
        None,
        CARDS,
        "N workers as a Slurm job array; the sessions folder must be shared",
        "N",
        "Slurm jobs",
        "16",
    )
    sbatch: str | None = option(
        None, CARDS, "sbatch's arguments, as one string", "ARGS", "sbatch arguments", "--gres=gpu:1"
    )
    allow_holder: tuple[str, ...] = option(
        (), CARDS, "a process, such as a daemon, that may hold the card", "NAME|PID"
    )
    vendor: str | None = option(
        None, CARDS, "tenstorrent, nvidia or none (default: whichever has a card here)", "NAME"
    )
    lock_file: str | None = option(None, CARDS, "lock this file too, to take turns with another tool", "FILE")
    no_lock: bool = option(False, CARDS, "take no device lock")
    no_reset: bool = option(False, CARDS, "go on after a dirty ending without waiting for a reset")

    map: tuple[str, ...] = option((), READING, "read a heartbeat field from another key", "FIELD=KEY[:UNIT]")
    pattern: str | None = option(None, READING, "read heartbeats from plain lines, by named groups", "REGEX")

    collect: tuple[str, ...] = option((), SESSION, "keep matching files that a trial wrote", "GLOB")
    attach: tuple[str, ...] = option(
        (), SESSION, "put an input file, or a folder of them, in the bundle", "PATH"
    )
    with_data: bool = option(
        False, SESSION, "let the bundle hold saved tensors, which it otherwise leaves out"
    )
    redact: tuple[str, ...] = option((), SESSION, "also remove this from the bundle and the report", "REGEX")

    def with_settings_since(self, before: Plan) -> Plan:
        """Adds to `settings` the options that have changed since `before`, as if they had been typed."""
        settings = dict(self.settings)
        for flag in PLAN_OPTIONS:
            if flag.is_flag and (value := getattr(self, flag.name)) != getattr(before, flag.name):
                settings[flag.key] = list(value) if isinstance(value, tuple) else value
        return replace(self, settings={key: value for key, value in settings.items() if value is not None})

    def for_arm(self, name: str) -> Plan:
        """Returns the plan with that arm's own allowances, if it has any."""
        stall = arm.stall if (arm := self.arm(name)) else None
        if stall is None:
            return self
        return replace(self, stall=stall, startup=stall, teardown=self.teardown or stall, stall_given=True)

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


PLAN_OPTIONS = options_of(Plan)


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
