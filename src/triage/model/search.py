"""A search: what it is asked, and where it stands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

SearchKind = Literal["shrink", "bisect", "suspects"]
# "none" is a search that ended with nothing to name, and "capped" one that ran out of trials.
SearchStatus = Literal["searching", "confirming", "found", "none", "capped", "cannot-run"]


@dataclass(frozen=True)
class Search:
    """The part of a plan that makes it a search."""

    kind: SearchKind
    confidence: float = 0.95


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


@dataclass(frozen=True)
class SuspectResult:
    name: str
    # The switch as a user would type it.
    switch: str
    effect: Literal["open", "vanishes", "more-frequent", "dropped", "cannot-run"]
    failed: int = 0
    valid: int = 0
    # What the effect says about the cause.
    implies: str = ""


@dataclass(frozen=True)
class SearchState:
    status: SearchStatus
    # One sentence: the answer, or the best so far.
    text: str
    confidence: float | None = None
    # The best answer so far: `values` for shrink, `commit` for bisect, `suspects` for suspects.
    values: Mapping[str, str] = field(default_factory=dict)
    commit: str | None = None
    suspects: tuple[SuspectResult, ...] = ()
    # A shell command that runs the answer.
    command: str | None = None
    # The failure that it hunts, such as `hang at train.py:57`.
    failure: str | None = None
    beliefs: tuple[Belief, ...] = ()
    trials_left: int | None = None
    seconds_left: float | None = None
    # Whole sentences.
    notes: tuple[str, ...] = ()
