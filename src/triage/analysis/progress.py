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
class _Lane:
    since: float
    phase: Phase = "startup"
    last_iteration: int | None = None
    last_mark: str | None = None


class Progress:
    def __init__(self, now: float) -> None:
        self.has_heartbeats = False
        # The last progress of any rank.
        self.latest = now
        self._lanes: dict[str | None, _Lane] = {}
        self._heartbeats = Heartbeats()
        self._counts: dict[tuple[str | None, str | None], int] = {}
        self._untagged = _Lane(now)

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
            for rank, lane in self._lanes.items():
                lane.phase = heartbeats.phase(rank)
        return moved

    def restart(self, now: float) -> bool:
        """Progress that belongs to no one rank."""
        self.latest = now
        for lane in self._lanes.values():
            lane.since = now
        return True

    def lag(self, plan: Plan) -> Lag:
        lanes = self._lanes or {None: self._untagged}
        working = {rank: lane for rank, lane in lanes.items() if lane.phase != "teardown"} or lanes
        lags = {rank: self._lag_of(lane, plan) for rank, lane in working.items()}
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

    def _lag_of(self, lane: _Lane, plan: Plan) -> Lag:
        # A rank that has not iterated may be one that never reports, and a finished one waits for the rest.
        since = lane.since if lane.phase == "loop" and self._lanes else self.latest
        return Lag(lane.phase, since, since + plan.allowance(lane.phase), lane.last_iteration)

    def _observe_iterations(self, heartbeats: Heartbeats, now: float) -> bool:
        advanced: dict[str | None, list[Series]] = defaultdict(list)
        for series in heartbeats.series:
            if self._counts.get((series.case, series.rank)) != series.advances:
                self._counts[series.case, series.rank] = series.advances
                advanced[series.rank].append(series)
        for rank, moved in advanced.items():
            lane = self._lanes.setdefault(rank, _Lane(now))
            lane.since, lane.last_iteration, lane.last_mark = now, moved[-1].last, None
            self._untagged.last_mark = None
        return bool(advanced)

    def _observe_event(self, event: Event, now: float) -> bool:
        if event.kind != "result" and event.kind not in PHASES:
            return False
        lane = self._untagged if event.rank is None else self._lanes.setdefault(event.rank, _Lane(now))
        if event.kind == lane.last_mark != "result":
            return False
        lane.since, lane.last_mark = now, event.kind
        return event.rank is not None or self.restart(now)
