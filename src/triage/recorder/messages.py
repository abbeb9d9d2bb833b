"""What the recorder and a worker tell each other, beside journal records. None of it is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from triage.model.environment import Device, InputFile
from triage.model.journal import Record, TrialStarted
from triage.model.plan import Plan


@dataclass(frozen=True)
class Briefing:
    """A worker's first order. `attended` says that somebody is there to reset a card by hand."""

    plan: Plan
    attended: bool


@dataclass(frozen=True)
class Hello:
    """A worker's first message: where it is, and what it has."""

    host: str
    pid: int
    device: str | None
    devices: tuple[Device, ...]
    gaps: tuple[str, ...]
    host_facts: Mapping[str, str | None]


@dataclass(frozen=True)
class Prepare:
    """There is a trial for this worker, once its card is locked, free and clean."""

    user_has_reset: bool


@dataclass(frozen=True)
class Ready:
    after_dirty: bool
    # The ids of the cards that a trial sees, and the variables that hide all others.
    device_by_arm: Mapping[str, str | None]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Assignment:
    start: TrialStarted
    sends_heartbeats: bool
    # The first of this recorder.
    is_first: bool


@dataclass(frozen=True)
class PythonSeen:
    path: str
    # Empty if no agent told it.
    import_path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Observed:
    """A trial's provenance so far. The copies of its files lie in the worker's folder."""

    trial: int
    commit: str | None = None
    changes: InputFile | None = None
    pythons: tuple[PythonSeen, ...] = ()
    files: tuple[InputFile, ...] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    # Attachments and arguments, which belong to the whole session.
    data: tuple[InputFile, ...] = ()
    frameworks: tuple[str, ...] = ()
    patched: tuple[str, ...] = ()
    other_changes: int = 0


@dataclass(frozen=True)
class Idle:
    """The worker has done what it was told, or has given up preparing."""


@dataclass(frozen=True)
class ResetWanted:
    """The worker's card is dirty, and the reset may reach other cards of its host."""

    # False if the hook is known to miss this card, which another worker's reset then does not clean.
    is_covered: bool


@dataclass(frozen=True)
class ResetTurn:
    """No trial of the session runs on the worker's host, and none starts until its reset has ended."""

    # The cards that the session's workers have locked, and those of them that wait for this reset.
    locked: tuple[Device, ...]
    dirty: tuple[Device, ...]


@dataclass(frozen=True)
class Flush:
    """The recorder sends it back once all that came before it is in the journal."""


@dataclass(frozen=True)
class Pulse:
    """The recorder is alive. No lock or pid could show that to another host."""


@dataclass(frozen=True)
class Dismissal:
    pass


Message = (
    Record | Briefing | Hello | Prepare | Ready | Assignment | Observed | Idle | Flush | Pulse | Dismissal
) | (ResetWanted | ResetTurn)
MESSAGE_TYPES: dict[str, type[Message]] = {kind.__name__: kind for kind in get_args(Message)}
