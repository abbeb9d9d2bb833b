"""A writer's end of the journal, and the session that its records add up to."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from triage.agent._triage_agent.way_table import PROVOKE_VARIABLE
from triage.model import journal
from triage.model.evidence import Evidence
from triage.model.journal import Record
from triage.model.stacks import Stack, ThreadStack
from triage.model.trial_stats import SeriesStats, TrialStats
from triage.recorder.channel import Channel
from triage.recorder.command import TRIAL_MARKER
from triage.recorder.disk import Disk
from triage.recorder.op_marks import MARKS_VARIABLE
from triage.session.journal_file import JournalWriter
from triage.session.model import Session
from triage.session.replay import apply

# Only readers need these, and a night's worth would add up.
_NOT_REMEMBERED = (journal.EvidenceTaken, journal.TelemetryRead, journal.HookRan, journal.TestsRan)
# A sync in mid-trial can delay the child's own writes, so only what must outlive a power cut gets one.
_SYNCED = (
    journal.TrialStarted,
    journal.EvidenceTaken,
    journal.TrialEnded,
    journal.HookRan,
    journal.RecorderEnded,
)


class Journal:
    """A worker's sink is its channel to the recorder, which alone writes the journal's file."""

    def __init__(
        self, session: Session, sink: JournalWriter | Channel, disk: Disk, worker: int | None = None
    ) -> None:
        self.session = session
        self._sink, self._disk, self._worker = sink, disk, worker
        self._is_sync_due = self._is_batching = False
        self._recent_stats: deque[TrialStats] = deque(maxlen=16)

    def write(self, record: Record) -> None:
        """Never raises: on a full disk the trial must still be stopped."""
        self.remember(record)
        self._disk.try_twice(lambda: self._sink.append(record))
        self._is_sync_due = self._is_sync_due or isinstance(record, _SYNCED)
        if not self._is_batching:
            self.sync()

    def sync(self) -> None:
        is_due, self._is_sync_due = self._is_sync_due, False
        try:
            if is_due:
                self._sink.sync()
        except OSError as error:
            self._disk.note_refused_write(error)

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """One sync for all that is written in it, so that no worker waits for the others' syncs."""
        self._is_batching = True
        try:
            yield
        finally:
            self._is_batching = False
            self.sync()

    def note(self, text: str, trial: int | None = None) -> None:
        if not any((each.text, each.trial) == (text, trial) for each in self.session.notices):
            self.write(journal.NoteAdded(time.time(), text, trial))

    @contextlib.contextmanager
    def waiting(self, why: journal.WaitReason, text: str) -> Iterator[None]:
        """Tells readers why nothing moves."""
        self.write(journal.WaitBegan(time.time(), why, text, self._worker))
        try:
            yield
        finally:
            self.write(journal.WaitEnded(time.time(), self._worker))

    def remember(self, record: Record) -> None:
        if isinstance(record, journal.TrialStarted):
            # Later it needs only its orphans, its marks and whether it is a control. A command can be long.
            names = (TRIAL_MARKER, MARKS_VARIABLE, PROVOKE_VARIABLE)
            env = {name: record.env[name] for name in names if name in record.env}
            record = replace(record, command=(), env=env)
        if isinstance(record, journal.Found) and record.trial:
            record = replace(record, findings=tuple(replace(found, blocks=()) for found in record.findings))
        if isinstance(record, journal.TrialEnded):
            record = replace(record, memory=())
        if isinstance(record, journal.TrialMeasured):
            record = replace(record, stats=self._deciding_only(record.stats))
        if isinstance(record, journal.EvidenceTaken) and self.session.plan.search:
            self.session = apply(self.session, replace(record, evidence=_place_only(record.evidence)))
        elif isinstance(record, journal.TestsRan) and self.session.plan.settings.get("tests"):
            # `shrink --tests` chooses its arms by them.
            self.session = apply(self.session, record)
        elif not isinstance(record, _NOT_REMEMBERED):
            self.session = apply(self.session, record)

    def _deciding_only(self, stats: TrialStats) -> TrialStats:
        """Keeps the figures that decide something. Most trials have the same digests, and share one copy."""
        series = (
            SeriesStats(
                each.case, each.rank, 0, 0, None, each.digests, each.distinct_digests, 0, each.mismatch
            )
            for each in stats.series
        )
        search = self.session.plan.search
        kept = TrialStats(series=tuple(series), latency=stats.latency if search and search.slower else None)
        if kept not in self._recent_stats:
            self._recent_stats.append(kept)
        return self._recent_stats[self._recent_stats.index(kept)]


def _place_only(evidence: Evidence) -> Evidence:
    """A search tells failures apart by where they are."""
    places = (stack.place for stack in evidence.stacks[:1])
    stacks = tuple(Stack((ThreadStack((place,) if place else ()),)) for place in places)
    return Evidence(evidence.t, evidence.cause, stacks=stacks)
