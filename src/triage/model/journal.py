"""The records of a session's journal, one JSON object a line. `t` is Unix time."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from triage.model.environment import Device, Environment, InputFile
from triage.model.evidence import Evidence, Telemetry
from triage.model.failure import Failure, TestResult, Verdict
from triage.model.finding import Finding
from triage.model.ops import TrialOps
from triage.model.plan import Arm, Hook, Phase
from triage.model.provenance import Interpreter, Provenance
from triage.model.requests import Request
from triage.model.search import SearchState
from triage.model.serialization import DecodeError, decode, encode
from triage.model.trial_stats import TrialStats

WaitReason = Literal["hold", "reset", "device", "pause", "hook", "stopping"]
EndReason = Literal["finished", "stopped", "halted", "needs-reset"]
WorkerEndReason = Literal["finished", "halted", "needs-reset", "lost"]


@dataclass(frozen=True, slots=True)
class RecorderStarted:
    t: float
    pid: int


@dataclass(frozen=True, slots=True)
class RecorderEnded:
    t: float
    # "halted" and "needs-reset" leave trials undone, and `text` says why.
    why: EndReason
    text: str


@dataclass(frozen=True, slots=True)
class WorkerQueued:
    """Slurm has yet to start it. Written again when the reason changes."""

    t: float
    # 1, 2, ... within the session. No number is used twice.
    worker: int
    job: str
    reason: str = ""


@dataclass(frozen=True, slots=True)
class WorkerStarted:
    t: float
    worker: int
    host: str
    pid: int
    # 1, 2, ... for each host and bus address that the arms are spread over; 0 if they are not spread.
    card: int = 0
    # The ids of its cards, with commas between, and those cards that could be seen.
    device: str | None = None
    devices: tuple[Device, ...] = ()


@dataclass(frozen=True, slots=True)
class WorkerEnded:
    t: float
    worker: int
    # "halted" and "needs-reset" retire its card, and `text` says why.
    why: WorkerEndReason
    text: str = ""


@dataclass(frozen=True, slots=True)
class EnvironmentRecorded:
    t: float
    # Format 1 named this key.
    facts: Environment


@dataclass(frozen=True, slots=True)
class InputsSaved:
    t: float
    files: tuple[InputFile, ...]


@dataclass(frozen=True, slots=True)
class InterpreterRecorded:
    t: float
    number: int
    interpreter: Interpreter


@dataclass(frozen=True, slots=True)
class ProvenanceRecorded:
    """Written once, however many trials share it."""

    t: float
    number: int
    provenance: Provenance


@dataclass(frozen=True, slots=True)
class ProvenanceAssigned:
    """Written before a trial's launch, and again once it is known what the trial has loaded."""

    t: float
    trial: int
    provenance: int


@dataclass(frozen=True, slots=True)
class Requested:
    t: float
    request: Request


@dataclass(frozen=True, slots=True)
class PlanSettled:
    """--until-fail or --until-decided has its answer."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class NoteAdded:
    """Something that the recorder wants a reader to know."""

    t: float
    text: str
    trial: int | None = None


@dataclass(frozen=True, slots=True)
class WaitBegan:
    t: float
    why: WaitReason
    text: str
    # None for the recorder itself.
    worker: int | None = None


@dataclass(frozen=True, slots=True)
class WaitEnded:
    t: float
    worker: int | None = None


@dataclass(frozen=True, slots=True)
class TrialStarted:
    t: float
    # 1, 2, ... within the session, and 0, 1, ... within the arm.
    trial: int
    arm: str
    index: int = 0
    command: tuple[str, ...] = ()
    # All that triage changed in the child's environment. None is a removed variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # A rerun, which does not count toward the plan.
    extra: bool = False
    # No reset followed an earlier dirty ending.
    after_dirty: bool = False
    # As in WorkerStarted, but `device` has only the cards that this trial sees.
    worker: int | None = None
    host: str | None = None
    card: int = 0
    device: str | None = None
    # In a bisect, the `before` hook has already built this commit.
    skips_before: bool = False
    # The trial that hung or crashed in a test, and whose remaining tests this one runs.
    continues: int | None = None


@dataclass(frozen=True, slots=True)
class ChildStarted:
    t: float
    trial: int
    pid: int
    # Boot and start time, which tell this process from a later one with its pid.
    identity: str | None = None


@dataclass(frozen=True, slots=True)
class StallFlagged:
    t: float
    trial: int
    phase: Phase
    # The time of the last progress.
    since: float
    last_iteration: int | None = None
    ranks: tuple[str, ...] = ()
    # The runtime's line, when it says that it waits for the device: then this is no hang.
    waiting: str | None = None


@dataclass(frozen=True, slots=True)
class SilenceChanged:
    """The trial has been silent for far longer than any of its iterations, or no longer is."""

    t: float
    trial: int
    # The time of the last progress. None ends the silence.
    since: float | None = None


@dataclass(frozen=True, slots=True)
class StallRecovered:
    t: float
    trial: int


@dataclass(frozen=True, slots=True)
class EvidenceTaken:
    t: float
    trial: int
    evidence: Evidence


@dataclass(frozen=True, slots=True)
class TelemetryRead:
    t: float
    trial: int
    telemetry: Telemetry


@dataclass(frozen=True, slots=True)
class HookRan:
    t: float
    trial: int
    hook: Hook
    command: str
    seconds: float
    # None when it passed its deadline or was stopped.
    exit_code: int | None
    # Its output, relative to the session folder.
    log: str
    last_line: str = ""


@dataclass(frozen=True, slots=True)
class DeviceCleaned:
    t: float
    by: Literal["hook", "user"]
    card: int = 0


@dataclass(frozen=True, slots=True)
class TrialMeasured:
    """What the recorder read of a trial's iterations. Results can be many, so they stay in the streams."""

    t: float
    trial: int
    stats: TrialStats


