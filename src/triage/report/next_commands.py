"""The next steps as commands to paste, and as settings for the console to start."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from triage.analysis.answer.next_steps import Command, NextStep
from triage.analysis.answer.summary import Summary
from triage.analysis.trial.code_versions import inherited_and_read
from triage.model.command import fill_command
from triage.model.plan import Arm, Plan
from triage.model.search import Factor, Search
from triage.planning.interpreters import active_python, known_pythons
from triage.planning.searches import search_defaults
from triage.planning.settings import Settings
from triage.planning.settings_text import command_line
from triage.report.plan_settings import script_block, settings_of
from triage.session.layout import sessions_folder
from triage.session.model import Session

# Every shell has these, so they need not be passed on.
_OF_THE_SHELL = ("HOME", "PATH", "PWD", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "HOSTNAME", "TMPDIR")


@dataclass(frozen=True)
class NextCommand:
    purpose: str
    command: Command
    # For `make_plan`, in the folder `cwd`. Empty for `resume`.
    settings: Settings
    # For a shell in the current folder.
    line: str
    cwd: str
    # What `resume` adds to the plan.
    more_trials: int | None = None
    # What `line` sets in the environment.
    variables: Mapping[str, str] = field(default_factory=dict)


def next_commands(summary: Summary, show: Callable[[Path], str] = str) -> tuple[NextCommand, ...]:
    """`show` spells the path of the session."""
    session = summary.session
    block = script_block(session) if summary.next_steps else {}
    commands = (
        _resume(session, step, show) if step.command == "resume" else _here(session, step, block, show)
        for step in summary.next_steps
    )
    return tuple(filter(None, commands))


def portable_line(session: Session, step: NextStep, block: Settings) -> str | None:
    """For a report's reader, who has other folders and another interpreter."""
    settings = None if step.command == "resume" else _settings(session.plan, step, block)
    return variables_prefix(session) + command_line(settings) if settings else None


def plan_settings(session: Session, arm: Arm | None = None) -> dict[str, Any] | None:
    """Those that run the session's plan again, or one arm of it, as no search, in its working directory."""
    plan = _plan_after(session.plan, NextStep("", "run", arm=arm))
    return _with_python(plan, settings_of(plan, script_block(session)))


def inherited_variables(session: Session) -> dict[str, str]:
    """Those that the code read, which the user may have set for this one command."""
    arms = session.plan.arms[:1] if session.plan.search else session.plan.arms
    read = {name: value for arm in arms for name, value in inherited_and_read(session, arm.name).items()}
    return {
        name: value
        for name, value in read.items()
        if value is not None and name.isidentifier() and name not in _OF_THE_SHELL
    }


def variables_prefix(session: Session) -> str:
    return "".join(f"{name}={shlex.quote(value)} " for name, value in inherited_variables(session).items())


def _resume(session: Session, step: NextStep, show: Callable[[Path], str]) -> NextCommand | None:
    if session.kind != "folder":
        return None
    more = step.changes.get("trials")
    words = ["triage", "resume", show(session.path), *(["--trials", str(more)] if more else [])]
    return NextCommand(step.purpose, "resume", {}, shlex.join(words), session.plan.cwd, more)


def _here(
    session: Session, step: NextStep, block: Settings, show: Callable[[Path], str]
) -> NextCommand | None:
    plan = session.plan
    settings = _with_python(plan, _settings(plan, step, block))
    if settings is None:
        return None
    is_elsewhere = os.path.isdir(plan.cwd) and not os.path.samefile(plan.cwd, ".")
    flags = {**settings, **_sessions_option(session, show)}
    line = variables_prefix(session) + command_line(flags)
    line = f"cd {shlex.quote(plan.cwd)} && {line}" if is_elsewhere else line
    return NextCommand(
        step.purpose, step.command, settings, line, plan.cwd, None, inherited_variables(session)
    )


def _sessions_option(session: Session, show: Callable[[Path], str]) -> Settings:
    """The next session lands beside this one."""
    folder = session.path.absolute().parent
    if session.kind != "folder" or folder == Path(session.plan.cwd, sessions_folder()):
        return {}
    if folder.is_relative_to(session.plan.cwd):
        return {"sessions": str(folder.relative_to(session.plan.cwd))}
    return {"sessions": str(folder)} if show(folder) == str(folder) else {}


def _with_python(plan: Plan, settings: dict[str, Any] | None) -> dict[str, Any] | None:
    is_used = any("{python}" in text for text in (*plan.command, *plan.hooks.values()))
    if settings is None or not (is_used and plan.python and os.path.exists(plan.python)):
        return settings
    is_found_again = "repro" in settings and (
        plan.simulated or plan.python == (active_python() or known_pythons()[0])
    )
    return settings if is_found_again else {**settings, "python": plan.python}


def _settings(plan: Plan, step: NextStep, block: Settings) -> dict[str, Any] | None:
    plan = _plan_after(plan, step)
    # The script's block, a hook or a pattern may need the placeholders.
    if step.arm and not (block or plan.hooks or plan.collect):
        plan = _with_values_filled(plan, step.changes.get("vary", {}))
    return settings_of(plan, block)


def _with_values_filled(plan: Plan, varied: Container[str]) -> Plan:
    (arm,) = plan.arms
    fixed = {name: value for name, value in arm.values.items() if name not in varied}
    arm = replace(arm, values={name: value for name, value in arm.values.items() if name in varied})
    return replace(plan, arms=(arm,), command=fill_command(plan.command, fixed))


def _plan_after(plan: Plan, step: NextStep) -> Plan:
    arms = (step.arm,) if step.arm else plan.arms[:1] if plan.search else plan.arms
    plan = replace(
        plan,
        arms=arms,
        command=step.words or plan.command,
        search=None,
        trials=1 if plan.search else plan.trials,
    )
    if step.command == "shrink" or step.command == "suspects":
        return _as_search(plan, Search(step.command), step)
    changes = {key.replace("-", "_"): value for key, value in step.changes.items()}
    return replace(
        plan, **{name: getattr(Plan, name) if value is None else value for name, value in changes.items()}
    )


def _as_search(plan: Plan, search: Search, step: NextStep) -> Plan:
    """It ends by itself, and must not wait for the user at each hang."""
    values, variables = step.changes.get("vary", {}), step.changes.get("vary-env", {})
    factors = tuple(
        Factor(name, tuple(levels), name in variables) for name, levels in {**values, **variables}.items()
    )
    start = replace(plan.arms[0], values={**dict.fromkeys(values, ""), **plan.arms[0].values})
    return replace(
        plan,
        arms=(start,),
        search=replace(search, factors=factors),
        **search_defaults(search, {}),
        until_fail=False,
        until_decided=False,
        hold=False,
    )
