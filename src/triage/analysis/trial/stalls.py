"""When a stall begins, ends and becomes a hang: for a recorded trial and a followed log alike."""

import math

from triage.analysis.trial.progress import Progress
from triage.model.heartbeats import Heartbeats, RisingCounter
from triage.model.journal import StallFlagged, StallRecovered
from triage.model.plan import Plan

# A lock is often had at once, and that is no wait worth showing.
_LOCK_WAIT_SECONDS = 1.0
# A silence is this many times the longest pause so far, and too long to be the host's scheduler.
_SILENCE_RATIO, _SHORTEST_SILENCE = 10, 2.0
# A wrapper that ends a script often says so, and that is no sign of life.
_LAST_WORDS_SECONDS = 1.0


class StallDetector:
    """`now` may be on any one clock. `t`, the Unix time, only goes into records."""

    def __init__(self, trial: int, now: float) -> None:
        self.progress = Progress(now)
        self.stall: StallFlagged | None = None
        # The last progress before the latest stall.
        self.stalled_since = now
        # Nothing can end the stall any more.
        self.is_final = False
        self._trial = trial
        self._pause = self._longest_pause = 0.0
        self._silent_until = -math.inf
        self._last_op = -math.inf
        self._started = self._last_output = now

    def start(self, now: float) -> None:
        self._started = self._last_output = now
        self.progress.restart(now)

    def observe(self, heartbeats: Heartbeats, has_output: bool, now: float) -> bool:
        """Says whether there was progress. Until the first heartbeat, any output is."""
        moved = self.progress.observe(heartbeats, now)
        if moved:
            self._longest_pause, self._pause = max(self._longest_pause, self._pause), 0.0
            self._silent_until = -math.inf
        elif heartbeats.series:
            self._pause = now - self.progress.latest
        if has_output:
            self._last_output = now
        if has_output and heartbeats.basis != "declared":
            self._silent_until = min(self._silent_until, now + _LAST_WORDS_SECONDS)
        if has_output and not self.progress.has_heartbeats:
            moved = self.progress.restart(now)
        return moved

    def leave_out(self, seconds: float, now: float) -> None:
        """Take a wait that was not the trial's doing off its clocks."""
        self._started += seconds
        self._last_output, self._pause, self._silent_until = now, 0.0, -math.inf
        self.progress.restart(now)

    def postpone(self, seconds: float, now: float) -> None:
        """Take a delay of our own off its clocks. Unlike a wait, it leaves the silence so far counted."""
        self._started += seconds
        self._last_output = min(self._last_output + seconds, now)
        self.stalled_since += seconds
        self.progress.postpone(seconds, now)

    def is_silent(self, now: float) -> bool:
        """Tell whether it has been silent for far longer than any of its iterations took."""
        heartbeats, since = self.progress.heartbeats, self.progress.latest
        if heartbeats.basis != "declared":
            since = max(since, self._last_output)
        usual = max(_SILENCE_RATIO * self._longest_pause, _SHORTEST_SILENCE)
        if heartbeats.iterations > 1 and now >= since + usual:
            self._silent_until = math.inf
        return now < self._silent_until

    def observe_op(self, plan: Plan, at: float) -> None:
        """An op has finished. Those of the iteration that then got stuck are no sign of life."""
        if at > self.stalled_since + self.allowance(plan) / 2:
            self._last_op = at

    def allowance(self, plan: Plan) -> float:
        return self.progress.allowance(plan, self.progress.lag(plan).phase)

    def has_running_ops(self, plan: Plan, now: float) -> bool:
        return now < self._last_op + self.allowance(plan) and self.progress.heartbeats.basis != "declared"

    def is_timed_out(self, plan: Plan, now: float) -> bool:
        return plan.timeout is not None and now >= self._started + plan.timeout

    def is_due(self, plan: Plan, now: float, lock_wait: str | None = None) -> bool:
        """Whether a stall should be flagged. A wait for the device's lock replaces an ordinary stall."""
        lag = self.progress.lag(plan)
        if lock_wait is not None and now >= lag.since + _LOCK_WAIT_SECONDS:
            return self.stall is None or self.stall.waiting is None
        return self.stall is None and (now >= lag.deadline or self.is_timed_out(plan, now))

    def flag(self, plan: Plan, now: float, t: float, lock_wait: str | None = None) -> StallFlagged:
        lag = self.progress.lag(plan)
        self.stalled_since, since = lag.since, t - (now - lag.since)
        self.stall = StallFlagged(t, self._trial, lag.phase, since, lag.last_iteration, lag.ranks, lock_wait)
        return self.stall

    def recovery(self, plan: Plan, now: float, t: float) -> StallRecovered | None:
        """Ends the stall, if there has been progress since it began."""
        if self.stall is None or self.is_final or self.is_timed_out(plan, now):
            return None
        lag = self.progress.lag(plan)
        if lag.since <= self.stalled_since or lag.deadline <= now:
            return None
        self.stall = None
        return StallRecovered(t, self._trial)

    def is_hung(self, plan: Plan, now: float) -> bool:
        is_past_grace = now >= self._last_chance(plan) + plan.grace_seconds
        return self.stall is not None and (is_past_grace or self.is_timed_out(plan, now))

    def rising_counter(self, plan: Plan, now: float) -> RisingCounter | None:
        """One that has moved since the stall began, and within the allowance."""
        at, counter = self.progress.sign_of_life
        is_recent = now < at + self.allowance(plan)
        is_declared = self.progress.heartbeats.basis == "declared"
        return counter if at > self.stalled_since and is_recent and not is_declared else None

    def _last_chance(self, plan: Plan) -> float:
        """A guess about the output may flag a stall, but ends no trial that is still visibly getting on."""
        progress, lag = self.progress, self.progress.lag(plan)
        basis = progress.heartbeats.basis
        if basis == "declared":
            return lag.deadline
        deadline = max(lag.deadline, max(progress.sign_of_life[0], self._last_op) + self.allowance(plan))
        if basis == "inferred" and (progress.is_between_loops or not plan.is_stall_set):
            # As for a script with no heartbeats at all.
            return max(deadline, self._last_output + plan.allowance("startup"))
        return deadline
