"""From a caller's settings to the summary of a recorded session."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

from triage.analysis.answer.summary import Summary
from triage.logs.open_any import read_summary
from triage.model.journal import Record
from triage.model.plan import Plan
from triage.model.requests import Request
from triage.recorder.client import start_session, submit
from triage.session.journal_file import JournalReader
from triage.session.layout import (
    JOURNAL,
    RECORDER_LOG,
    MovingFolder,
    sessions_folder,
    was_deleted,
)
from triage.session.line_index import last_lines
from triage.session.liveness import recorder_alive
from triage.session.model import Session
from triage.session.reader import SessionReader, empty_session
from triage.session.replay import apply
from triage.text.errors import UserError
from triage.text.source import FileSource

_POLL_SECONDS = 0.05


def run_session(
    plan: Plan, output: Mapping[str, Any], attend: Callable[[Path], Path], attended: bool = False
) -> Summary:
    """Records the plan where `output` says. `attend` stays with its folder, and returns where that lies."""
    check_junit_path(junit := output.get("junit"))
    return finish(attend(start_session(plan, sessions_folder(output.get("sessions")), attended)), junit)


def finish(folder: Path, junit: str | None) -> Summary:
    _require_intact(folder, folder)
    if junit:
        from triage.report.junit import write_junit
        from triage.report.report_data import Privacy, gather

        with closing(SessionReader(folder)) as reader:
            write_junit(gather(reader, Privacy()), Path(junit).expanduser())
    return read_summary(folder)


def check_junit_path(given: str | None) -> None:
    """Before the trials, which may take a night."""
    if given is None:
        return
    path = Path(given).expanduser().absolute()
    existing = next(each for each in (path, *path.parents) if os.path.exists(each))
    if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
        raise UserError(f"Cannot write --junit {given}. Name a file in a folder that you may write to.")


class Listener(Protocol):
    def on_record(self, record: Record, session: Session) -> None: ...

    def on_poll(self, session: Session) -> None: ...


def follow_journal(
    folder: Path, wants_stop: Callable[[], bool], listener: Listener | None = None, since: int = 0
) -> Path:
    """The listener hears the records from byte `since` on. Returns where the folder lies at the end."""
    _require_intact(folder, folder)
    with closing(MovingFolder(folder)) as location:
        records = JournalReader(location.handle / JOURNAL)
        session = reduce(apply, records.read_new(up_to=since), empty_session(location.handle))
        is_alive = True
        while is_alive:
            time.sleep(_POLL_SECONDS)
            if wants_stop():
                submit(location.path, Request("stop"), attended=False)
            is_alive = recorder_alive(location.handle)
            if listener:
                for record in records.read_new():
                    session = apply(session, record)
                    listener.on_record(record, session)
                listener.on_poll(session)
        _require_intact(location.handle, folder)
        return location.path


def _require_intact(folder: Path, shown: Path) -> None:
    if was_deleted(folder):
        raise UserError(
            f"{shown} disappeared while it recorded, so there is no verdict. If the command or a hook "
            "cleans that place, as `git clean` or `rm -r` does, give --sessions a folder outside it."
        )


def recorder_death(session: Session) -> str | None:
    """The last words of a recorder that died."""
    log = session.path / RECORDER_LOG
    if session.state == "interrupted" and (last_line := last_lines(FileSource(log), 1)):
        return f"The recorder died: {last_line[0]}. See {log}."
    return None
