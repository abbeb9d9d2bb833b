"""One trial, from its `before` hook to its verdict."""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from triage.analysis.trial_stats import measure
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.hangs import waiting_text
from triage.analysis.verdicts.judge import Judgement, judge
from triage.devices.messages import MessageKind
from triage.devices.system import out_of_memory_kills
from triage.model import journal
from triage.model.plan import Hook
from triage.recorder.command import dump_folder, environment_with
from triage.recorder.context import WorkerContext
from triage.recorder.device.monitor import PROBE_SECONDS, Cards, UnsureCard
from triage.recorder.disk import sync_files
from triage.recorder.hooks import failure_of, run_hook
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.terminate import Stopper, patience
from triage.recorder.process.tree import Child, signal_name
from triage.recorder.provenance.observer import Observer
from triage.recorder.trial.artifacts import ArtifactCollector
from triage.recorder.trial.capture import EvidenceCapture
from triage.recorder.trial.watchdog import Watchdog
from triage.session.layout import trial_member
from triage.session.liveness import process_identity
from triage.text.humanize import duration

_LINGER_SECONDS = 2.0
_PAUSE, _STEADY_PAUSE = 0.1, 0.25
# A user who stops a trial that has been silent for this long may well think it stuck.
_NOTABLE_SILENCE = 1.0


@dataclass(frozen=True)
class TrialOutcome:
    """What the next trial depends on."""

    survivors: tuple[int, ...] = ()
    messages: Mapping[MessageKind, str] = field(default_factory=dict)


