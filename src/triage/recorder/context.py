"""The recorder's journal and inbox, and the session that they add up to."""

from __future__ import annotations

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from triage.model import journal
from triage.model.journal import Record
from triage.model.plan import Plan
from triage.model.requests import Action, Request
from triage.recorder.disk import Disk
from triage.recorder.scheduler import other_arm
from triage.recorder.trial.command import TRIAL_MARKER
from triage.session.inbox import take_requests
from triage.session.journal_file import JournalReader, JournalWriter
from triage.session.layout import JOURNAL, read_header
from triage.session.model import Session
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState

_LOOK_SECONDS = 0.05
# Only readers need these, and a night's worth would add up.
_NOT_REMEMBERED = (journal.EvidenceTaken, journal.TelemetryRead, journal.HookRan)
# A sync in mid-trial can delay the child's own writes, so only what must outlive a power cut gets one.
_SYNCED = (
    journal.TrialStarted,
    journal.EvidenceTaken,
    journal.TrialEnded,
    journal.HookRan,
    journal.RecorderEnded,
)


class Halt(Exception):
    """No further trial may start. Its text says why."""


class RecorderContext:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.disk = Disk(folder)
        header = read_header(folder)
        self.session = Session(folder, "folder", "recording", header, ScheduleState(header.plan))
        # How often each has been asked of this recorder.
        self.requests: Counter[Action] = Counter()
        self._signalled: list[Request] = []
        for record in JournalReader(folder / JOURNAL).read_new():
            self._remember(record)
        self._journal = JournalWriter(folder / JOURNAL)

    @property
    def plan(self) -> Plan:
        return self.session.plan

    @property
    def interruptions(self) -> int:
        """Rises whenever the user wants the running trial ended."""
        return self.requests["stop"] + self.requests["toggle"]

    def write(self, record: Record) -> None:
        """Never raises: on a full disk the trial must still be stopped."""
        self._remember(record)
        for _ in range(2):
            try:
                return self._journal.append(record, sync=isinstance(record, _SYNCED))
            except OSError:
                self.disk.note_refused_write()
        return None

    def notice(self, text: str, trial: int | None = None) -> None:
        if not any((each.text, each.trial) == (text, trial) for each in self.session.notices):
            self.write(journal.NoteAdded(time.time(), text, trial))

    def ask_to_stop(self) -> None:
        """Safe in a signal handler."""
        self._signalled.append(Request("stop"))

    def take_requests(self) -> None:
        signalled, self._signalled = self._signalled, []
        for request in (*take_requests(self.folder), *signalled):
            if request.action == "toggle" and self.plan.arm(request.arm or "") is None:
                request = replace(request, arm=other_arm(self.session))
            self.requests[request.action] += 1
            self.write(journal.Requested(time.time(), request))

    def wait(self, until: Callable[[], bool], seconds: float = math.inf) -> bool:
        """Says whether the condition came to hold in time. Requests are taken meanwhile."""
        deadline = time.monotonic() + seconds
        while not until():
            if time.monotonic() >= deadline:
                return False
            self.pause()
        return True

    def pause(self, seconds: float = _LOOK_SECONDS) -> None:
        time.sleep(seconds)
        self.take_requests()

    @contextlib.contextmanager
    def waiting(self, why: journal.WaitReason, text: str) -> Iterator[None]:
        """Tells readers why nothing moves."""
        self.write(journal.WaitBegan(time.time(), why, text))
        try:
            yield
        finally:
            self.write(journal.WaitEnded(time.time()))

    def close(self) -> None:
        self.disk.give_up_reserve()
        self._journal.close()

    def _remember(self, record: Record) -> None:
        if isinstance(record, journal.TrialStarted):
            # Only the mark that finds its orphans is needed later, and a command can be long.
            record = replace(record, command=(), env={TRIAL_MARKER: record.env.get(TRIAL_MARKER)})
        if not isinstance(record, _NOT_REMEMBERED):
            self.session = apply(self.session, record)
