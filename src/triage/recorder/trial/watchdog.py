"""Watches a running trial's output, and flags its stalls and their ends."""

from __future__ import annotations

import contextlib
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from triage.agent._triage_agent.way_table import PROVOKE_VARIABLE
from triage.analysis.output.scanner import ScanResult
from triage.analysis.trial.pytest_hint import silence_hint
from triage.analysis.trial.stalls import StallDetector
from triage.analysis.verdicts.ending import EndedBy, Ending
from triage.analysis.verdicts.hangs import lock_holder
from triage.devices.messages import MessageKind
from triage.model.command import PROVOKED
from triage.model.journal import Found, SilenceChanged, StallFlagged, TrialStarted
from triage.model.plan import Plan
from triage.recorder.context import WorkerContext
from triage.recorder.process.tree import Child
from triage.recorder.process.wrappers import is_wrapper
from triage.recorder.trial.output import TrialOutput
from triage.recorder.trial.provocation import ProvocationLog
from triage.session.layout import STDERR, STDOUT, trial_member
from triage.text.source import FileSource

if TYPE_CHECKING:
    from triage.recorder.trial.op_logs import OpLogs

_LARGEST_SCRIPT = 1 << 20
_ONE_THREAD_CALL = re.compile(r"\b(?:unshare|setns)\b")