@dataclass(frozen=True, slots=True)
class TestsRan:
    """Written before the trial's end. A large suite takes several."""

    __test__ = False

    t: float
    trial: int
    results: tuple[TestResult, ...]
    # pytest's arguments that name tests, the folder that ids start from, and the one that it ran in.
    paths: tuple[str, ...] = ()
    root: str = "."
    cwd: str = "."


@dataclass(frozen=True, slots=True)
class OpsRead:
    """Written before the trial's end."""

    t: float
    trial: int
    ops: TrialOps


@dataclass(frozen=True, slots=True)
class Found:
    """What a check or a search has found. It replaces the earlier findings of the same source."""

    t: float
    # Such as `ops` for the checks of one trial's op logs, or the scope of a comparison.
    source: str
    findings: tuple[Finding, ...]
    # Each trial has sources of its own. None is the whole session.
    trial: int | None = None


@dataclass(frozen=True, slots=True)
class ArmAdded:
    """A search has chosen a setting that it has not run before."""

    t: float
    arm: Arm


@dataclass(frozen=True, slots=True)
class SearchUpdated:
    t: float
    search: SearchState


@dataclass(frozen=True, slots=True)
class MemorySample:
    # How many the trial had done by then.
    iterations: int
    # The resident memory of all its processes.
    bytes: int
    t: float


@dataclass(frozen=True, slots=True)
class TrialEnded:
    t: float
    trial: int
    # None only for a bare log that does not show how its run ended.
    verdict: Verdict | None
    phase: Phase
    reason: str
    exit_code: int | None = None
    signal: str | None = None
    dirty: bool = False
    peak_memory_bytes: int | None = None
    # The pytest or gtest test that it ended in.
    test: str | None = None
    # None if that says nothing of the repro: its progress was inferred, or it never started.
    sent_heartbeats: bool | None = None
    # False for a trial that a scheduler interrupted, since the same limit would end the next one too.
    runs_again: bool = True
    # How many lines at the end of stdout and of stderr answer our own signals. Redaction keeps that count.
    lines_after_signal: Mapping[str, int] = field(default_factory=dict)
    # Of a trial that failed or could not start.
    failure: Failure | None = None
    # Of a pass: a clause on an exception that its exit status hides.
    uncaught: str | None = None
    # How many of pytest's tests never started, and whether another trial is to run them.
    tests_left: int = 0
    goes_on: bool = False
    memory: tuple[MemorySample, ...] = ()

    @property
    def is_cut_short(self) -> bool:
        """Then another trial takes its place in the plan."""
        return self.verdict in ("stopped", "interrupted") and self.runs_again


Record = (
    RecorderStarted
    | RecorderEnded
    | WorkerQueued
    | WorkerStarted
    | WorkerEnded
    | EnvironmentRecorded
    | InputsSaved
    | InterpreterRecorded
    | ProvenanceRecorded
    | ProvenanceAssigned
    | Requested
    | PlanSettled
    | NoteAdded
    | WaitBegan
    | WaitEnded
    | TrialStarted
    | ChildStarted
    | StallFlagged
    | SilenceChanged
    | StallRecovered
    | EvidenceTaken
    | TelemetryRead
    | HookRan
    | DeviceCleaned
    | TrialMeasured
    | TestsRan
    | OpsRead
    | Found
    | ArmAdded
    | SearchUpdated
    | TrialEnded
)

# A record's tag, its `ev` on disk, and the names of its fields are the format. The tag is the name of its
# class, as in `trial-ended`, so a class that is renamed must keep its tag here.
_KEPT_TAGS = {EnvironmentRecorded: "facts-taken", NoteAdded: "noticed", OpsRead: "ops-counted"}
_TAGS = {kind: re.sub(r"\B(?=[A-Z])", "-", kind.__name__).lower() for kind in get_args(Record)} | _KEPT_TAGS
RECORD_TYPES: dict[str, type[Record]] = {tag: kind for kind, tag in _TAGS.items()}
_LATEST_TIME = 1e11


def record_line(record: Record, encoded: Callable[[Record], dict[str, Any]] = encode) -> bytes:
    return json.dumps({"ev": _TAGS[type(record)], **encoded(record)}).encode() + b"\n"


def parse_record(line: bytes, decoded: Callable[..., Record] = decode) -> Record | None:
    """None for a record of a kind that this version does not know; DecodeError for a damaged one."""
    try:
        data = json.loads(line)
        kind = RECORD_TYPES.get(data["ev"])
    except (ValueError, RecursionError, KeyError, TypeError):
        raise DecodeError("not a journal record") from None
    if kind is None:
        return None
    record: Record = decoded(kind, data)
    if not 0 <= record.t < _LATEST_TIME:
        raise DecodeError("the record's time is no time")
    return record
