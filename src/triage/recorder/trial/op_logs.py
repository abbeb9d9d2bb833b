"""A worker's look at one trial's op logs. It is imported only for a trial that keeps them."""

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial

from triage.model.evidence import StopCause
from triage.model.finding import Finding
from triage.model.journal import Found, OpsRead, TrialStarted
from triage.model.ops import TrialOps
from triage.ops.activity import RECENT_OPS, is_getting_on
from triage.ops.checks import checks_at
from triage.ops.log.files import finished_by, log_names
from triage.ops.log.model import OpLog
from triage.ops.log.reader import read_log
from triage.ops.trial_bits import trial_ops
from triage.recorder.context import WorkerContext
from triage.recorder.op_marks import copy_marks, marks_folder
from triage.recorder.process.tree import Child
from triage.session.layout import OPS, trial_member

# More ops than a card's queues hold.
_LATEST_OPS = 1 << 14
# Looking takes at most this share of the time, also with thousands of logs.
_MOST_LOAD = 0.02
_LONGEST_PAUSE = 0.5
# A process that has finished an op within this time is not stuck in one.
_BUSY_SECONDS = 1.5
_NO_LOG = (
    "No op was logged. The log needs a Python process that calls torch or ttnn, "
    "and that the agent reaches: no -I, -E or -S, and no script that replaces PYTHONPATH and then starts it."
)


class OpLogs:
    def __init__(self, context: WorkerContext, start: TrialStarted) -> None:
        self._context, self._start = context, start
        self._folder = context.location.handle / trial_member(start.trial) / OPS
        self._marks = marks_folder(start)
        # By log: how many ops it has finished, and when that was first seen.
        self._counts: dict[str, tuple[int, float]] = {}
        self._next_look = self._latest = self._judged = 0.0
        # By log and number, when an op was first seen to be unfinished at a stall.
        self._unfinished: dict[tuple[str, int], float] = {}
        self._before_signals: tuple[Finding, ...] | None = None

    def look(self) -> None:
        now, cpu = time.monotonic(), time.thread_time()
        if now >= self._next_look:
            self._count(now)
            pause = min(self._context.plan.stall / 8, _LONGEST_PAUSE)
            self._next_look = now + max(pause, (time.thread_time() - cpu) / _MOST_LOAD)

    def sign_of_life(self, child: Child, allowance: float, ranks_behind: Collection[str]) -> float | None:
        """When an op last finished, if the ops show the trial to be getting on. None if there is no news."""
        if self._latest < self._judged + allowance / 4:
            return None
        self._judged, moving = self._latest, self._moved_since(time.monotonic() - allowance)
        with self._surviving_errors():
            if is_getting_on(self._logs(RECENT_OPS, _pids(child)), moving, ranks_behind):
                return self._latest
        return None

    def read_at_stall(self, child: Child, suspects: Sequence[int]) -> None:
        self._write(self._at_stall(child, suspects))

    def forget_stall(self) -> None:
        self._write(())

    def read_before_signals(self, child: Child, suspects: Sequence[int]) -> None:
        """Look now, since a signal or a debugger may let the stuck op finish."""
        self._before_signals = self._at_stall(child, suspects)

    def read_at_end(
        self, cause: StopCause | None, suspects: Sequence[int]
    ) -> tuple[tuple[Finding, ...], int]:
        """Run the checks. Return what they found about the stop, and how many ops were hashed."""
        at_stop, names = self._before_signals or (), log_names(self._folder)
        ops, at_end = TrialOps(notes=() if names else (_NO_LOG,)), []
        # One at a time, since there may be many ranks with long logs.
        read = lru_cache(1)(partial(read_log, self._folder))
        with self._surviving_errors():
            if self._before_signals is None or cause != "stall":
                copy_marks(self._start, self._folder)
                at_stop = _check_stop(self._logs(_LATEST_OPS), cause, suspects, ()) if cause else ()
            ops = trial_ops(map(read, names)) if names else ops
            for check in checks_at("end"):
                at_end += [*check(map(read, names))]
        self._context.journal.write(OpsRead(time.time(), self._start.trial, ops))
        self._write((*at_stop, *at_end))
        return at_stop, ops.hashed

    def _at_stall(self, child: Child, suspects: Sequence[int]) -> tuple[Finding, ...]:
        copy_marks(self._start, self._folder)
        with self._surviving_errors():
            logs = self._logs(_LATEST_OPS, _pids(child))
            return _check_stop(logs, "stall", suspects, self._busy(logs))
        return ()

    def _busy(self, logs: Sequence[OpLog]) -> set[str]:
        """Those that finish ops, unless a thread or stream has been in one op since an earlier look."""
        now = time.monotonic()
        self._count(now)
        since = now - min(self._context.plan.stall / 2, _BUSY_SECONDS)
        ops = [(log.name, number) for log in logs for number in log.number[~log.finished].tolist()]
        self._unfinished = {op: self._unfinished.get(op, now) for op in ops}
        return self._moved_since(since) - {name for (name, _), at in self._unfinished.items() if at < since}

    @contextlib.contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        """The script can write anything into its logs, and that must not cost the trial its verdict."""
        try:
            yield
        except Exception as error:
            self._context.journal.note(f"Its op logs could not be read ({error!r}).", self._start.trial)

    def _count(self, now: float) -> None:
        for name in log_names(self._folder):
            count = finished_by(self._folder, name, self._marks)
            if count != self._counts.get(name, (0,))[0]:
                self._counts[name], self._latest = (count, now), now

    def _moved_since(self, since: float) -> set[str]:
        return {name for name, (_, at) in self._counts.items() if at >= since}

    def _logs(self, last: int, pids: Collection[str] = ()) -> list[OpLog]:
        """Those of the given processes, or all if none has one, as in a pid namespace of their own."""
        names = log_names(self._folder)
        chosen = [name for name in names if name.partition("-")[0] in pids] or names
        return [read_log(self._folder, name, self._marks, last) for name in chosen]

    def _write(self, findings: tuple[Finding, ...]) -> None:
        self._context.journal.write(Found(time.time(), "ops", findings, self._start.trial))


def _check_stop(*given: object) -> tuple[Finding, ...]:
    return tuple(finding for check in checks_at("stop") for finding in check(*given))


def _pids(child: Child) -> set[str]:
    return {str(process.pid) for process in child.tree()}
