"""Reads a running trial's streams, and flags its stalls and their ends."""

from __future__ import annotations

import math
import time
from pathlib import Path

import psutil

from triage.analysis.output_scanner import OutputScanner, ScanResult
from triage.analysis.progress import Progress
from triage.analysis.verdicts import lock_holder
from triage.heartbeats.overrides import parse_overrides
from triage.model.heartbeats import Heartbeats
from triage.model.journal import StallFlagged, StallRecovered
from triage.recorder.context import RecorderContext
from triage.session.layout import STDERR, STDOUT, STREAMS, trial_member
from triage.session.reader import heartbeat_reader
from triage.text.source import FileSource

_BYTES_A_LOOK = 4 << 20
_PIECE = 1 << 18
_TAIL_BYTES = 1 << 18
# A lock is often had at once, and that is no wait worth showing.
_LOCK_WAIT_SECONDS = 1.0


class Watchdog:
    def __init__(self, context: RecorderContext, trial: int) -> None:
        self._context, self._trial = context, trial
        self.folder: Path = context.folder / trial_member(trial)
        overrides = parse_overrides(context.plan.map, context.plan.pattern)
        self._reader = heartbeat_reader(context.folder, trial, overrides, keep_rows=False)
        self._sources = {name: FileSource(self.folder / name) for name in STREAMS}
        self._scanned = dict.fromkeys(STREAMS, 0)
        self.progress = Progress(time.monotonic())
        self.scanner = OutputScanner()
        self.stall: StallFlagged | None = None
        self._stalled_since = 0.0
        self._lock_wait: str | None = None
        self._lock_holder: int | None = None

    @property
    def heartbeats(self) -> Heartbeats:
        return self._reader.snapshot()

    @property
    def stalled_seconds(self) -> float:
        return time.monotonic() - self._stalled_since

    @property
    def is_hung(self) -> bool:
        plan = self._context.plan
        return (
            self.stall is not None
            and time.monotonic() >= self.progress.lag(plan).deadline + plan.grace_seconds
        )

    def read(self) -> None:
        """Takes in what has been written, and ends a stall that this shows to be over."""
        is_due = time.monotonic() >= self.progress.lag(self._context.plan).deadline
        # The next heartbeat may lie behind a burst of output, so nothing is judged with bytes unread.
        self._read(math.inf if is_due else _BYTES_A_LOOK)
        if self.stall:
            lag = self.progress.lag(self._context.plan)
            if lag.since > self._stalled_since and lag.deadline > time.monotonic():
                self.stall = None
                self._context.write(StallRecovered(time.time(), self._trial))

    def flag_stall(self) -> bool:
        """Says whether one has just begun."""
        now, lag = time.monotonic(), self.progress.lag(self._context.plan)
        waits = self._lock_wait is not None and now >= lag.since + _LOCK_WAIT_SECONDS
        if (self.stall and (self.stall.waiting or not waits)) or (now < lag.deadline and not waits):
            return False
        self.read()
        if self.progress.lag(self._context.plan).since > lag.since:
            return False
        self._stalled_since, t = lag.since, time.time()
        since = t - (now - lag.since)
        self.stall = StallFlagged(
            t, self._trial, lag.phase, since, lag.last_iteration, lag.ranks, self._lock_wait
        )
        self._context.write(self.stall)
        return True

    def finish(self) -> None:
        self._read(math.inf)
        self._reader.finish()
        self.scanner.finish()

    def tail(self, stream: str) -> str:
        source = self._sources[stream]
        return source.read(max(source.size() - _TAIL_BYTES, 0), _TAIL_BYTES).decode(errors="replace")

    def _read(self, budget: float) -> None:
        scans = [each for stream in STREAMS for each in self._scan(stream, budget)]
        self._reader.poll(int(min(budget, 1 << 62)))
        now = time.monotonic()
        moved = self.progress.observe(self.heartbeats, now)
        is_chatter = any(each.has_output and not (each.lock_wait and self._lock_wait) for each in scans)
        if is_chatter and not self.progress.has_heartbeats:
            moved = self.progress.restart(now)
        self._follow_lock_wait(scans, moved, now)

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
