"""When each rank last made progress. The clock is passed in."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from triage.model.heartbeats import PHASES, Event, Heartbeats, Series
from triage.model.plan import Phase, Plan


@dataclass(frozen=True)
class Lag:
    """The part of a trial that will stall first, or has."""

    phase: Phase
    since: float
    deadline: float
    last_iteration: int | None = None
    ranks: tuple[str, ...] = ()


@dataclass
class _RankClock:
    since: float
    phase: Phase = "startup"
    last_iteration: int | None = None
    last_mark: str | None = None


class Progress:
    def __init__(self, now: float) -> None:
        self.has_heartbeats = False
        # The last progress of any rank.
        self.latest = now
        self._clocks: dict[str | None, _RankClock] = {}
        self._heartbeats = Heartbeats()
        self._counts: dict[tuple[str | None, str | None], int] = {}
        self._untagged = _RankClock(now)

    def observe(self, heartbeats: Heartbeats, now: float) -> bool:
        """Whether there is a new iteration, result or phase."""
        earlier, self._heartbeats = self._heartbeats, heartbeats
        if heartbeats is earlier:
            return False
        moved = self._observe_iterations(heartbeats, now)
        for event in heartbeats.events[len(earlier.events) :]:
            moved |= self._observe_event(event, now)
        if heartbeats.results_dropped > earlier.results_dropped:
            moved = self.restart(now)
        if moved:
            self.has_heartbeats, self.latest = True, now
            self._untagged.phase = heartbeats.phase()
            for rank, clock in self._clocks.items():
                clock.phase = heartbeats.phase(rank)
        return moved

    def restart(self, now: float) -> bool:
        """Progress that belongs to no one rank."""
        self.latest = now
        for clock in self._clocks.values():
            clock.since = now
        return True

    def lag(self, plan: Plan) -> Lag:
        clocks = self._clocks or {None: self._untagged}
        working = {rank: clock for rank, clock in clocks.items() if clock.phase != "teardown"} or clocks
        lags = {rank: self._lag_of(clock, plan) for rank, clock in working.items()}
        first = min(lags.values(), key=lambda lag: lag.deadline)
        # Ranks wait for each other, so of those that fell silent together the one furthest behind is named.
        near = first.deadline + plan.allowance(first.phase) / 2
        silent = {rank: lag for rank, lag in lags.items() if lag.deadline <= near}
        lasts = {
            rank: -1 if lag.last_iteration is None else lag.last_iteration for rank, lag in silent.items()
        }
        behind = [rank for rank, last in lasts.items() if last == min(lasts.values())]
        ranks = tuple(rank for rank in behind if rank is not None)
        return Lag(first.phase, first.since, first.deadline, silent[behind[0]].last_iteration, ranks)

    def _lag_of(self, clock: _RankClock, plan: Plan) -> Lag:
        # A rank that has not iterated may be one that never reports, and a finished one waits for the rest.
        since = clock.since if clock.phase == "loop" and self._clocks else self.latest
        return Lag(clock.phase, since, since + plan.allowance(clock.phase), clock.last_iteration)

    def _observe_iterations(self, heartbeats: Heartbeats, now: float) -> bool:
        advanced: dict[str | None, list[Series]] = defaultdict(list)
        for series in heartbeats.series:
            if self._counts.get((series.case, series.rank)) != series.advances:
                self._counts[series.case, series.rank] = series.advances
                advanced[series.rank].append(series)
        for rank, moved in advanced.items():
            clock = self._clocks.setdefault(rank, _RankClock(now))
            clock.since, clock.last_iteration, clock.last_mark = now, moved[-1].last, None
            self._untagged.last_mark = None
        return bool(advanced)

    def _observe_event(self, event: Event, now: float) -> bool:
        if event.kind != "result" and event.kind not in PHASES:
            return False
        clock = self._untagged if event.rank is None else self._clocks.setdefault(event.rank, _RankClock(now))
        if event.kind == clock.last_mark != "result":
            return False
        clock.since, clock.last_mark = now, event.kind
        return event.rank is not None or self.restart(now)
