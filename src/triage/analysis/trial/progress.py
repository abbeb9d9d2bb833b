"""When each rank last made progress, and when the output last showed life. The clock is passed in."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from triage.model.heartbeats import PHASES, Event, Heartbeats, RisingCounter, Series
from triage.model.plan import Phase, Plan

_RANKS_COMPARED, _ROWS_COMPARED = 16, 32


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
    def __init__(self, now: float, has_several_processes: bool = False) -> None:
        # The last progress of any rank.
        self.latest = now
        # Only then has a rank a clock of its own. One process may print `rank` too, of a tensor.
        self.has_several_processes = has_several_processes
        # The last change of any counter, and that counter.
        self.sign_of_life: tuple[float, RisingCounter | None] = (now, None)
        # What was counted has reached its end, so the silence that follows is like a start-up's.
        self.is_between_loops = False
        self.heartbeats = Heartbeats()
        self._has_marks = self._is_testing = False
        self._clocks: dict[str | None, _RankClock] = {}
        self._untagged = _RankClock(now)
        self._advances: dict[tuple[str | None, str | None], int] = {}
        self._marks_seen: Counter[tuple[str | None, str | None]] = Counter()
        self._changes: dict[str, int] = {}
        self._last_loop = ""
        self._moves_since_end: Counter[str] = Counter()

    @property
    def has_heartbeats(self) -> bool:
        return bool(self.heartbeats.series) or self._has_marks or self._is_testing

    def observe(self, heartbeats: Heartbeats, now: float) -> bool:
        """Whether there is a new iteration, result or phase."""
        earlier, self.heartbeats = self.heartbeats, heartbeats
        if heartbeats is earlier:
            return False
        if earlier.series and (not heartbeats.series or _ranks(earlier) - _ranks(heartbeats)):
            # Other lines are now taken for the loop.
            self._clocks.clear()
            self._advances.clear()
        moved = self._observe_iterations(heartbeats, now)
        for event in self._new_marks(heartbeats) if heartbeats.events is not earlier.events else ():
            moved |= self._observe_mark(event, now)
        if self._observe_counters(heartbeats, now) or heartbeats.results_dropped > earlier.results_dropped:
            moved = self.restart(now)
        if moved:
            self.latest = now
            self.has_several_processes = (
                self.has_several_processes or heartbeats.has_launcher_tags or _take_turns(heartbeats.series)
            )
        for rank, clock in [(None, self._untagged), *self._clocks.items()]:
            clock.phase = heartbeats.phase(rank)
        return moved

    def observe_test(self, is_finished: bool, now: float) -> None:
        self._is_testing, self.is_between_loops = True, is_finished
        self.restart(now)

    def restart(self, now: float) -> bool:
        """Progress that belongs to no one rank."""
        self.latest = now
        for clock in self._clocks.values():
            clock.since = now
        return True

    def postpone(self, seconds: float, now: float) -> None:
        for clock in self._clocks.values():
            clock.since = min(clock.since + seconds, now)
        self.latest = min(self.latest + seconds, now)

    def allowance(self, plan: Plan, phase: Phase) -> float:
        if phase != "loop" or self.heartbeats.basis == "declared":
            return plan.allowance(phase)
        if self.is_between_loops:
            is_guess = self.heartbeats.basis == "inferred" and not plan.is_stall_set
            return plan.allowance("startup") if is_guess else max(plan.allowance("startup"), plan.stall)
        # --startup alone is what a user gives for a script with no heartbeats.
        if self.heartbeats.basis == "inferred" and not plan.is_stall_set:
            return min(plan.allowance("startup"), plan.stall)
        return plan.stall

    def lag(self, plan: Plan) -> Lag:
        clocks = self._clocks or {None: self._untagged}
        working = {rank: clock for rank, clock in clocks.items() if clock.phase != "teardown"} or clocks
        if not self.has_several_processes and self.heartbeats.basis != "declared":
            working = {None: max(working.values(), key=lambda clock: clock.since)}
        lags = {rank: self._lag_of(clock, plan) for rank, clock in working.items()}
        first = min(lags.values(), key=lambda lag: lag.deadline)
        # Ranks wait for each other, so of those that fell silent together the one furthest behind is named.
        near = first.deadline + plan.allowance(first.phase) / 2
        silent = {rank: lag for rank, lag in lags.items() if lag.deadline <= near}
        lasts = {
            rank: -1 if lag.last_iteration is None else lag.last_iteration for rank, lag in silent.items()
        }
        behind = [rank for rank, last in lasts.items() if last == min(lasts.values())]
        # A rank that is the only one to print is not behind any other.
        ranks = tuple(rank for rank in behind if rank is not None and len(clocks) > 1)
        return Lag(first.phase, first.since, first.deadline, silent[behind[0]].last_iteration, ranks)

    def _lag_of(self, clock: _RankClock, plan: Plan) -> Lag:
        is_in_test = clock.phase == "startup" and self._is_testing and self.heartbeats.basis != "declared"
        phase = "loop" if is_in_test else clock.phase
        # A rank that has not iterated may be one that never reports, and a finished one waits for the rest.
        has_own_clock = phase == "loop" and self._clocks and self.has_several_processes
        since = clock.since if has_own_clock else self.latest
        return Lag(phase, since, since + self.allowance(plan, phase), clock.last_iteration)

    def _observe_iterations(self, heartbeats: Heartbeats, now: float) -> bool:
        advanced: dict[str | None, list[Series]] = defaultdict(list)
        for series in heartbeats.series:
            if self._advances.get((series.case, series.rank)) != series.advances:
                self._advances[series.case, series.rank] = series.advances
                advanced[series.rank].append(series)
        for rank, moved in advanced.items():
            clock = self._clocks.setdefault(rank, _RankClock(now))
            clock.since, clock.last_iteration, clock.last_mark = now, moved[-1].last, None
            self._untagged.last_mark = None
        return bool(advanced)

    def _observe_counters(self, heartbeats: Heartbeats, now: float) -> bool:
        """Whether a counter beside the loop shows progress, as a validation's bar does."""
        moved = [each for each in heartbeats.counters if self._changes.get(each.name) != each.changes]
        self._changes.update((each.name, each.changes) for each in moved)
        if not moved:
            return False
        self.sign_of_life = (now, moved[-1])
        loop = next((each for each in moved if each.is_loop), None)
        counting = ("progress", "work") if self.is_between_loops or self._moves_since_end else ("progress",)
        others = [each for each in moved if not each.is_loop and each.shows in counting]
        if loop or any(each.is_over for each in moved):
            # Any number that rose in one burst, as in a list of settings, has not shown a loop yet.
            is_burst = loop is not None and loop.shows == "work" and self._last_loop != loop.name
            self.is_between_loops = loop.is_over or is_burst if loop else True
            self._last_loop = loop.name if loop else self._last_loop
            self._moves_since_end.clear()
        elif self.is_between_loops:
            # One line, such as an epoch's summary, does not yet make another loop.
            self._moves_since_end.update(each.name for each in others)
            self.is_between_loops = max(self._moves_since_end.values(), default=0) < 2
        is_ranked = loop is not None and len(self._clocks) > 1
        return not is_ranked and bool(loop or others or any(each.is_over for each in moved))

    def _new_marks(self, heartbeats: Heartbeats) -> list[Event]:
        """Counted, since the events of two streams are put in order anew as each grows."""
        counts: Counter[tuple[str | None, str | None]] = Counter()
        fresh = []
        for event in heartbeats.events:
            if event.kind == "result" or event.kind in PHASES:
                counts[event.kind, event.rank] += 1
                if counts[event.kind, event.rank] > self._marks_seen[event.kind, event.rank]:
                    fresh.append(event)
        self._marks_seen, self._has_marks = counts, bool(counts)
        return fresh

    def _observe_mark(self, event: Event, now: float) -> bool:
        clock = self._untagged if event.rank is None else self._clocks.setdefault(event.rank, _RankClock(now))
        if event.kind == clock.last_mark != "result":
            return False
        clock.since, clock.last_mark = now, event.kind
        return event.rank is not None or self.restart(now)


def _ranks(heartbeats: Heartbeats) -> set[str | None]:
    return {series.rank for series in heartbeats.series}


def _take_turns(all_series: tuple[Series, ...]) -> bool:
    """Whether the ranks' latest lines alternate, as those of processes that run side by side do."""
    ranked = [series for series in all_series if series.rank is not None][:_RANKS_COMPARED]
    lines = sorted(
        (at, series.rank) for series in ranked for at in series.columns.offset[-_ROWS_COMPARED:].tolist()
    )
    turns = sum(one[1] != other[1] for one, other in pairwise(lines))
    return turns > max(len({rank for _, rank in lines}), len(lines) // 4)
