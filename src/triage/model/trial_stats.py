"""A trial's statistics. A bundle stores them, so they hold where raw files are trimmed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from triage.model.heartbeats import DigestGroup, Mismatch, PrintedValue


@dataclass(frozen=True)
class Spike:
    iteration: int
    ms: float


@dataclass(frozen=True)
class Latency:
    """Milliseconds. The percentiles and the maximum cover every iteration."""

    p50: float
    p99: float
    max: float
    max_at: int
    # The median and the tail with the warm-up left out.
    steady: float
    steady_p99: float
    # The median of the last third over that of the first, where there are enough iterations.
    drift: float | None = None
    # The median of the last fifth over that of the first, if each fifth is slower than the one before.
    slowdown: float | None = None
    spike_count: int = 0
    # The tallest few.
    spikes: tuple[Spike, ...] = ()


@dataclass(frozen=True)
class SeriesStats:
    case: str | None
    rank: str | None
    iterations: int
    last_iteration: int
    latency: Latency | None = None
    # The first groups, where there are very many: `distinct_digests` counts them all.
    digests: tuple[DigestGroup, ...] = ()
    distinct_digests: int = 0
    checks: int = 0
    mismatch: Mismatch | None = None
    other_hashes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class StatedFinding:
    """What a repro says that it found, in a `finding` heartbeat."""

    text: str
    ok: bool = True


@dataclass(frozen=True)
class TrialStats:
    iterations: int = 0
    last_iteration: int | None = None
    # Over all cases and ranks.
    latency: Latency | None = None
    series: tuple[SeriesStats, ...] = ()
    # The fields of the `open` record.
    opened: Mapping[str, Any] = field(default_factory=dict)
    # The fields of each `result` record, and the JSON objects that are no heartbeats.
    results: tuple[Mapping[str, Any], ...] = ()
    objects: tuple[Mapping[str, Any], ...] = ()
    mapping: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    malformed: int = 0
    malformed_example: str | None = None
    is_inferred: bool = False
    losses: tuple[PrintedValue, ...] = ()
    suspect_lines: Mapping[str, str] = field(default_factory=dict)
    finding: StatedFinding | None = None
    # The `blocks` of its findings, as they were sent.
    blocks: tuple[Any, ...] = ()


def series_name(case: str | None, rank: str | None) -> str:
    """Empty for the only series of a plain loop."""
    return ", ".join(filter(None, [case, None if rank is None else f"rank {rank}"]))
