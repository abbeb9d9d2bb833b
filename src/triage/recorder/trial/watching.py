"""Watches a launched trial until it has exited, has hung, or must be stopped."""

from __future__ import annotations

import math
import time

from triage.analysis.verdicts.hangs import waiting_text
from triage.recorder.process.tree import Child
from triage.recorder.trial.state import TrialState

_LINGER_SECONDS = 2.0
_PAUSE, _STEADY_PAUSE = 0.1, 0.25


class Watch:
    def __init__(self, trial: TrialState, child: Child) -> None:
        self._trial, self._child = trial, child
        self._context, self._watchdog = trial.context, trial.watchdog
        self._releases = self._context.requests.watch("release")
        self._exited_at = math.inf

    def run(self) -> None:
        trial, child, context, watchdog = self._trial, self._child, self._context, self._watchdog
        began = time.monotonic()
        while not (self._has_ended() or trial.is_interrupted or context.disk.failure()):
            if child.status is None and watchdog.flag_stall():
                self._attend_to_stall()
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
                trial.evidence.release_idle_agent(child)

    def _pause(self, elapsed: float) -> float:
        """A short trial is seen to end at once. Steady output is read less often, which saves CPU."""
        is_steady = self._watchdog.silent_seconds < _PAUSE and self._context.plan.stall >= 2
        return min(
            0.01 + elapsed / 10,
            _STEADY_PAUSE if is_steady and not self._watchdog.output.is_behind else _PAUSE,
        )

    def _has_ended(self) -> bool:
        """What it left behind gets a moment to go too, and more for as long as that sends heartbeats."""
        if self._child.status is None:
            return False
        now = time.monotonic()
        self._exited_at = min(self._exited_at, now)
        quiet_since = max(self._exited_at, self._watchdog.last_heartbeat)
        return not self._child.tree() or now - quiet_since >= min(_LINGER_SECONDS, self._context.plan.stall)

    def _attend_to_stall(self) -> None:
        trial, stall = self._trial, self._watchdog.stall
        self._releases = self._context.requests.watch("release")
        trial.cards.start_poll(at_once=True)
        if trial.ops:
            trial.ops.read_at_stall(self._child, trial.suspects)
        trial.evidence.examine(self._child, "stall", trial.look)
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
