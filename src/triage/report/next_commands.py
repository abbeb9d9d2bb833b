"""The next steps as commands to paste, and as settings for the console to start."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from triage.analysis.answer.summary import Summary
from triage.analysis.trial.code_versions import inherited_and_read
from triage.model.next_step import NextStep
from triage.planning.interpreters import active_python, known_pythons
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
    command: str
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
    makers = {"resume": _resume, "extract": _of_the_session}
    commands = (makers.get(step.command, _here)(summary.session, step, show) for step in summary.next_steps)
    return tuple(filter(None, commands))


def portable_line(session: Session, step: NextStep, block: Settings) -> str | None:
    """For a report's reader, who has other folders and another interpreter."""
    settings = None if step.command in ("resume", "extract") else settings_of(session, block, step)
    return variables_prefix(session) + command_line(settings) if settings else None


def local_settings(session: Session, step: NextStep) -> dict[str, Any] | None:
    """Returns a step's settings for the plan's working directory, with the interpreter that it used."""
    plan, settings = session.plan, settings_of(session, script_block(session), step)
    is_used = any("{python}" in text for text in (*plan.command, *plan.hooks.values()))
    if settings is None or not (is_used and plan.python and os.path.exists(plan.python)):
        return settings
    is_found_again = "repro" in settings and (
        plan.simulated or plan.python == (active_python() or known_pythons()[0])
    )
    return settings if is_found_again else {**settings, "python": plan.python}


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


def _of_the_session(session: Session, step: NextStep, show: Callable[[Path], str]) -> NextCommand | None:
    """Make a search that takes its command and options from this session."""
    if session.kind != "folder":
        return None
    settings = {"search": step.command, "source": str(session.path.absolute())}
    is_usual = session.path.absolute().parent == sessions_folder().absolute()
    beside = {} if is_usual else {"sessions": show(session.path.parent)}
    line = command_line({**settings, "source": show(session.path), **beside})
    return NextCommand(step.purpose, step.command, settings, line, ".")


def _here(session: Session, step: NextStep, show: Callable[[Path], str]) -> NextCommand | None:
    plan = session.plan
    settings = local_settings(session, step)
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
