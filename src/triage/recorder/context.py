"""What every part of the recorder shares."""

from __future__ import annotations

from pathlib import Path

from triage.model.plan import Plan
from triage.recorder.disk import Disk
from triage.recorder.journal import Journal
from triage.recorder.requests import RequestQueue
from triage.session.model import Session


class Halt(Exception):
    """No further trial may start. Its text says why."""


class RecorderContext:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.disk = Disk(folder)
        self.journal = Journal(folder, self.disk)
        self.requests = RequestQueue(self.journal)

    @property
    def session(self) -> Session:
        return self.journal.session

    @property
    def plan(self) -> Plan:
        return self.session.plan

    def close(self) -> None:
        self.disk.give_up_reserve()
        self.journal.close()
