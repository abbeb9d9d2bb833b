"""What a repro has reported so far, whatever shape it was printed in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from triage.model.plan import Phase

PHASES = ("open", "captured", "done", "closed")
# How progress is known: by native records, --map or --pattern; by a known wording; or by a rising number.
Basis = Literal["declared", "recognized", "inferred"]
# The value of the one group that holds every digest past the limit on distinct ones.
OTHER_VALUES = "(other values)"
# The case of the one series that holds every case and rank past the limit on series.
OTHER_CASES = "(other cases)"


@dataclass(frozen=True)
class DigestGroup:
    """The checks of one series that gave the same value. `first` is an iteration."""

    value: str
    count: int
    first: int


@dataclass(frozen=True)
class Mismatch:
    """An iteration at which the repro itself said that its digest was wrong."""

    iteration: int
    expected: str
    digest: str | None


@dataclass(frozen=True, eq=False)
class TextColumn:
    """The rows that carry some hash, and for each the index of its value."""

    rows: NDArray[np.int64]
    codes: NDArray[np.int32]
    values: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Columns:
    """One row per iteration, in arrival order. A missing `ms` or `t` is NaN."""

    i: NDArray[np.int64]
    ms: NDArray[np.float64]
    t: NDArray[np.float64]
    # Where each row's line starts in its stream, to show the output at that moment.
    offset: NDArray[np.int64]
    # The rows that carry a digest, and for each the index of its group in `Series.digests`.
    digest_rows: NDArray[np.int64]
    digest_groups: NDArray[np.int32]
    # Every hash by its key, `digest` and `MISMATCH` included, so that a series can be cut or merged.
    texts: Mapping[str, TextColumn] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Series:
    """The iterations of one case on one rank."""

    case: str | None
    rank: str | None
    count: int
    last: int
    # Rows whose counter differs from the row before, the first included: a repeat is no progress.
    advances: int
    digests: tuple[DigestGroup, ...]
    mismatch: Mismatch | None
    # Further hashes on the iterations, such as `reference_sha256`: the first few values of each key.
    other_hashes: Mapping[str, tuple[str, ...]]
    columns: Columns
    # The stream that `columns.offset` points into.
    stream: str | None = None
    # How far a bar has advanced. It redraws only now and then, so it has fewer rows.
    steps: int | None = None

    @property
    def iterations(self) -> int:
        return max(self.count, self.steps or 0)


@dataclass(frozen=True)
class RisingCounter:
    """A number in the output that rises steadily."""

    name: str
    # Its line, with N for each number. Empty for JSON.
    example: str
    changes: int
    is_loop: bool
    # A step, a bar or a fraction is progress. Another number is work of some kind, and a retry only waiting.
    shows: Literal["progress", "work", "waiting"]
    # It has reached its total.
    is_over: bool
    is_bar: bool


@dataclass(frozen=True)
class PrintedValue:
    """A value in a progress line, as it was printed."""

    name: str
    value: str
    iteration: int | None = None
    # Only for a value that is not finite.
    line: str = ""


@dataclass(frozen=True)
class Event:
    """A record that is no iteration. `kind` is its `ev`, or None for any other JSON object."""

    kind: str | None
    fields: Mapping[str, Any]
    rank: str | None
    stream: str
    offset: int
    # How many iterations, over all series, had been read when it arrived.
    iterations_before: int


@dataclass(frozen=True, eq=False)
class Heartbeats:
    """A frozen view of one trial's heartbeats. Later reading never changes it."""

    series: tuple[Series, ...] = ()
    events: tuple[Event, ...] = ()
    # The stream that the iterations came from.
    stream: str | None = None
    # Field to the key it was read from, such as {"ms": "dt (s)"}.
    mapping: Mapping[str, str] = field(default_factory=dict)
    # Whole sentences for the user: an ambiguous key, a limit that was passed, a replaced file.
    warnings: tuple[str, ...] = ()
    malformed: int = 0
    malformed_example: str | None = None
    # Result rows past the limit on kept events. They are progress all the same.
    results_dropped: int = 0
    basis: Basis = "inferred"
    # Empty if progress is declared.
    counters: tuple[RisingCounter, ...] = ()
    # The first line with a nan or inf, under "nan", and the first that says FAILED, under "FAILED".
    suspect_lines: Mapping[str, str] = field(default_factory=dict)
    has_launcher_tags: bool = False
    # Known once the output has ended: the first losses, and the value from which on one stayed nan or inf.
    losses: tuple[PrintedValue, ...] = ()
    not_finite: PrintedValue | None = None

    @property
    def iterations(self) -> int:
        return sum(series.iterations for series in self.series)

    @property
    def has_closed(self) -> bool:
        return any(event.kind == "closed" for event in self.events[-3:])

    def phase(self, rank: str | None = None) -> Phase:
        """How far the run, or one of its ranks, has got. `closed` says nothing: an error logs it too."""
        marks = (each for each in reversed(self.events) if each.kind in ("open", "captured", "done"))
        last = next((each for each in marks if rank is None or each.rank in (rank, None)), None)
        if last and last.kind == "done":
            return "teardown"
        has_iterated = any(rank in (None, series.rank) for series in self.series)
        # One process may open the device again, for a second run.
        has_reopened = last is not None and last.iterations_before >= self.iterations
        return "loop" if has_iterated and not has_reopened else "startup"


def says_ok(fields: Mapping[str, Any]) -> bool:
    """Of a `result` or a `finding`. One that does not say is ok."""
    return fields.get("ok", True) not in (False, "false")
