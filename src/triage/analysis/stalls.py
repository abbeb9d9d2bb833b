"""When a stall begins, ends and becomes a hang: for a recorded trial and a followed log alike."""

from __future__ import annotations

from triage.analysis.progress import Progress
from triage.model.heartbeats import Heartbeats
from triage.model.journal import StallFlagged, StallRecovered
from triage.model.plan import Plan

# A lock is often had at once, and that is no wait worth showing.
_LOCK_WAIT_SECONDS = 1.0


class StallDetector:
    """`now` may be on any one clock. `t`, the Unix time, only goes into records."""

    def __init__(self, trial: int, now: float) -> None:
        self.progress = Progress(now)
        self.stall: StallFlagged | None = None
        # The last progress before the latest stall.
        self.stalled_since = now
        self._trial = trial

    def observe(self, heartbeats: Heartbeats, has_output: bool, now: float) -> bool:
        """Says whether there was progress. Until the first heartbeat, any output is."""
        moved = self.progress.observe(heartbeats, now)
        if has_output and not self.progress.has_heartbeats:
            moved = self.progress.restart(now)
        return moved

    def is_due(self, plan: Plan, now: float, lock_wait: str | None = None) -> bool:
        """Whether a stall should be flagged. A wait for the device's lock replaces an ordinary stall."""
        lag = self.progress.lag(plan)
        if lock_wait is not None and now >= lag.since + _LOCK_WAIT_SECONDS:
            return self.stall is None or self.stall.waiting is None
        return self.stall is None and now >= lag.deadline

    def flag(self, plan: Plan, now: float, t: float, lock_wait: str | None = None) -> StallFlagged:
        lag = self.progress.lag(plan)
        self.stalled_since, since = lag.since, t - (now - lag.since)
        self.stall = StallFlagged(t, self._trial, lag.phase, since, lag.last_iteration, lag.ranks, lock_wait)
        return self.stall

    def recovery(self, plan: Plan, now: float, t: float) -> StallRecovered | None:
        """Ends the stall, if there has been progress since it began."""
        if self.stall is None:
            return None
        lag = self.progress.lag(plan)
        if lag.since <= self.stalled_since or lag.deadline <= now:
            return None
        self.stall = None
        return StallRecovered(t, self._trial)

    def is_hung(self, plan: Plan, now: float) -> bool:
        return self.stall is not None and now >= self.progress.lag(plan).deadline + plan.grace_seconds