class Watchdog:
    def __init__(self, context: WorkerContext, start: TrialStarted, ops: OpLogs | None) -> None:
        self._context, self._trial, self._arm, self._ops = context, start.trial, start.arm, ops
        self.folder: Path = context.location.handle / trial_member(start.trial)
        self.provocation = ProvocationLog(self.folder) if start.env.get(PROVOKE_VARIABLE) else None
        self.output = TrialOutput(self.folder, context.plan)
        self._detector = StallDetector(start.trial, time.monotonic())
        self._progress = self._detector.progress
        self._child: Child | None = None
        self._lock_wait: str | None = None
        self._lock_holder: int | None = None
        self._tests_seen = (0, False)
        # How much had been written when the trial first looked hung.
        self._written_when_due: int | None = None
        self._next_count = 0.0
        self.is_silent, self._silent_for = False, 0.0
        # What has made the stall a hang, if not its length.
        self.ended_by: EndedBy | None = None
        self._messages_before_stop: dict[MessageKind, str] | None = None

    @property
    def _plan(self) -> Plan:
        return self._context.plan.for_arm(self._arm)

    @property
    def stall(self) -> StallFlagged | None:
        return self._detector.stall

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._progress.latest

    @property
    def last_heartbeat(self) -> float:
        return self._progress.latest if self._progress.has_heartbeats else 0.0

    @property
    def is_hung(self) -> bool:
        """A heartbeat may lie behind a burst of output, so all that was written in time is read first."""
        plan, now = self._plan, time.monotonic()
        if self.ended_by == "user":
            return True
        if not self._detector.is_hung(plan, now):
            self._written_when_due = None
            return False
        if self._written_when_due is None:
            self._written_when_due = self.output.bytes_written
        return self.output.bytes_read >= self._written_when_due or self._detector.is_timed_out(plan, now)

    def start(self, child: Child) -> None:
        self._child = child
        self._detector.start(time.monotonic())

    def read(self) -> None:
        """Takes in what has been written, and ends a stall that this shows to be over."""
        plan, scans = self._plan, self.output.read()
        now, tests = time.monotonic(), self.output.scanner.tests
        if self.provocation:
            self._detector.postpone(self.provocation.new_delay(now), now)
        has_output = any(each.has_output and not (each.lock_wait and self._lock_wait) for each in scans)
        moved = self._detector.observe(self.output.heartbeats, has_output, now)
        if (tests.starts, tests.is_finished) != self._tests_seen:
            self._tests_seen, moved = (tests.starts, tests.is_finished), True
            self._progress.observe_test(tests.is_finished, now)
        if moved and self._progress.has_heartbeats:
            self.output.mark_progress()
        self._follow_bar(scans)
        self._follow_ops()
        self._follow_lock_wait(scans, moved, now)
        if recovery := self._detector.recovery(plan, now, time.time()):
            self._context.journal.write(recovery)
            if self._ops:
                self._ops.forget_stall()
        elif self.stall:
            self._explain_long_stall(now)

    def notice_silence(self) -> bool:
        """Record a silence's start or end, and say whether one has just begun."""
        was_silent, self.is_silent = self.is_silent, self._detector.is_silent(time.monotonic())
        if self.is_silent != was_silent:
            since = time.time() - self.silent_seconds if self.is_silent else None
            self._context.journal.write(SilenceChanged(time.time(), self._trial, since))
        return self.is_silent and not was_silent

    def call_hung(self, ended_by: EndedBy) -> bool:
        """Make it a hang, whatever follows. Say whether that has flagged a new stall."""
        self.ended_by, self._detector.is_final, is_new = ended_by, True, self.stall is None
        if is_new:
            self._context.journal.write(self._detector.flag(self._plan, time.monotonic(), time.time()))
        self._silent_for = time.monotonic() - self._detector.stalled_since
        return is_new

    def call_silent_since(self, t: float) -> None:
        """Make it a hang that began before it was watched, at the Unix time `t`."""
        self._progress.restart(time.monotonic() - (time.time() - t))
        self.call_hung("attach")

    def leave_out(self, seconds: float) -> None:
        self._detector.leave_out(seconds, time.monotonic())
        self.read()
        self.notice_silence()

    @property
    def is_due(self) -> bool:
        return self._detector.is_due(self._plan, time.monotonic())

    def flag_stall(self) -> bool:
        """Says whether one has just begun."""
        plan, now = self._plan, time.monotonic()
        self._look_for_ranks()
        if self._detector.is_due(plan, now, self._lock_wait):
            self.read()
        if not self._detector.is_due(plan, now, self._lock_wait):
            return False
        self._context.journal.write(self._detector.flag(plan, time.monotonic(), time.time(), self._lock_wait))
        return True

    def before_stopping(self) -> Ending:
        plan, now, detector = self._plan, time.monotonic(), self._detector
        if self._child and self._child.status is None:
            self.output.mark_end()
            self._messages_before_stop = dict(self.output.scanner.messages)
        timeout = plan.timeout if detector.is_timed_out(plan, now) else None
        is_alive = timeout is None and (
            detector.rising_counter(plan, now) or detector.has_running_ops(plan, now)
        )
        stall = None if is_alive and self.stall and not self.stall.waiting else self.stall
        return Ending(
            self.output.heartbeats, stall=stall, stalled_seconds=now - detector.stalled_since, timeout=timeout
        )

    def with_final_stall(self, ending: Ending) -> Ending:
        if self.ended_by is None:
            return ending
        return replace(ending, stall=self.stall, stalled_seconds=self._silent_for, ended_by=self.ended_by)

    def finish(self, ending: Ending) -> Ending:
        plan, output = self._plan, self.output
        output.finish()
        if self.provocation:
            self.provocation.new_delay(time.monotonic())
            found = Found(time.time(), PROVOKED, (self.provocation.finding(),), self._trial)
            self._context.journal.write(found)
        messages = output.scanner.messages
        if self._messages_before_stop is not None:
            # Of its answer to our signals, only what it says of the device counts.
            dirty, messages = messages.get("dirty"), self._messages_before_stop
            if dirty:
                messages["dirty"] = dirty
        script = FileSource(plan.script or "").read(0, _LARGEST_SCRIPT) if ending.exit_code else b""
        stderr = output.tail(STDERR)
        calls_for_one_thread = bool(_ONE_THREAD_CALL.search(script.decode(errors="replace") + stderr[-2000:]))
        before, after = output.around_last_progress()
        return replace(
            ending,
            before_silence=before,
            after_progress=after,
            heartbeats=output.heartbeats,
            stdout=output.tail(STDOUT),
            stderr=stderr,
            messages=messages,
            tests=output.scanner.tests,
            failing_line=output.first_match(plan.fail_on),
            silence_hint=None if plan.job else silence_hint(plan.command),
            needs_one_thread=calls_for_one_thread and not plan.no_stacks,
        )

    def _explain_long_stall(self, now: float) -> None:
        plan = self._plan
        if now < self._progress.lag(plan).deadline + plan.grace_seconds or self._detector.is_hung(plan, now):
            return
        if counter := self._detector.rising_counter(plan, now):
            why = f"a number still rises in lines like `{counter.example}`. --pattern names the loop's line"
        elif self._detector.has_running_ops(plan, now):
            why = "its ops are still finishing"
        elif plan.is_stall_set or not self._progress.has_heartbeats:
            return
        else:
            why = "its progress was only inferred. --stall applies to that too, if you give it"
        if not self._progress.is_between_loops:
            self._context.journal.note(
                f"A stall is not ended, since {why}; --timeout ends any trial.", self._trial
            )

    def _look_for_ranks(self) -> None:
        """Native records from several ranks need only come from a trial with several processes."""
        progress, heartbeats = self._progress, self._progress.heartbeats
        if progress.has_several_processes or not self._child or time.monotonic() < self._next_count:
            return
        if heartbeats.basis == "declared" and len({series.rank for series in heartbeats.series}) > 1:
            self._next_count = time.monotonic() + min(self._plan.stall / 4, 5.0)
            with contextlib.suppress(psutil.Error):
                scripts = [process for process in self._child.tree() if not is_wrapper(process.pid)]
                progress.has_several_processes = len(scripts) > 1

    def _follow_ops(self) -> None:
        plan, ops = self._plan, self._ops
        if ops is None or self._child is None:
            return
        ops.look()
        stall = self.stall
        if stall and (at := ops.sign_of_life(self._child, self._detector.allowance(plan), stall.ranks)):
            self._detector.observe_op(plan, at)

    def _follow_bar(self, scans: list[ScanResult]) -> None:
        """A bar that was wiped out is over, although its last drawing may fall short of its total."""
        states = [each.is_bar_cleared for each in scans if each.is_bar_cleared is not None]
        counter = self._progress.sign_of_life[1]
        if states and counter and counter.is_bar:
            stays_between = counter.is_over and self._progress.is_between_loops
            self._progress.is_between_loops = states[-1] or stays_between

    def _is_outside_holder(self, line: str) -> bool:
        return self._child is None or lock_holder(line) not in {each.pid for each in self._child.tree()}

    def _follow_lock_wait(self, scans: list[ScanResult], moved: bool, now: float) -> None:
        said = [each.lock_wait for each in scans if each.lock_wait and (each.ends_in_lock_wait or not moved)]
        if said and self._is_outside_holder(said[-1]):
            self._lock_wait, holder = said[-1], lock_holder(said[-1])
            # A pid that cannot be seen now may be of another namespace, so its absence says nothing later.
            self._lock_holder = holder if holder and psutil.pid_exists(holder) else None
        elif moved:
            self._lock_wait = None
        elif self._lock_wait and self._lock_holder and not psutil.pid_exists(self._lock_holder):
            self._lock_wait = None
            self._progress.restart(now)
