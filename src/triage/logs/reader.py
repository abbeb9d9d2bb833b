"""A log that triage did not record, read as a session: one trial for each run that was appended to it."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from triage.analysis.output.scanner import OutputScanner
from triage.analysis.trial.stalls import StallDetector
from triage.heartbeats.overrides import parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.logs.split_runs import Run, split_runs
from triage.logs.stack_dumps import DumpFinder
from triage.logs.tail import follow_file
from triage.logs.trial import LogRun, trial_of
from triage.logs.verdict import has_closed, has_finished
from triage.model.heartbeats import Heartbeats
from triage.model.journal import NoteAdded, Record
from triage.model.plan import Arm, Plan
from triage.session.layout import FORMAT, STDOUT, Header
from triage.session.model import Session, Stall, Trial
from triage.session.replay import stalls_after
from triage.session.schedule_state import ScheduleState, arm_name
from triage.text.source import BytesSource, Source

DEFAULT_STALL = Plan.stall

_RECENT_BYTES = 1 << 14
# A log full of dumps or warnings is dear to judge again, so such a look is followed by a rest.
_CHEAP_SECONDS, _REST_PER_COST, _LONGEST_REST = 0.02, 10, 1.0


class _LogUpTo:
    """A Source. It starts where the log does, so that every offset stays true."""

    def __init__(self, log: Source, end: Callable[[], int | None]) -> None:
        self._log, self._end = log, end

    def size(self) -> int:
        return self._end() or self._log.size()

    def read(self, offset: int, length: int) -> bytes:
        end = self._end()
        return self._log.read(offset, length if end is None else max(min(length, end - offset), 0))


class BareLogReader:
    """A Reader. A trial's `stdout` is the log up to the end of its run."""

    folder = None

    def __init__(
        self, path: Path, maps: tuple[str, ...], pattern: str | None, stall: float, follow: bool
    ) -> None:
        overrides = parse_overrides(maps, pattern)
        self._log = follow_file(path, keep_history=follow)
        self._finder = DumpFinder(self._log)
        self._reader = HeartbeatReader({STDOUT: self._finder}, overrides)
        self._follows, self._is_finished = follow, False
        name = "standard input" if str(path) == "-" else path.name
        plan = Plan(name, (), (Arm(arm_name({})),), stall=stall, map=maps, pattern=pattern)
        self._shown = Session(
            path, "file", "following", Header(FORMAT, self._log.modified, "", plan), ScheduleState(plan)
        )
        self._detector = StallDetector(1, self._log.modified)
        self._has_caught_up = False
        self._split: tuple[object, list[Run]] = (None, [])
        self._stalls: dict[int, tuple[Stall, ...]] = {}
        self._past_trials: dict[tuple[int, int], Trial] = {}
        self._basis: object = None
        self._bytes_judged = 0
        self._rests_until = 0.0

    def poll(self) -> Session:
        if time.monotonic() < self._rests_until:
            return self._shown
        began = time.thread_time()
        session = self._read_on()
        cost = time.thread_time() - began
        if cost > _CHEAP_SECONDS and session.fraction_read == 1:
            self._rests_until = time.monotonic() + min(_REST_PER_COST * cost, _LONGEST_REST)
        return session

    def read_all(self) -> Session:
        if not self._follows:
            self._log.wait()
        self._reader.poll(1 << 62)
        return self._read_on()

    def stream(self, trial: int, name: str) -> Source:
        return _LogUpTo(self._log, lambda: self._end_of(trial)) if name == STDOUT else BytesSource(b"")

    def close(self) -> None:
        self._log.close()

    def _read_on(self) -> Session:
        is_complete = self._log.finished or not self._follows
        is_behind = self._reader.poll()
        if is_complete and not is_behind and not self._is_finished:
            # Each run's values are read by themselves.
            self._reader.finish(reads_values=False)
            self._is_finished = True
        return self._session(is_behind)

    def _end_of(self, trial: int) -> int | None:
        runs = self._split[1]
        return runs[trial - 1].end if 0 < trial <= len(runs) else None

    def _session(self, is_behind: bool) -> Session:
        heartbeats, read = self._reader.snapshot(), self._reader.bytes_read
        if self._split[0] != (heartbeats, self._log.breaks):
            self._split = ((heartbeats, self._log.breaks), split_runs(heartbeats, self._log.breaks))
        runs = self._split[1]
        if self._follows and not is_behind:
            self._watch(len(runs), runs[-1].heartbeats, read)
        basis = (heartbeats, read, self._stalls.get(len(runs)), self._is_finished, self._log.warnings)
        if basis != self._basis:
            self._basis = basis
            self._shown = replace(
                self._shown,
                state="ended" if self._is_finished else "following",
                trials=tuple(self._trial(number, run, read) for number, run in enumerate(runs, 1)),
                notices=tuple(NoteAdded(self._log.modified, warning) for warning in self._log.warnings),
                fraction_read=read / self._reader.bytes_total if is_behind else 1.0,
            )
        return self._shown

    def _watch(self, number: int, heartbeats: Heartbeats, read: int) -> None:
        """A new line counts from when it is seen, since a mounted volume's clock may be off."""
        now = time.time()
        seen = now if self._has_caught_up else min(self._log.modified, now)
        if number not in self._stalls:
            self._stalls[number], self._detector = (), StallDetector(number, seen)
        detector, plan = self._detector, self._shown.plan
        detector.observe(
            heartbeats, not detector.progress.has_heartbeats and self._has_new_output(read), seen
        )
        self._has_caught_up, self._bytes_judged = True, read
        # Whether the process has exited cannot be seen, so silence after its last record says nothing.
        has_ended = self._is_finished or has_closed(heartbeats) or has_finished(heartbeats)
        record: Record | None = detector.recovery(plan, now, now)
        if not has_ended and detector.is_due(plan, now):
            record = detector.flag(plan, now, now)
        if record:
            self._stalls[number] = stalls_after(self._stalls[number], record)

    def _has_new_output(self, read: int) -> bool:
        start = max(self._bytes_judged, read - _RECENT_BYTES)
        if start >= read:
            return False
        # Half a line of a dump would pass for output, so the line is taken from its start.
        before = self._log.read(max(start - _RECENT_BYTES, 0), min(start, _RECENT_BYTES)).rpartition(b"\n")[2]
        return OutputScanner().feed(STDOUT, before + self._log.read(start, read - start)).has_output

    def _trial(self, number: int, run: Run, read: int) -> Trial:
        if run.end is not None and (run.start, run.end) in self._past_trials:
            return self._past_trials[run.start, run.end]
        may_go_on = run.end is None and not self._is_finished
        stalls = self._stalls.get(number, ())
        described = LogRun(
            number, run.heartbeats, run.start, run.end or read, self._log.modified, may_go_on, stalls
        )
        trial = trial_of(described, self._log, self._finder)
        if run.end is not None:
            self._past_trials[run.start, run.end] = trial
        return trial
