"""A search: what it is asked, and where it stands."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

# "none" is a search that ended with nothing to name, and "capped" one that ran out of trials.
SearchStatus = Literal["searching", "confirming", "found", "none", "capped", "cannot-run"]

_RANGE = re.compile(r"(-?\d{1,15})\.\.(-?\d{1,15})(?::(-?\d{1,15}))?")


@dataclass(frozen=True)
class Factor:
    """What `shrink` may lower. Level 0 is its simplest value."""

    name: str
    # As typed: `A..B` or `A..B:STEP` stands for integers from A to B, which may be too many to list.
    values: tuple[str, ...]
    is_variable: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self._runs))

    def value(self, level: int) -> str:
        for run in self._runs:
            if level < len(run):
                return str(run[level])
            level -= len(run)
        raise IndexError(level)

    def level(self, value: str) -> int:
        passed = 0
        for run in self._runs:
            wanted = int(value) if isinstance(run, range) and re.fullmatch(r"-?\d{1,15}", value) else value
            if isinstance(wanted, int) == isinstance(run, range) and wanted in run:
                return passed + run.index(wanted)
            passed += len(run)
        raise ValueError(value)

    @cached_property
    def _runs(self) -> list[Sequence[int | str]]:
        return [integers_in(text) or (text,) for text in self.values]


def integers_in(text: str) -> range | None:
    if not (found := _RANGE.fullmatch(text)):
        return None
    first, last, step = int(found[1]), int(found[2]), abs(int(found[3] or 1)) or 1
    return range(first, last + 1, step) if first <= last else range(first, last - 1, -step)


@dataclass(frozen=True)
class Search:
    """The part of a plan that makes it a search."""

    # A row of the table of searches, unless a later release recorded it.
    kind: str
    confidence: float = 0.95
    # Of shrink.
    factors: tuple[Factor, ...] = ()
    # Of bisect: the full hashes of the two ends.
    good: str | None = None
    bad: str | None = None
    # Of bisect: a commit is bad if it takes so many times as long as the good end.
    slower: float | None = None
    # Of suspects: the names of those to try.
    suspects: tuple[str, ...] = ()
    # Of any other kind: what its planning has worked out, as JSON.
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Belief:
    """How likely each value of one factor, or each commit, is to be the answer."""

    name: str
    # In order. Many candidates are summed into at most 64 bins.
    probabilities: tuple[float, ...]
    first: str
    last: str
    best: str
    best_probability: float
    # One for each probability, if none was summed.
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class SuspectResult:
    name: str
    # The switch as a user would type it.
    switch: str
    # "changes" is a failure that takes another form, such as an error in place of a hang.
    effect: Literal["open", "vanishes", "more-frequent", "changes", "dropped", "cannot-run"]
    failed: int = 0
    valid: int = 0
    # What the effect says about the cause.
    implies: str = ""

    @property
    def matters(self) -> bool:
        return self.effect in ("vanishes", "more-frequent", "changes")


@dataclass(frozen=True)
class SearchState:
    status: SearchStatus
    # The answer, or the best so far. Each line is a sentence.
    text: str
    confidence: float | None = None
    # The best answer so far: `values` for shrink, `commit` for bisect, `suspects` for suspects.
    values: Mapping[str, str] = field(default_factory=dict)
    commit: str | None = None
    subject: str | None = None
    suspects: tuple[SuspectResult, ...] = ()
    # Any other kind keeps its answer here, as JSON.
    data: Mapping[str, Any] = field(default_factory=dict)
    # The arm that runs it.
    arm: str | None = None
    # A shell command that runs the answer.
    command: str | None = None
    # The failure that it hunts, such as `hang at train.py:57`.
    failure: str | None = None
    # The trials of the starting point that failed so, and those that failed so or passed.
    start_failed: int = 0
    start_valid: int = 0
    beliefs: tuple[Belief, ...] = ()
    trials_left: int | None = None
    seconds_left: float | None = None
    # Whole sentences.
    notes: tuple[str, ...] = ()
    # False once all that is left is done outside this session's trials.
    runs_trials: bool = True
    # It has an answer, though it could go on.
    is_answered: bool = False

    @property
    def is_open(self) -> bool:
        """Whether more trials could tell more."""
        return self.status in ("searching", "confirming", "capped")