class TrialRun:
    def __init__(
        self, context: WorkerContext, cards: Cards, start: journal.TrialStarted, observer: Observer
    ) -> None:
        self._context, self._cards, self._start, self._number = context, cards, start, start.trial
        requests = context.requests
        self._interruptions, self._stops = requests.watch("stop", "toggle"), requests.watch("stop")
        self._dumps_requested, self._releases = requests.watch("dump"), requests.watch("release")
        self._watchdog = Watchdog(context, start.trial)
        self._observer = observer
        self._evidence = EvidenceCapture(context, start.trial, self._watchdog, observer.source_copies)
        self._child: Child | None = None
        self._exited_at = math.inf
        self._is_stopping = self._has_hung = False

    def run(self, sends_heartbeats: bool) -> TrialOutcome:
        context, folder = self._context, self._context.folder / trial_member(self._number)
        folder.mkdir(parents=True, exist_ok=True)
        context.journal.remember(self._start)
        failure = self._hook("before")
        self._observer.before_launch()
        if failure or self._is_interrupted:
            stopped = Judgement("stopped", "startup", "stopped by the user before it started")
            return self._end_unstarted(
                stopped if self._is_interrupted else Judgement("setup", "startup", failure or "")
            )
        collector, memory_kills = ArtifactCollector(context.plan, self._start, folder), out_of_memory_kills()
        try:
            child = self._launch()
        except OSError as error:
            reason = f"cannot start {self._start.command[0]}: {error.strerror}"
            return self._end_unstarted(Judgement("setup", "startup", reason))
        except UnicodeEncodeError:
            reason = (
                "this locale cannot encode a character of the command or its variables. Set LC_ALL=C.UTF-8"
            )
            return self._end_unstarted(Judgement("setup", "startup", reason))
        stopper = Stopper(child.tree, self._wait)
        try:
            self._watch(child)
            self._observer.last_sample(child)
            ending = self._bring_to_an_end(child, stopper)
        finally:
            survivors = tuple(process.pid for process in stopper.kill(patience(context.plan)))
        ending = replace(
            self._completed(ending, child),
            signals_sent=frozenset(
                stopper.sent if ending.exit_code is None and ending.signal is None else ()
            ),
            sends_heartbeats=sends_heartbeats,
            out_of_memory=out_of_memory_kills() > memory_kills,
        )
        self._observer.report_loaded()
        for problem in collector.collect():
            context.journal.note(problem, self._number)
        self._end(ending, killed_leftovers=bool(stopper.sent and not ending.signals_sent))
        return TrialOutcome(survivors, ending.messages)

    @property
    def _is_interrupted(self) -> bool:
        orders = self._context.requests
        # A stall may be one more hang, so it gets its grace also when the plan has its answer.
        is_needless = orders.is_settled and self._watchdog.stall is None
        return self._interruptions() > 0 or is_needless or orders.eviction is not None

    def _launch(self) -> Child:
        agents = self._context.agent_folder
        shutil.rmtree(agents, ignore_errors=True)
        dump_folder(agents).mkdir(parents=True, exist_ok=True)
        child = self._child = Child(
            self._start.command,
            environment_with(self._start.env),
            self._watchdog.folder,
            traceable=not self._context.plan.no_stacks,
        )
        self._watchdog.start(child)
        self._context.journal.write(
            journal.ChildStarted(time.time(), self._number, child.pid, process_identity(child.pid))
        )
        return child

    def _watch(self, child: Child) -> None:
        """Until it has exited, has hung, or must be stopped."""
        context, watchdog, began = self._context, self._watchdog, time.monotonic()
        while not (self._has_ended(child) or self._is_interrupted or context.disk.failure()):
            if child.status is None and watchdog.flag_stall():
                self._attend_to_stall(child)
            elif self._dumps_requested():
                self._take_asked_dump(child)
            elif child.status is None and watchdog.is_hung:
                self._has_hung = True
                if not context.plan.hold or (watchdog.stall and watchdog.stall.waiting) or self._hold(child):
                    return
                self._has_hung = False
            else:
                context.requests.sleep(self._pause(time.monotonic() - began))
                self._cards.start_poll()
                self._observer.sample(child)
                self._look()
                self._evidence.release_idle_agent(child)

    def _pause(self, elapsed: float) -> float:
        """A short trial is seen to end at once. Steady output is read less often, which saves CPU."""
        is_steady = self._watchdog.silent_seconds < _PAUSE and self._context.plan.stall >= 2
        return min(
            0.01 + elapsed / 10,
            _STEADY_PAUSE if is_steady and not self._watchdog.output.is_behind else _PAUSE,
        )

    def _has_ended(self, child: Child) -> bool:
        """What it left behind gets a moment to go too, and more for as long as that sends heartbeats."""
        if child.status is None:
            return False
        now = time.monotonic()
        self._exited_at = min(self._exited_at, now)
        quiet_since = max(self._exited_at, self._watchdog.last_heartbeat)
        return not child.tree() or now - quiet_since >= min(_LINGER_SECONDS, self._context.plan.stall)

    def _attend_to_stall(self, child: Child) -> None:
        stall, self._releases = self._watchdog.stall, self._context.requests.watch("release")
        self._cards.start_poll(at_once=True)
        self._evidence.examine(child, "stall", self._look)
        if stall and stall.waiting:
            self._context.journal.note(f"It was {waiting_text(stall.waiting)}.", self._number)
            return
        self._await_poll()
        if self._watchdog.stall and child.status is None and (failure := self._hook("on-stall")):
            self._context.journal.note(f"At a stall, {failure}.", self._number)

    def _take_asked_dump(self, child: Child) -> None:
        self._dumps_requested = self._context.requests.watch("dump")
        self._evidence.examine(child, "request", self._look)

    def _hold(self, child: Child) -> bool:
        """Says whether the user has let it go; else it has recovered or exited by itself."""
        context = self._context

        def is_released() -> bool:
            return self._releases() > 0 or not context.plan.hold or self._is_interrupted

        def is_over() -> bool:
            if self._dumps_requested():
                self._take_asked_dump(child)
            return is_released() or self._watchdog.stall is None or child.status is not None

        text = (
            f"Trial {self._number} has hung and is held as pid {child.pid}. Press h, or run `triage release`."
        )
        self._observer.last_sample(child)
        self._observer.report_loaded()
        with context.journal.waiting("hold", text):
            self._wait(is_over, math.inf)
        return is_released()

    def _bring_to_an_end(self, child: Child, stopper: Stopper) -> Ending:
        """Returns how things stood before any signal."""
        context, watchdog = self._context, self._watchdog
        self._look()
        self._is_stopping = True
        ending = watchdog.before_stopping()
        if child.status is not None:
            if leftovers := [process.pid for process in child.tree()]:
                context.journal.note(
                    f"It left {name_processes(leftovers)} running, which triage ended.", self._number
                )
                stopper.interrupt_the_rest(patience(context.plan))
            return self._with_status(ending, child)
        is_healthy = watchdog.stall is None and not context.disk.failure()
        if is_healthy and watchdog.silent_seconds >= _NOTABLE_SILENCE:
            self._evidence.examine(child, "request", self._look)
        if ending.stall and not ending.stall.waiting and not context.disk.failure():
            self._look_inside(child, stopper)
        has_time = is_healthy and not context.requests.eviction
        seconds = context.plan.allowance("teardown") if has_time else patience(context.plan)
        stops = max(self._stops(), 1)
        text = f"Stopping trial {self._number}: it has {duration(seconds)} to close the device."
        with context.journal.waiting("stopping", text + (" Stop again to kill it." if has_time else "")):
            stopper.interrupt(child.pid, seconds, give_up=lambda: self._stops() > stops)
            if child.status is not None:
                stopper.interrupt_the_rest(patience(context.plan))
            elif is_healthy:
                self._evidence.examine(child, "request", self._look)
        return replace(ending, stopped_by_user=self._is_interrupted)

    def _look_inside(self, child: Child, stopper: Stopper) -> None:
        """The verdict is final, and a held trial has been released."""
        orders, stops = self._context.requests, max(self._stops(), 1)
        # A debugger or a dump can end it before our first signal does, and that is no finding either.
        stopper.sent.add("SIGINT")
        self._evidence.look_inside(
            child, lambda: self._look_then(lambda: self._stops() > stops or orders.eviction is not None)
        )

    def _completed(self, ending: Ending, child: Child) -> Ending:
        watchdog = self._watchdog
        child.reap()
        stall = ending.stall
        if ending.exit_code is not None or ending.signal is not None:
            # It left by itself, so its stall was no hang; a wait for the device may still explain it.
            if stall and ending.exit_code == 0:
                self._context.journal.write(journal.StallRecovered(time.time(), self._number))
            stall = stall if stall and stall.waiting and ending.exit_code else None
            self._evidence.read_fault_dumps()
        elif stall:
            self._evidence.take_own_dump()
        return replace(
            watchdog.finish(self._with_status(ending, child)),
            stall=stall,
            stuck_at=self._evidence.stuck_at,
            evidence=self._evidence.latest,
            peak_memory_bytes=child.peak_memory_bytes,
        )

    @staticmethod
    def _with_status(ending: Ending, child: Child) -> Ending:
        if child.status is not None and child.status < 0:
            return replace(ending, signal=signal_name(-child.status))
        return replace(ending, exit_code=child.status)

    def _end(self, ending: Ending, killed_leftovers: bool) -> None:
        judgement, context = self._by_cause(judge(ending)), self._context
        fault = self._card_fault(judgement.verdict != "pass" and not (ending.stall or self._is_interrupted))
        context.disk.check_quota()
        if (failure := context.disk.failure()) and judgement.verdict not in ("crash", "mismatch"):
            reason = f"{failure}, so its output may be incomplete"
            judgement = Judgement("interrupted", judgement.phase, reason, judgement.dirty)
        if judgement.verdict in journal.FAILED and ending.stall is None:
            self._evidence.take_exit_evidence(judgement.stack)
        sync_files(context.folder / trial_member(self._number))
        stats = replace(measure(ending.heartbeats), results=(), objects=())
        context.journal.write(journal.TrialMeasured(time.time(), self._number, stats))
        end = replace(
            judgement.record(time.time(), self._number),
            exit_code=ending.exit_code,
            signal=ending.signal,
            dirty=judgement.dirty or killed_leftovers or fault is not None,
            peak_memory_bytes=ending.peak_memory_bytes,
            sent_heartbeats=ending.sent_heartbeats,
        )
        context.journal.write(end)

    def _by_cause(self, judgement: Judgement) -> Judgement:
        """What Slurm or the plan's answer has cut short is not the repro's doing, nor the user's."""
        orders = self._context.requests
        if orders.eviction and not self._has_hung and judgement.verdict != "mismatch":
            reason = f"its worker was lost: {orders.eviction}"
            return Judgement("interrupted", judgement.phase, reason, dirty=self._child is not None)
        if judgement.verdict == "stopped" and orders.is_settled and not self._interruptions():
            return replace(judgement, reason="stopped, since another trial gave the plan its answer")
        return judgement

    def _card_fault(self, needs_poll: bool) -> str | None:
        """A card may say that it needs a reset. After a stall, it has been asked already."""
        self._await_poll()
        if needs_poll:
            self._cards.start_poll(at_once=True)
            self._await_poll()
        if fault := self._cards.fault:
            self._context.journal.note(f"The card is dirty: {fault}.", self._number)
        return fault

    def _end_unstarted(self, judgement: Judgement) -> TrialOutcome:
        self._context.journal.write(self._by_cause(judgement).record(time.time(), self._number))
        return TrialOutcome()

    def _hook(self, hook: Hook) -> str | None:
        """Returns how it failed."""
        context = self._context
        if hook not in context.plan.hooks:
            return None
        try:
            ran = run_hook(context, hook, self._cards, lambda: self._look_then(lambda: self._is_interrupted))
        except UnsureCard as doubt:
            return f"the {hook} hook was not run, since it is not sure which card it would hit: {doubt}"
        return failure_of(ran, context.plan.hook_timeout)

    def _await_poll(self) -> None:
        self._wait(lambda: not self._cards.is_polling, PROBE_SECONDS + 1)
        self._look()

    def _wait(self, until: Callable[[], bool], seconds: float) -> bool:
        return self._context.requests.wait(lambda: self._look_then(until), seconds)

    def _look_then(self, condition: Callable[[], bool]) -> bool:
        self._look()
        return condition()

    def _look(self) -> None:
        if self._child:
            self._child.reap()
            # What it writes once it has been signalled is no recovery.
            if not self._is_stopping:
                self._watchdog.read()
        for telemetry in self._cards.finished_poll():
            self._context.journal.write(journal.TelemetryRead(time.time(), self._number, telemetry))
