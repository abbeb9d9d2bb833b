"""Follows a recorder without a console: progress on stderr, and Ctrl-C as a request to stop."""

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from triage.analysis.cards.names import card_names
from triage.heartbeats.overrides import parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model import journal
from triage.model.search import SearchState
from triage.running.run import follow_journal
from triage.session.layout import JOURNAL
from triage.session.model import Session
from triage.session.reader import heartbeat_reader
from triage.text.humanize import duration, plural
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_QUIET_SECONDS = 10.0


def say(text: str) -> None:
    """A terminal that has gone away must not end the run."""
    with contextlib.suppress(OSError):
        print(one_line(text, 1000), file=sys.stderr, flush=True)


def journal_size(folder: Path) -> int:
    return FileSource(folder / JOURNAL).size()


def follow(folder: Path, since: int) -> Path:
    """Tells the records from byte `since` on. Once the recorder has exited, returns where the folder lies."""
    with _caught_signals() as was_caught:
        return follow_journal(folder, was_caught, _ProgressPrinter(), since)


class _ProgressPrinter:
    """Shows that a long trial is alive."""

    def __init__(self) -> None:
        self._said_at = time.monotonic()
        self._reading: tuple[int, HeartbeatReader] | None = None
        self._search_said_at = self._said_at

    def on_record(self, record: journal.Record, session: Session) -> None:
        if line := _line(record, session):
            self._say(line)
        if isinstance(record, journal.SearchUpdated) and record.search.status in ("searching", "confirming"):
            self._tell_best_answer(record.search)

    def _tell_best_answer(self, search: SearchState) -> None:
        if time.monotonic() - self._search_said_at >= _QUIET_SECONDS and search.runs_trials:
            left = f" About {duration(search.seconds_left)} left." if search.seconds_left else ""
            self._say(f"{search.text}{left}")
            self._search_said_at = self._said_at

    def _say(self, line: str) -> None:
        self._said_at = time.monotonic()
        say(line)

    def on_poll(self, session: Session) -> None:
        trial = session.running
        is_due = time.monotonic() - self._said_at >= _QUIET_SECONDS
        if trial is None or trial.start.worker in session.waits or not is_due:
            return
        if self._reading is None or self._reading[0] != trial.number:
            overrides = parse_overrides(session.plan.map, session.plan.pattern)
            self._reading = (trial.number, heartbeat_reader(session.path, trial.number, overrides))
        self._reading[1].poll(1 << 62)
        iterations = self._reading[1].snapshot().iterations
        where = f", {plural(iterations, 'iteration')} so far" if iterations else ""
        stalled = ""
        if trial.open_stall:
            stalled = ", now stalled"
        elif trial.silent_since:
            stalled = f", silent for {duration(int(time.time() - trial.silent_since))}"
        elapsed = duration(max(time.time() - trial.start.t, 0))
        count = len(session.running_trials)
        others = f"; {count} trials are running" if count > 1 else ""
        self._say(f"{_title(session, trial.number)}: running for {elapsed}{where}{stalled}{others}")


def _line(record: journal.Record, session: Session) -> str | None:
    match record:
        case journal.TrialEnded():
            verdict = "" if record.verdict == "stopped" else f"{record.verdict}, "
            return f"{_title(session, record.trial)}: {verdict}{record.reason}"
        case journal.StallFlagged(waiting=None):
            silent = duration(record.t - record.since)
            return f"{_title(session, record.trial)}: stalled in {record.phase}, no progress for {silent}"
        case journal.StallRecovered():
            return f"{_title(session, record.trial)}: recovered"
        case journal.WorkerQueued():
            reason = f" ({record.reason})" if record.reason else ""
            return f"Worker {record.worker} is queued as Slurm's job {record.job}{reason}."
        case journal.WorkerEnded(why="halted" | "needs-reset") if session.plan.is_parallel:
            start = session.workers[record.worker].start
            name = card_names(session).get(start.card) if start else None
            return f"Retired {name or f'worker {record.worker}'}: {record.text}"
        case journal.WaitBegan() | journal.NoteAdded() | journal.PlanSettled():
            return record.text
    return None


def _title(session: Session, number: int) -> str:
    plan, trial = session.plan, session.trial(number)
    if trial and trial.start.continues:
        return f"[{number}, the rest of {trial.start.continues}'s tests]"
    rests = sum(trial.start.continues is not None for trial in session.trials)
    # A search ends when it has its answer, mostly far below its cap.
    planned = "" if plan.search else f"/{max(plan.trials * len(plan.arms) + rests, number)}"
    arm = f" {trial.arm}" if trial and (plan.search or len(plan.arms) > 1) else ""
    card = f" on {card_names(session).get(trial.card)}" if trial and trial.card else ""
    return f"[{number}{planned}]{arm}{card}" + (" (simulated)" if plan.simulated else "")


@contextlib.contextmanager
def _caught_signals() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether one has come since it was last called."""
    caught: list[int] = []

    def was_caught() -> bool:
        count = len(caught)
        del caught[:count]
        return count > 0

    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) != signal.SIG_IGN]
    earlier = {each: signal.signal(each, lambda number, _: caught.append(number)) for each in numbers}
    try:
        yield was_caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
