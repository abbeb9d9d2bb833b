"""What is known about a trial's processes and its device at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from triage.model.finding import Finding
from triage.model.stacks import Stack

EvidenceCause = Literal["stall", "silence", "request", "exit"]
Activity = Literal["spinning", "polling", "blocked", "uninterruptible", "suspended", "exited"]
# Why a trial's ops came to a stop. It decides which of them can be blamed.
StopCause = Literal["stall", "device-error", "crash"]

# Every reading that a vendor may give, with its unit. One that is None is shown as missing.
READING_UNITS = {
    "temperature": "°C",
    "clock": "MHz",
    "power": "W",
    "voltage": "V",
    "current": "A",
    "utilization": "%",
    "memory": "MiB",
    "heartbeat": "",
    "ecc errors": "",
}


@dataclass(frozen=True)
class ProcessState:
    pid: int
    parent: int
    command: str
    activity: Activity
    cpu_percent: float
    memory_bytes: int
    threads: int
    # The kernel function that the main thread waits in.
    waits_in: str | None = None
    rank: str | None = None
    # It has a card's device node open.
    uses_device: bool = False
    # The main thread sleeps on a futex that other processes can hold, as one of multiprocessing's locks is.
    in_shared_wait: bool = False
    host: str | None = None


@dataclass(frozen=True)
class Telemetry:
    """One poll of one device. `t` and `seconds` let a latency spike be checked against the poll."""

    t: float
    seconds: float
    device: str
    readings: Mapping[str, float | None] = field(default_factory=dict)
    problem: str | None = None

    def shown(self, name: str) -> str:
        value = self.readings.get(name)
        return "missing" if value is None else f"{value:.10g} {READING_UNITS.get(name, '')}".rstrip()


@dataclass(frozen=True)
class Kernel:
    """What a card was running: a CUDA kernel, or a Tenstorrent op."""

    name: str
    file: str | None = None
    line: int | None = None
    # What else the vendor gives, such as `grid`, or `previous op` and `cores`.
    details: Mapping[str, str] = field(default_factory=dict)

    @property
    def location(self) -> str | None:
        name = self.file and self.file.rpartition("/")[2]
        return f"{name}:{self.line}" if name and self.line else name


@dataclass(frozen=True)
class Evidence:
    t: float
    cause: EvidenceCause
    # The process that is most likely the stuck one comes first.
    stacks: tuple[Stack, ...] = ()
    processes: tuple[ProcessState, ...] = ()
    last_lines: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # What could not be captured, and why.
    gaps: tuple[str, ...] = ()
    # Only with --device-dump.
    kernels: tuple[Kernel, ...] = ()
    # Why that gave nothing.
    dump_failure: str | None = None
    # The pid of the one process, of several, that holds up the others.
    culprit: int | None = None
    # The Slurm nodes that were asked for their processes.
    hosts: tuple[str, ...] = ()
    # What the ranks' collectives show, if they are out of step.
    collectives: Finding | None = None
    # The simple variables at the first stack's place. They are the user's data, so no bundle has them.
    variables: Mapping[str, str] = field(default_factory=dict)
