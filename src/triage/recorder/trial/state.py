"""What the stages of a trial share. Whichever of them waits keeps reading its output meanwhile."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from triage.analysis.stacks.culprit import stuck_pids
from triage.analysis.verdicts.ending import EndedBy
from triage.model.command import op_log_mode
from triage.model.journal import TelemetryRead, TrialStarted
from triage.model.plan import Hook
from triage.recorder.context import WorkerContext
from triage.recorder.device.monitor import PROBE_SECONDS, Cards, UnsureCard
from triage.recorder.hooks import failure_of, run_hook
from triage.recorder.process.tree import Child
from triage.recorder.provenance.observer import Observer
from triage.recorder.trial.capture import EvidenceCapture
from triage.recorder.trial.memory import MemorySampler
from triage.recorder.trial.watchdog import Watchdog

if TYPE_CHECKING:
    from triage.recorder.trial.op_logs import OpLogs


class TrialState:
    def __init__(self, context: WorkerContext, cards: Cards, start: TrialStarted, observer: Observer) -> None:
        self.context, self.cards, self.start, self.observer = context, cards, start, observer
        self.number = start.trial
        # How many such requests have come since it was assigned.
        self.interruptions = context.requests.watch("stop", "toggle")
        self.stops, self.dumps_requested = context.requests.watch("stop"), context.requests.watch("dump")
        self.ops = _op_logs(context, start)
        self.watchdog = Watchdog(context, start, self.ops)
        self.evidence = EvidenceCapture(context, start, self.watchdog, observer.source_copies)
        self.memory = MemorySampler()
        self.child: Child | None = None
        self.is_stopping = self.has_hung = False
        # How many the host had counted before the launch.
        self.memory_kills = 0
        self.missed_lock: str | None = None
        self.wrapper_locks: set[str] = set()
        # When a wrapper's `timeout` will end the processes that are silent.
        self.time_limit: float | None = None

    @property
    def is_interrupted(self) -> bool:
        orders = self.context.requests
        # A stall may be one more hang, so it gets its grace also when the plan has its answer.
        is_needless = orders.is_settled and self.watchdog.stall is None
        return self.interruptions() > 0 or is_needless or orders.eviction is not None

    @property
    def suspects(self) -> list[int]:
        """The pids that may be at fault, the likeliest first."""
        stuck = stuck_pids(self.evidence.latest) if self.evidence.latest else []
        return [*stuck, *([self.child.pid] if self.child else [])]

    @property
    def may_be_hung(self) -> bool:
        stall = self.watchdog.stall
        return not stall.waiting if stall else self.watchdog.is_silent

    def call_hung(self, ended_by: EndedBy) -> None:
        """Make its silence a hang, with the evidence that was taken when that began."""
        if self.watchdog.ended_by is None and self.watchdog.call_hung(ended_by):
            self.evidence.adopt_silence()

    def note(self, text: str) -> None:
        self.context.journal.note(text, self.number)

    def run_hook(self, hook: Hook) -> str | None:
        """Returns how it failed."""
        context = self.context
        if hook not in context.plan.hooks:
            return None
        try:
            ran = run_hook(context, hook, self.cards, lambda: self.look_then(lambda: self.is_interrupted))
        except UnsureCard as doubt:
            return f"the {hook} hook was not run, since it is not sure which card it would hit: {doubt}"
        return failure_of(ran, context.plan.hook_timeout)

    def await_poll(self) -> None:
        self.wait(lambda: not self.cards.is_polling, PROBE_SECONDS + 1)
        self.look()

    def wait(self, until: Callable[[], bool], seconds: float) -> bool:
        return self.context.requests.wait(lambda: self.look_then(until), seconds)

    def look_then(self, condition: Callable[[], bool]) -> bool:
        self.look()
        return condition()

    def look(self) -> None:
        if self.child:
            self.child.reap()
            # What it writes once it has been signalled is no recovery.
            if not self.is_stopping:
                # Before the read, since the wrapper may go on to print, and to exit with 0.
                if self.time_limit and self.may_be_hung and time.monotonic() >= self.time_limit:
                    self.call_hung("time-limit")
                self.watchdog.read()
        for telemetry in self.cards.finished_poll():
            self.context.journal.write(TelemetryRead(time.time(), self.number, telemetry))


def _op_logs(context: WorkerContext, start: TrialStarted) -> OpLogs | None:
    arm = context.plan.arm(start.arm)
    if arm is None or op_log_mode(context.plan, arm) is None:
        return None
    # Only a trial with op logs pays for the memory of their code.
    from triage.recorder.trial.op_logs import OpLogs

    return OpLogs(context, start)
