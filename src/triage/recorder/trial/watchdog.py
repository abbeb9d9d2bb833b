"""Reads a running trial's streams, and flags its stalls and their ends."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from pathlib import Path

import psutil

from triage.analysis.output_scanner import OutputScanner, ScanResult
from triage.analysis.pytest_hint import silence_hint
from triage.analysis.stalls import StallDetector
from triage.analysis.verdicts import Ending, lock_holder
from triage.heartbeats.overrides import parse_overrides
from triage.model.heartbeats import Heartbeats
from triage.model.journal import StallFlagged
from triage.recorder.context import RecorderContext
from triage.recorder.process.tree import Child
from triage.session.layout import STDERR, STDOUT, STREAMS, trial_member
from triage.session.reader import heartbeat_reader
from triage.text.source import FileSource

_BYTES_A_LOOK = 4 << 20
_PIECE = 1 << 18
_TAIL_BYTES = 1 << 18


class Watchdog:
    def __init__(self, context: RecorderContext, trial: int) -> None:
        self._context, self._trial = context, trial
        self.folder: Path = context.location.handle / trial_member(trial)
        overrides = parse_overrides(context.plan.map, context.plan.pattern)
        self._reader = heartbeat_reader(context.location.handle, trial, overrides)
        self._sources = {name: FileSource(self.folder / name) for name in STREAMS}
        self._scanned = dict.fromkeys(STREAMS, 0)
        self._detector = StallDetector(trial, time.monotonic())
        self.progress = self._detector.progress
        self.scanner = OutputScanner()
        self._lock_wait: str | None = None
        self._lock_holder: int | None = None

    @property
    def heartbeats(self) -> Heartbeats:
        return self._reader.snapshot()

    @property
    def stall(self) -> StallFlagged | None:
        return self._detector.stall

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self.progress.latest

    @property
    def last_heartbeat(self) -> float:
        return self.progress.latest if self.progress.has_heartbeats else 0.0

    def start(self, child: Child) -> None:
        self.progress.restart(time.monotonic())

    def before_stopping(self) -> Ending:
        return Ending(
            self.heartbeats, stall=self.stall, stalled_seconds=time.monotonic() - self._detector.stalled_since
        )

    @property
    def is_hung(self) -> bool:
        return self._detector.is_hung(self._context.plan, time.monotonic())

    def read(self) -> None:
        """Takes in what has been written, and ends a stall that this shows to be over."""
        plan = self._context.plan
        # The next heartbeat may lie behind a burst of output, so nothing is judged with bytes unread.
        self._read(math.inf if time.monotonic() >= self.progress.lag(plan).deadline else _BYTES_A_LOOK)
        if recovery := self._detector.recovery(plan, time.monotonic(), time.time()):
            self._context.journal.write(recovery)

    def flag_stall(self) -> bool:
        """Says whether one has just begun."""
        plan, now = self._context.plan, time.monotonic()
        if self._detector.is_due(plan, now, self._lock_wait):
            self.read()
        if not self._detector.is_due(plan, now, self._lock_wait):
            return False
        self._context.journal.write(self._detector.flag(plan, time.monotonic(), time.time(), self._lock_wait))
        return True

    def finish(self, ending: Ending) -> Ending:
        self._read(math.inf)
        self._reader.finish()
        self.scanner.finish()
        return replace(
            ending,
            heartbeats=self.heartbeats,
            stdout=self.tail(STDOUT),
            stderr=self.tail(STDERR),
            messages=self.scanner.messages,
            silence_hint=silence_hint(self._context.plan.command),
        )

    def tail(self, stream: str) -> str:
        source = self._sources[stream]
        return source.read(max(source.size() - _TAIL_BYTES, 0), _TAIL_BYTES).decode(errors="replace")

    def _read(self, budget: float) -> None:
        scans = [each for stream in STREAMS for each in self._scan(stream, budget)]
        self._reader.poll(int(min(budget, 1 << 62)))
        now = time.monotonic()
        has_output = any(each.has_output and not (each.lock_wait and self._lock_wait) for each in scans)
        self._follow_lock_wait(scans, self._detector.observe(self.heartbeats, has_output, now), now)

    def _scan(self, stream: str, budget: float) -> list[ScanResult]:
        source, scans = self._sources[stream], []
        end = int(min(source.size(), self._scanned[stream] + budget))
        if stream not in (STDOUT, STDERR):
            has_grown, self._scanned[stream] = end > self._scanned[stream], end
            return [ScanResult(has_output=True)] if has_grown else []
        while self._scanned[stream] < end and (data := source.read(self._scanned[stream], _PIECE)):
            self._scanned[stream] += len(data)
            scans.append(self.scanner.feed(stream, data))
        return scans

    def _follow_lock_wait(self, scans: list[ScanResult], moved: bool, now: float) -> None:
        said = [each.lock_wait for each in scans if each.lock_wait and (each.ends_in_lock_wait or not moved)]
        if said:
            self._lock_wait, holder = said[-1], lock_holder(said[-1])
            # A pid that cannot be seen now may be of another namespace, so its absence says nothing later.
            self._lock_holder = holder if holder and psutil.pid_exists(holder) else None
        elif moved:
            self._lock_wait = None
        elif self._lock_wait and self._lock_holder and not psutil.pid_exists(self._lock_holder):
            self._lock_wait = None
            self.progress.restart(now)
