"""The one reader of a session: live, ended, or unpacked from a bundle."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from triage.heartbeats.overrides import Overrides, parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model import journal
from triage.model.heartbeats import Heartbeats
from triage.model.serialization import decode
from triage.model.trial_stats import TrialStats
from triage.session import layout
from triage.session.journal_file import JournalReader
from triage.session.liveness import recorder_alive, still_running
from triage.session.model import Session, SessionKind, State, Trial
from triage.session.replay import apply
from triage.session.schedule_state import ScheduleState
from triage.session.unzip import read_manifest, unpack
from triage.text.source import FileSource, Source

RECORDER_DIED = "the recorder or the host died"

_POLL_BYTES = 8 << 20
_EVERYTHING = 1 << 62


class Reader(Protocol):
    """One thread polls; the sessions and streams that it returns may go to any other."""

    # Where the session's files lie, for a bundle in a temporary folder. None for a bare log.
    @property
    def folder(self) -> Path | None: ...

    def poll(self) -> Session:
        """Does a bounded amount of reading. The same object comes back while nothing has changed."""

    def read_all(self) -> Session: ...

    def stream(self, trial: int, name: str) -> Source:
        """One of `layout.STREAMS`."""

    def close(self) -> None: ...


class SessionReader:
    def __init__(self, path: Path, maps: tuple[str, ...] = (), pattern: str | None = None) -> None:
        self._unpacked = None if path.is_dir() else tempfile.TemporaryDirectory(prefix="triage-")
        self.folder = Path(self._unpacked.name) if self._unpacked else path
        try:
            if self._unpacked:
                unpack(path, self.folder)
            header = layout.read_header(self.folder, path)
            manifest = self.folder / layout.MANIFEST
            self.manifest = read_manifest(manifest, path) if manifest.is_file() else None
            self._overrides = parse_overrides((*header.plan.map, *maps), pattern or header.plan.pattern)
        except BaseException:
            self.close()
            raise
        self._is_reread = bool(maps) or pattern is not None
        self._journal = JournalReader(self.folder / layout.JOURNAL)
        kind: SessionKind = "bundle" if self.manifest else "folder"
        self._recorded = self._shown = Session(path, kind, "ended", header, ScheduleState(header.plan))
        self._readers: dict[int, HeartbeatReader] = {}
        self._finished: dict[int, Heartbeats] = {}
        self._trials: dict[int, tuple[Trial, Trial]] = {}
        self._basis: object = None

    @property
    def journal_bytes(self) -> int:
        """How much of the journal the latest session was made from."""
        return self._journal.offset

    def poll(self) -> Session:
        return self._read(_POLL_BYTES)

    def read_all(self) -> Session:
        return self._read(_EVERYTHING)

    def stream(self, trial: int, name: str) -> Source:
        return FileSource(self.folder / layout.trial_member(trial) / name)

    def close(self) -> None:
        if self._unpacked:
            self._unpacked.cleanup()

    def _read(self, budget: int) -> Session:
        # Before the journal: a recorder that ends between the two would else look as if it had died.
        alive = self.manifest is None and recorder_alive(self.folder)
        for record in self._journal.read_new():
            self._recorded = apply(self._recorded, record)
        state = self._state(alive)
        unwatched = self._recorded.running_trials if state == "interrupted" else ()
        orphaned = tuple(trial.child for trial in unwatched if trial.child and still_running(trial.child))
        fraction = self._read_heartbeats(budget, may_grow=self.manifest is None and (alive or bool(orphaned)))
        trials = tuple(map(self._with_heartbeats, self._recorded.trials))
        basis = (self._recorded, trials, alive, orphaned, fraction)
        if basis != self._basis:
            self._basis = basis
            session = replace(
                self._recorded, state=state, trials=trials, recorder_alive=alive, fraction_read=fraction
            )
            self._shown = self._with_what_is_missing(session, orphaned)
        return self._shown

    def _state(self, alive: bool) -> State:
        if self._recorded.ending:
            return "ended"
        return "recording" if alive else "snapshot" if self.manifest and self.manifest.live else "interrupted"

    def _read_heartbeats(self, budget: int, may_grow: bool) -> float:
        """The newest trial first, as that is the one on screen. Returns the fraction read."""
        unread = [trial for trial in reversed(self._recorded.trials) if trial.number not in self._finished]
        left = 0.0
        for trial in unread:
            if budget <= 0:
                left += 1
                continue
            if trial.number not in self._readers:
                self._readers[trial.number] = heartbeat_reader(self.folder, trial.number, self._overrides)
            reader = self._readers[trial.number]
            budget += reader.bytes_read
            if reader.poll(budget - reader.bytes_read):
                left += 1 - reader.bytes_read / reader.bytes_total
            elif trial.end or not may_grow:
                reader.finish()
                self._finished[trial.number] = self._readers.pop(trial.number).snapshot()
            # Opening a trial has its cost too.
            budget -= reader.bytes_read + _POLL_BYTES // 64
        return 1 - left / len(self._recorded.trials) if left else 1.0

    def _with_heartbeats(self, trial: Trial) -> Trial:
        reader = self._readers.get(trial.number)
        heartbeats = reader.snapshot() if reader else self._finished.get(trial.number, trial.heartbeats)
        recorded, shown = self._trials.get(trial.number, (None, trial))
        if recorded is not trial or shown.heartbeats is not heartbeats:
            stored = self._stored_stats(trial)
            shown = replace(trial, heartbeats=heartbeats, stored_stats=stored)
            self._trials[trial.number] = (trial, shown)
        return shown

    def _stored_stats(self, trial: Trial) -> TrialStats | None:
        if self._is_reread:
            return None
        if self.manifest is None:
            # The journal's statistics lack the results, so they stand in only until the streams are read.
            return None if trial.number in self._finished else trial.stored_stats
        try:
            file = self.folder / layout.trial_member(trial.number) / layout.TRIAL_STATS
            return decode(TrialStats, json.loads(file.read_bytes()))
        except (OSError, ValueError, RecursionError):
            return None

    def _with_what_is_missing(self, session: Session, orphaned: tuple[journal.ChildStarted, ...]) -> Session:
        notes = list(self.manifest.trimmed if self.manifest else ())
        if self._journal.damaged:
            notes.append(f"The journal has {self._journal.damaged} damaged record(s), as a power cut leaves.")
        if session.state == "interrupted":
            notes.append(self._why_interrupted(session.path))
            session = replace(session, waits={})
            for trial in session.running_trials:
                session = apply(session, interruption(trial, trial.heartbeats))
            notes += [
                f"Trial {child.trial}'s child is still running, unwatched, as pid {child.pid}."
                for child in orphaned
            ]
        created = session.header.created
        return replace(
            session, notices=(*(journal.NoteAdded(created, note) for note in notes), *session.notices)
        )

    def _why_interrupted(self, path: Path) -> str:
        if not (self.folder / layout.HEADER).exists():
            return f"{path} was moved or deleted. If the command cleans that place, give --sessions another."
        remedy = "" if self.manifest else f" Go on with `triage resume {path}`."
        return f"The recorder or the host died before the plan ran out.{remedy}"


def empty_session(folder: Path) -> Session:
    """Return a live session as it is before its first record."""
    header = layout.read_header(folder)
    return Session(folder, "folder", "recording", header, ScheduleState(header.plan))


def heartbeat_reader(folder: Path, trial: int, overrides: Overrides) -> HeartbeatReader:
    sources = {name: FileSource(folder / layout.trial_member(trial) / name) for name in layout.STREAMS}
    return HeartbeatReader(sources, overrides)


def interruption(trial: Trial, heartbeats: Heartbeats, cause: str = RECORDER_DIED) -> journal.TrialEnded:
    """The ending of a trial that nothing watches any more, at the last moment that the journal knows of."""
    stall = trial.open_stall
    times = [trial.start.t, *(each.t for each in trial.evidence), *(each.t for each in trial.telemetry)]
    times += [each.t for each in trial.hooks]
    reason = cause + (" during a stall" if stall else "")
    return journal.TrialEnded(max(times), trial.number, "interrupted", heartbeats.phase(), reason, dirty=True)
