"""Takes snapshots of a session, no more often than the machine can spare."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from triage.analysis.answer.summary import Summary, summarise
from triage.model.requests import Request
from triage.session.reader import Reader

if TYPE_CHECKING:
    from triage.report.next_commands import NextCommand

_SHORTEST_PAUSE = 0.25
_QUIET_PAUSE = 0.75
_LONGEST_PAUSE = 1.0
# The console idles this many times as long as it worked: it shares the host with the repro.
_IDLE_RATIO = 12
_SUMMARY_IDLE_RATIO = 4
_QUIET_AFTER = 3.0


class Poller:
    """`next` blocks, so it belongs on a thread. Nothing is read until the screen asks again."""

    def __init__(self, reader: Reader) -> None:
        # Of the latest summary.
        self.next_commands: Sequence[NextCommand] = ()
        self._reader = reader
        self._lock = threading.Lock()
        self._poll_requested = threading.Event()
        self._closed = False
        self._summary: Summary | None = None
        self._summary_seconds = 0.0
        self._cpu_mark = time.process_time()
        self._last_change = time.monotonic()

    def next(self) -> Summary | None:
        """The same summary while nothing has changed; None once closed."""
        if self._summary and self._summary.session.fraction_read == 1:
            self._rest()
        self._cpu_mark = time.process_time()
        with self._lock:
            if not self._closed:
                self._read()
        return None if self._closed else self._summary

    def submit(self, request: Request) -> None:
        """Leaves it for the recorder, and polls again soon, since the user is watching for it."""
        from triage.recorder.client import submit

        if folder := self._reader.folder:
            submit(folder, request)
        self._last_change = time.monotonic()
        self._poll_requested.set()

    @contextmanager
    def locked_reader(self) -> Iterator[Reader]:
        with self._lock:
            yield self._reader

    def close(self) -> None:
        """Once this returns, the reader is no longer in use."""
        self._closed = True
        self._poll_requested.set()
        with self._lock:
            return

    def _rest(self) -> None:
        """The screen is painted meanwhile, and that work lengthens the pause too."""
        pause = self._pause()
        if not self._poll_requested.wait(pause) and (more := self._pause() - pause) > 0:
            self._poll_requested.wait(more)
        self._poll_requested.clear()

    def _read(self) -> None:
        session = self._reader.poll()
        deadline = time.monotonic() + max(_SHORTEST_PAUSE, _SUMMARY_IDLE_RATIO * self._summary_seconds)
        while (
            self._summary and session.fraction_read < 1 and time.monotonic() < deadline and not self._closed
        ):
            session = self._reader.poll()
        if self._summary is None or session is not self._summary.session:
            started = time.thread_time()
            self._summary = summarise(session)
            self.next_commands = _next_commands(self._summary)
            self._summary_seconds = time.thread_time() - started
            self._last_change = time.monotonic()

    def _pause(self) -> float:
        is_quiet = time.monotonic() - self._last_change > _QUIET_AFTER
        rest = _IDLE_RATIO * (time.process_time() - self._cpu_mark)
        paced = min(max(rest, _QUIET_PAUSE if is_quiet else _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return max(paced, _SUMMARY_IDLE_RATIO * self._summary_seconds)


def _next_commands(summary: Summary) -> Sequence[NextCommand]:
    if not summary.next_steps:
        return ()
    # Imported late, as a running session or a log has no use for the planner.
    from triage.report.next_commands import next_commands

    return next_commands(summary)
