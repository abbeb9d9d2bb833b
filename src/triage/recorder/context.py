"""What every part of the recorder shares."""

from __future__ import annotations

from pathlib import Path

from triage.model.plan import Plan
from triage.recorder.disk import Disk
from triage.recorder.journal import Journal
from triage.recorder.requests import RequestQueue
from triage.session.model import Session
from triage.session.moving_folder import MovingFolder


class Halt(Exception):
    """No further trial may start. Its text says why."""


class RecorderContext:
    def __init__(self, folder: Path) -> None:
        self.location = MovingFolder(folder)
        self.disk = Disk(self.location)
        self.journal = Journal(folder, self.disk)
        self.requests = RequestQueue(self.location.handle, self.journal)

    @property
    def folder(self) -> Path:
        return self.location.path

    @property
    def session(self) -> Session:
        return self.journal.session

    @property
    def plan(self) -> Plan:
        return self.session.plan

    def close(self) -> None:
        self.disk.give_up_reserve()
        self.journal.close()
        self.location.close()
