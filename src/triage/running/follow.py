"""Follows a session's journal until its recorder has exited."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Protocol

from triage.model.journal import Record
from triage.model.requests import Request
from triage.recorder.client import submit
from triage.session.journal_file import JournalReader
from triage.session.layout import JOURNAL, RECORDER_LOG, read_header
from triage.session.line_index import last_lines
from triage.session.liveness import recorder_alive
from triage.session.model import Session
from triage.session.moving_folder import MovingFolder
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState
from triage.text.source import FileSource

_POLL_SECONDS = 0.05


class Listener(Protocol):
    def on_record(self, record: Record, session: Session) -> None: ...

    def on_poll(self, session: Session) -> None: ...


def follow_journal(
    folder: Path, wants_stop: Callable[[], bool], listener: Listener | None = None, since: int = 0
) -> Path:
    """The listener hears the records from byte `since` on. Returns where the folder lies at the end."""
    with contextlib.closing(MovingFolder(folder)) as location:
        header, records = read_header(folder), JournalReader(location.handle / JOURNAL)
        session = Session(location.handle, "folder", "recording", header, ScheduleState(header.plan))
        session = reduce(apply, records.read_new(up_to=since), session)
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
        return location.path


def recorder_death(session: Session) -> str | None:
    """The last words of a recorder that died."""
    log = session.path / RECORDER_LOG
    if session.state == "interrupted" and (last_line := last_lines(FileSource(log), 1)):
        return f"The recorder died: {last_line[0]}. See {log}."
    return None
