"""The user's requests as the recorder and its workers take them, also while they wait for something else."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from triage.model.journal import Requested
from triage.model.requests import Action, Request
from triage.recorder.channel import Wakeup
from triage.recorder.journal import Journal
from triage.recorder.scheduler import other_arm
from triage.session.inbox import take_requests

_POLL_SECONDS = 0.05
_CHOICES_OF_ARMS: set[Action] = {"toggle", "alternate", "rerun", "add-value"}


class RequestQueue(ABC):
    def __init__(self, wakeup: Wakeup) -> None:
        # How often each has been asked of this process.
        self.counts: Counter[Action] = Counter()
        self.wakeup = wakeup

    @abstractmethod
    def take(self) -> None: ...

    def watch(self, *actions: Action) -> Callable[[], int]:
        """Returns a function that counts the requests for these actions from now on."""
        before = self.counts.copy()
        return lambda: sum(self.counts[action] - before[action] for action in actions)

    def wait(self, until: Callable[[], object], seconds: float = math.inf) -> bool:
        """Says whether the condition came to hold in time."""
        deadline = time.monotonic() + seconds
        while not until():
            if time.monotonic() >= deadline:
                return False
            self.sleep()
        return True

    def sleep(self, seconds: float = _POLL_SECONDS) -> None:
        self.wakeup.sleep(seconds)
        self.take()


class Inbox(RequestQueue):
    """The recorder's: it takes them from the session's folder, and writes them into the journal."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        super().__init__(Wakeup())
        self._folder, self._journal = folder, journal
        self._signalled: list[Request] = []

    def add_stop(self) -> None:
        """Safe in a signal handler."""
        self._signalled.append(Request("stop"))

    def take(self) -> None:
        signalled, self._signalled = self._signalled, []
        for request in (*take_requests(self._folder), *signalled):
            session = self._journal.session
            if session.plan.search and request.action in _CHOICES_OF_ARMS:
                self._journal.note(
                    f"A search chooses its own trials, so the request `{request.action}` did nothing."
                )
                continue
            if request.action == "toggle" and session.plan.arm(request.arm or "") is None:
                request = replace(request, arm=other_arm(session))
            self.counts[request.action] += 1
            self._journal.write(Requested(time.time(), request))
