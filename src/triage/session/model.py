"""A session as its readers see it: one frozen snapshot, the same for a live run, a folder and a bundle."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from triage.model.environment import Environment, InputFile
from triage.model.evidence import Evidence, Telemetry
from triage.model.heartbeats import Heartbeats
from triage.model.journal import (
    FAILED,
    VALID,
    ChildStarted,
    HookRan,
    NoteAdded,
    RecorderEnded,
    Requested,
    StallFlagged,
    TrialEnded,
    TrialStarted,
    Verdict,
    WaitBegan,
)
from triage.model.plan import Plan
from triage.model.stacks import Stack
from triage.model.trial_stats import TrialStats
from triage.session.layout import Header
from triage.session.schedule_state import ScheduleState

SessionKind = Literal["folder", "bundle", "file"]
# "following" is a bare log that may still grow; "snapshot" is a bundle of a session that was live.
State = Literal["recording", "ended", "interrupted", "following", "snapshot"]
# Shared, so that the recorder, which keeps no heartbeats, spends nothing on them.
_NO_HEARTBEATS = Heartbeats()


@dataclass(frozen=True, slots=True)
class Stall:
    flagged: StallFlagged
    evidence: tuple[Evidence, ...] = ()
    recovered_at: float | None = None

    @property
    def stacks(self) -> tuple[Stack, ...]:
        """The first that were captured, since they are the nearest to the stall's start."""
        return next((evidence.stacks for evidence in self.evidence if evidence.stacks), ())


@dataclass(frozen=True, eq=False)
class Trial:
    start: TrialStarted
    child: ChildStarted | None = None
    end: TrialEnded | None = None
    stalls: tuple[Stall, ...] = ()
    # Evidence from outside any stall: asked for by the user, or left by a crash.
    dumps: tuple[Evidence, ...] = ()
    telemetry: tuple[Telemetry, ...] = ()
    hooks: tuple[HookRan, ...] = ()
    heartbeats: Heartbeats = _NO_HEARTBEATS
    # From the journal, or from a bundle, whose raw files may be trimmed.
    stored_stats: TrialStats | None = None

    @property
    def number(self) -> int:
        return self.start.trial

    @property
    def arm(self) -> str:
        return self.start.arm

    @property
    def verdict(self) -> Verdict | None:
        return self.end.verdict if self.end else None

    @property
    def valid(self) -> bool:
        return self.verdict in VALID

    @property
    def failed(self) -> bool:
        return self.verdict in FAILED

    @property
    def open_stall(self) -> Stall | None:
        """The stall that it is in, or ended in."""
        return self.stalls[-1] if self.stalls and self.stalls[-1].recovered_at is None else None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """All of it, oldest first."""
        at_stalls = [evidence for stall in self.stalls for evidence in stall.evidence]
        return tuple(sorted([*at_stalls, *self.dumps], key=lambda evidence: evidence.t))


@dataclass(frozen=True, eq=False)
class Session:
    # As the user named it.
    path: Path
    kind: SessionKind
    state: State
    # Holds the plan as it was written; `plan` is as it stands.
    header: Header
    schedule: ScheduleState
    trials: tuple[Trial, ...] = ()
    environment: Environment = field(default_factory=Environment)
    # A file that changed in mid-session is listed again, with its new hash.
    inputs: tuple[InputFile, ...] = ()
    # The user's changes and notes, and what triage noticed.
    requests: tuple[Requested, ...] = ()
    notices: tuple[NoteAdded, ...] = ()
    waiting: WaitBegan | None = None
    ending: RecorderEnded | None = None
    # A dirty ending that no reset has followed.
    dirty: bool = False
    # Some trial has sent heartbeats, so one that exits before its first never got going.
    sends_heartbeats: bool = False
    # The recorder lives a little longer than "recording" lasts, to write the bundle.
    recorder_alive: bool = False
    # Below 1 while the raw files are still being read.
    fraction_read: float = 1.0

    @property
    def plan(self) -> Plan:
        return self.schedule.plan

    @property
    def running(self) -> Trial | None:
        return self.trials[-1] if self.trials and self.trials[-1].end is None else None

    def trial(self, number: int) -> Trial | None:
        return next((trial for trial in reversed(self.trials) if trial.number == number), None)
