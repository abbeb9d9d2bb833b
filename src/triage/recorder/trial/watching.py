"""Watches a launched trial until it has exited, has hung, or must be stopped."""

import math
import time

from triage.analysis.stacks.culprit import stuck_pids
from triage.analysis.verdicts.hangs import waiting_text
from triage.model.evidence import Evidence
from triage.recorder.process.file_locks import (
    LockWait,
    held_by_wrappers,
    is_same_file,
    outside_lock,
    own_lock_text,
)
from triage.recorder.process.tree import Child
from triage.recorder.process.wrappers import is_wrapper, time_limit
from triage.recorder.trial.state import TrialState
from triage.text.humanize import duration

_LINGER_SECONDS = 2.0
_PAUSE, _STEADY_PAUSE = 0.1, 0.25
# In seconds since the launch. Each look comes twice as late as the one before.
_FIRST_AGENT_LOOK, _LAST_AGENT_LOOK = 1.0, 64.0
_LOCK_LOOK_SECONDS = 0.5


class Watch:
    def __init__(self, trial: TrialState, child: Child) -> None:
        self._trial, self._child = trial, child
        self._context, self._watchdog = trial.context, trial.watchdog
        self._releases = self._context.requests.watch("release")
        self._calls_of_hung = self._context.requests.watch("hung")
        self._exited_at, self._next_lock_look = math.inf, 0.0

    def run(self) -> None:
        trial, child, context, watchdog = self._trial, self._child, self._context, self._watchdog
        began, agent_look = time.monotonic(), _FIRST_AGENT_LOOK
        while not (self._has_ended() or trial.is_interrupted or context.disk.failure()):
            if child.status is None and (lock := self._outside_lock()):
                if not self._wait_for(lock):
                    return
            elif child.status is None and (watchdog.flag_stall() or self._is_called_hung()):
                self._attend_to_stall()
            elif child.status is None and watchdog.notice_silence() and watchdog.stall is None:
                trial.evidence.examine(child, "silence", trial.look)
                self._look_at_wrappers(trial.evidence.at_silence)
            elif trial.dumps_requested():
                self._take_asked_dump()
            elif child.status is None and watchdog.is_hung:
                trial.has_hung = True
                if not context.plan.hold or (watchdog.stall and watchdog.stall.waiting) or self._hold():
                    return
                trial.has_hung = False
            else:
                context.requests.sleep(self._pause(time.monotonic() - began))
                trial.cards.start_poll()
                trial.observer.sample(child)
                trial.look()
                trial.memory.sample(child, watchdog.output.heartbeats.iterations)
                trial.evidence.release_idle_agent(child)
                if not (watchdog.stall or watchdog.is_silent):
                    trial.time_limit = None
                if agent_look <= _LAST_AGENT_LOOK and time.monotonic() - began >= agent_look:
                    trial.wrapper_locks |= held_by_wrappers(child.tree())
                    is_settled = trial.evidence.check_agents(child) and watchdog.last_heartbeat
                    agent_look = math.inf if is_settled else 2 * agent_look

    def _pause(self, elapsed: float) -> float:
        """A short trial is seen to end at once. Steady output is read less often, which saves CPU."""
        is_steady = self._watchdog.silent_seconds < _PAUSE and self._context.plan.stall >= 2
        longest = _STEADY_PAUSE if is_steady and not self._watchdog.output.is_behind else _PAUSE
        return min(0.01 + elapsed / 10, longest)

    def _has_ended(self) -> bool:
        """What it left behind gets a moment to go too, and more for as long as that sends heartbeats."""
        if self._child.status is None:
            return False
        now = time.monotonic()
        self._exited_at = min(self._exited_at, now)
        quiet_since = max(self._exited_at, self._watchdog.last_heartbeat)
        return not self._child.tree() or now - quiet_since >= min(_LINGER_SECONDS, self._context.plan.stall)

    def _is_called_hung(self) -> bool:
        """Obey the user's word that it is hung, and say whether that has flagged a new stall."""
        if not self._calls_of_hung():
            return False
        self._calls_of_hung, stall = self._context.requests.watch("hung"), self._watchdog.stall
        return not (stall and stall.waiting) and self._watchdog.call_hung("user")

    def _look_at_wrappers(self, evidence: Evidence | None) -> None:
        self._trial.wrapper_locks |= held_by_wrappers(self._child.tree())
        stuck = [pid for pid in stuck_pids(evidence) if not is_wrapper(pid)] if evidence else []
        self._trial.time_limit = time_limit(
            self._child.tree(), stuck[:1] if evidence and evidence.stacks else stuck
        )

    def _outside_lock(self) -> LockWait | None:
        """Look only while nothing moves, ever less often, and always before a stall is flagged."""
        watchdog, now = self._watchdog, time.monotonic()
        silent = watchdog.silent_seconds
        is_idle = watchdog.is_silent if watchdog.last_heartbeat else silent >= _LOCK_LOOK_SECONDS
        is_time = is_idle and now >= self._next_lock_look
        if watchdog.ended_by or not (is_time or watchdog.is_due or watchdog.is_hung or self._calls_of_hung()):
            return None
        self._next_lock_look = now + max(_LOCK_LOOK_SECONDS, silent / 4)
        return outside_lock(self._child.tree, may_poll=not watchdog.last_heartbeat)

    def _wait_for(self, lock: LockWait) -> bool:
        """Stop the clocks while it waits. Return False if the lock is our own, which it can never get."""
        trial, child, context, watchdog = self._trial, self._child, self._context, self._watchdog
        if (ours := context.plan.lock_file) and not context.plan.no_lock and is_same_file(ours, lock.path):
            trial.missed_lock = f"its lock. {own_lock_text(ours)}"
            return False
        name, heartbeat = lock.describe(), watchdog.last_heartbeat
        began = time.monotonic() - watchdog.silent_seconds
        trial.time_limit = None

        def is_over() -> bool:
            return child.status is not None or trial.is_interrupted or watchdog.last_heartbeat != heartbeat

        text = f"Trial {trial.number} waits for {name}. Its clocks are stopped."
        with context.journal.waiting("device", text):
            while not trial.wait(is_over, _LOCK_LOOK_SECONDS) and outside_lock(child.tree, not heartbeat):
                if trial.dumps_requested():
                    self._take_asked_dump()
        self._calls_of_hung = context.requests.watch("hung")
        waited = time.monotonic() - began
        trial.note(f"It waited {duration(waited)} for {name}.")
        # As after `flock -w`. The wrapper may still have a line to print.
        if trial.wait(is_over, _LOCK_LOOK_SECONDS) and not trial.is_interrupted and lock.is_still_held:
            trial.missed_lock = name if watchdog.last_heartbeat == heartbeat else None
        watchdog.leave_out(waited)
        trial.wrapper_locks |= held_by_wrappers(child.tree())
        return True

    def _attend_to_stall(self) -> None:
        trial, stall = self._trial, self._watchdog.stall
        self._releases = self._context.requests.watch("release")
        trial.cards.start_poll(at_once=True)
        if trial.ops:
            trial.ops.read_at_stall(self._child, trial.suspects)
        trial.evidence.examine(self._child, "stall", trial.look)
        self._look_at_wrappers(trial.evidence.latest)
        if stall and stall.waiting:
            trial.note(f"It was {waiting_text(stall.waiting)}.")
            return
        trial.await_poll()
        if self._watchdog.stall and self._child.status is None and (failure := trial.run_hook("on-stall")):
            trial.note(f"At a stall, {failure}.")

    def _take_asked_dump(self) -> None:
        self._trial.dumps_requested = self._context.requests.watch("dump")
        self._trial.evidence.examine(self._child, "request", self._trial.look)

    def _hold(self) -> bool:
        """Says whether the user has let it go; else it has recovered or exited by itself."""
        trial, child, context = self._trial, self._child, self._context

        def is_released() -> bool:
            return self._releases() > 0 or not context.plan.hold or trial.is_interrupted

        def is_over() -> bool:
            if trial.dumps_requested():
                self._take_asked_dump()
            return is_released() or self._watchdog.stall is None or child.status is not None

        text = (
            f"Trial {trial.number} has hung and is held as pid {child.pid}. Press h, or run `triage release`."
        )
        if trial.ops:
            trial.ops.read_at_stall(child, trial.suspects)
        trial.observer.last_sample(child)
        trial.observer.report_loaded()
        with context.journal.waiting("hold", text):
            trial.wait(is_over, math.inf)
        return is_released()
