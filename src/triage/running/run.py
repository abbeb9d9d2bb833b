"""From a caller's settings to the summary of a recorded session."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from triage.analysis.answer.summary import Summary
from triage.logs.open_any import read_summary
from triage.model.plan import Plan
from triage.recorder.client import start_session
from triage.session.layout import sessions_folder
from triage.session.reader import SessionReader
from triage.text.errors import UserError


@dataclass(frozen=True)
class Destinations:
    sessions: str | None = None
    junit: str | None = None


def run_session(
    plan: Plan, to: Destinations, attend: Callable[[Path], Path], attended: bool = False
) -> Summary:
    """`attend` stays with the session's folder, and returns where it lies then."""
    check_junit_path(to.junit)
    return finish(attend(start_session(plan, sessions_folder(to.sessions), attended)), to)


def finish(folder: Path, to: Destinations) -> Summary:
    if to.junit:
        from triage.report.junit import write_junit
        from triage.report.report_data import Privacy, gather

        with closing(SessionReader(folder)) as reader:
            write_junit(gather(reader, Privacy()), Path(to.junit).expanduser())
    return read_summary(folder)


def check_junit_path(given: str | None) -> None:
    """Before the trials, which may take a night."""
    if given is None:
        return
    path = Path(given).expanduser().absolute()
    existing = next(each for each in (path, *path.parents) if os.path.exists(each))
    if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
        raise UserError(f"Cannot write --junit {given}. Name a file in a folder that you may write to.")
