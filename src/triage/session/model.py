"""A session as its readers see it: one frozen snapshot, the same for a live run, a folder and a bundle."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from triage.model.environment import Environment, InputFile
from triage.model.evidence import Evidence, Telemetry
from triage.model.failure import FAILED, VALID, TestResult, Verdict
from triage.model.finding import Finding
from triage.model.heartbeats import Heartbeats
from triage.model.journal import (
    ChildStarted,
    Found,
    HookRan,
    NoteAdded,
    RecorderEnded,
    Requested,
    StallFlagged,
    TestsRan,
    TrialEnded,
    TrialStarted,
    WaitBegan,
    WorkerEnded,
    WorkerQueued,
    WorkerStarted,
)
from triage.model.ops import TrialOps
from triage.model.plan import Plan
from triage.model.provenance import Interpreter, Provenance
from triage.model.search import SearchState
from triage.model.stacks import Stack
from triage.model.trial_stats import TrialStats
from triage.session.layout import Header
from triage.session.schedule_state import ScheduleState

SessionKind = Literal["folder", "bundle", "file"]
# "following" is a bare log that may still grow; "snapshot" is a bundle of a session that was live.
State = Literal["recording", "ended", "interrupted", "following", "snapshot"]
# Shared, so that the recorder, which keeps no heartbeats, spends nothing on them.
_NO_HEARTBEATS = Heartbeats()
_WAITS_FOR_THE_USER = ("hold", "reset")


@dataclass(frozen=True, slots=True)
class Stall:
    flagged: StallFlagged
    evidence: tuple[Evidence, ...] = ()
    recovered_at: float | None = None

    @property
    def stacks(self) -> tuple[Stack, ...]:
        """The first that were captured, since they are the nearest to the stall's start."""
        return next((evidence.stacks for evidence in self.evidence if evidence.stacks), ())


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    start: TrialStarted
    child: ChildStarted | None = None
    end: TrialEnded | None = None
    stalls: tuple[Stall, ...] = ()
    # The time of its last progress, while it is silent for far longer than any of its iterations.
    silent_since: float | None = None
    # Evidence from outside any stall: taken at a silence, asked for by the user, or left by a crash.
    dumps: tuple[Evidence, ...] = ()
    telemetry: tuple[Telemetry, ...] = ()
    hooks: tuple[HookRan, ...] = ()
    heartbeats: Heartbeats = _NO_HEARTBEATS
    # From the journal, or from a bundle, whose raw files may be trimmed.
    stored_stats: TrialStats | None = None
    # Its number in the session. 0 if none was recorded.
    provenance: int = 0
    ops: TrialOps | None = None
    # The latest record of each source.
    found: tuple[Found, ...] = ()
    # With the results of all such records.
    test_run: TestsRan | None = None

    @property
    def tests(self) -> tuple[TestResult, ...]:
        return self.test_run.results if self.test_run else ()

    @property
    def findings(self) -> list[Finding]:
        return [finding for record in self.found for finding in record.findings]

    def finding(self, kind: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind == kind), None)

    @property
    def differs_from(self) -> int | None:
        """Return the earlier trial whose op hashes it should have had, and has not."""
        return next((found.pair.left for found in self.findings if found.pair and found.is_failure), None)

    @property
    def number(self) -> int:
        return self.start.trial

    @property
    def arm(self) -> str:
        return self.start.arm

    @property
    def card(self) -> int:
        """Trials are compared only within one card. It is 0 for all unless the plan spreads over cards."""
        return self.start.card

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


@dataclass(frozen=True, slots=True)
class Worker:
    number: int
    queued: WorkerQueued | None = None
    start: WorkerStarted | None = None
    end: WorkerEnded | None = None
    # The number of its latest trial.
    trial: int | None = None

    @property
    def is_retired(self) -> bool:
        return self.end is not None and self.end.why in ("halted", "needs-reset")


@dataclass(frozen=True, eq=False)
class Session:
    # As the user named it.
    path: Path
    kind: SessionKind
    state: State
    # Holds the plan as it was written; `plan` is as it stands.
    header: Header
    schedule: ScheduleState
    trials: Sequence[Trial] = ()
    environment: Environment = field(default_factory=Environment)
    # A file that changed in mid-session is listed again, with its new hash.
    inputs: tuple[InputFile, ...] = ()
    provenances: Mapping[int, Provenance] = field(default_factory=dict)
    interpreters: Mapping[int, Interpreter] = field(default_factory=dict)
    # The user's changes and notes, and what triage noticed.
    requests: tuple[Requested, ...] = ()
    notices: tuple[NoteAdded, ...] = ()
    workers: Mapping[int, Worker] = field(default_factory=dict)
    # By worker.
    waits: Mapping[int | None, WaitBegan] = field(default_factory=dict)
    ending: RecorderEnded | None = None
    # By their source.
    findings: Mapping[str, tuple[Finding, ...]] = field(default_factory=dict)
    search: SearchState | None = None
    # By card, the trial whose dirty ending no reset has followed.
    dirty: Mapping[int, int] = field(default_factory=dict)
    # Some trial has sent heartbeats, so one that exits before its first never got going.
    sends_heartbeats: bool = False
    # The recorder lives a little longer than "recording" lasts, to write the bundle.
    recorder_alive: bool = False
    # Below 1 while the raw files are still being read.
    fraction_read: float = 1.0

    @property
    def plan(self) -> Plan:
        return self.schedule.plan

    @cached_property
    def running_trials(self) -> tuple[Trial, ...]:
        return tuple(trial for trial in self.trials if trial.end is None)

    @property
    def running(self) -> Trial | None:
        """The one most worth a look: one that has stalled, or else the oldest."""
        return min(self.running_trials, key=lambda trial: trial.open_stall is None, default=None)

    @cached_property
    def whole_trials(self) -> dict[int, list[Trial]]:
        """Return each trial that ran the command from its start, and those that went on with its tests."""
        firsts: dict[int | None, int] = {}
        parts: dict[int, list[Trial]] = {}
        for trial in self.trials:
            first = firsts[trial.number] = firsts.get(trial.start.continues, trial.number)
            parts.setdefault(first, []).append(trial)
        return parts

    @property
    def living_workers(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.start and not worker.end]

    @property
    def waits_for_user(self) -> list[WaitBegan]:
        """The held hangs, and then the cards that must be reset by hand."""
        return [wait for why in _WAITS_FOR_THE_USER for wait in self.waits.values() if wait.why == why]

    @property
    def waiting(self) -> WaitBegan | None:
        """The most pressing wait."""
        return next(iter([*self.waits_for_user, *self.waits.values()]), None)

    def provenance_of(self, trial: Trial) -> Provenance:
        return self.provenances.get(trial.provenance) or Provenance()

    def position_of(self, number: int) -> int | None:
        """Find a trial in `trials`, which are in the order of their numbers."""
        position = bisect_left(self.trials, number, key=lambda trial: trial.number)
        return position if position < len(self.trials) and self.trials[position].number == number else None

    def trial(self, number: int) -> Trial | None:
        position = self.position_of(number)
        return None if position is None else self.trials[position]
