"""The recorder's end of the journal, and the session that its records add up to."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from triage.model import journal
from triage.model.journal import Record
from triage.recorder.command import TRIAL_MARKER
from triage.recorder.disk import Disk
from triage.session.journal_file import JournalReader, JournalWriter
from triage.session.layout import JOURNAL, read_header
from triage.session.model import Session
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState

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


class Journal:
    def __init__(self, folder: Path, disk: Disk) -> None:
        header = read_header(folder)
        self.session = Session(folder, "folder", "recording", header, ScheduleState(header.plan))
        for record in JournalReader(folder / JOURNAL).read_new():
            self._remember(record)
        self._disk, self._file = disk, JournalWriter(folder / JOURNAL)

    def write(self, record: Record) -> None:
        """Never raises: on a full disk the trial must still be stopped."""
        self._remember(record)
        try:
            self._file.append(record)
        except OSError as error:
            # That gives up the reserve, so a second try may work.
            self._disk.note_refused_write(error)
            with contextlib.suppress(OSError):
                self._file.append(record)
        try:
            if isinstance(record, _SYNCED):
                self._file.sync()
        except OSError as error:
            self._disk.note_refused_write(error)

    def note(self, text: str, trial: int | None = None) -> None:
        if not any((each.text, each.trial) == (text, trial) for each in self.session.notices):
            self.write(journal.NoteAdded(time.time(), text, trial))

    @contextlib.contextmanager
    def waiting(self, why: journal.WaitReason, text: str) -> Iterator[None]:
        """Tells readers why nothing moves."""
        self.write(journal.WaitBegan(time.time(), why, text))
        try:
            yield
        finally:
            self.write(journal.WaitEnded(time.time()))

    def close(self) -> None:
        self._file.close()

    def _remember(self, record: Record) -> None:
        if isinstance(record, journal.TrialStarted):
            # Only the mark that finds its orphans is needed later, and a command can be long.
            record = replace(record, command=(), env={TRIAL_MARKER: record.env.get(TRIAL_MARKER)})
        if not isinstance(record, _NOT_REMEMBERED):
            self.session = apply(self.session, record)
