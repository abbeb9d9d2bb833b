"""The user's requests as the recorder takes them, and as its workers do among their orders."""

import math
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from triage.model.journal import PlanSettled, Record, Requested
from triage.model.requests import Action, Request
from triage.recorder.channel import Channel, Wakeup
from triage.recorder.journal import Journal
from triage.recorder.messages import Assignment, Briefing, Dismissal, Flush, Message, Prepare, ResetTurn
from triage.recorder.scheduler import other_arm
from triage.session.inbox import take_requests
from triage.session.liveness import PULSE_SECONDS
from triage.session.schedule_state import ScheduleState

_POLL_SECONDS = 0.05
_CHOICES_OF_ARMS: set[Action] = {"toggle", "alternate", "rerun", "add-value"}
_LONGEST_SILENCE = 10 * PULSE_SECONDS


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

    def add_stop(self, is_own: bool = False) -> None:
        """Safe in a signal handler."""
        self._signalled.append(Request("stop", is_own=is_own))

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


class Orders(RequestQueue):
    def __init__(self, channel: Channel, journal: Journal, wakeup: Wakeup) -> None:
        super().__init__(wakeup)
        self._channel, self._journal = channel, journal
        self._unread: deque[Message] = deque()
        self._heard_at = time.monotonic()
        self._task: Prepare | Assignment | None = None
        self._is_dismissed = False
        self.attended = False
        self.flushes = 0
        self.reset_turn: ResetTurn | None = None
        # Whether --until-fail or --until-decided has got its answer during the present task.
        self.is_settled = False
        # Why this worker must go at once, such as a time limit. Set in a signal handler.
        self.eviction: str | None = None

    @property
    def is_recorder_silent(self) -> bool:
        return time.monotonic() - self._heard_at > _LONGEST_SILENCE

    @property
    def must_leave(self) -> bool:
        return self._is_dismissed or self.eviction is not None or self.is_recorder_silent

    def next_task(self) -> Prepare | Assignment | None:
        """None when the worker is to exit."""
        self.take()
        self.wait(lambda: self._task or self.must_leave)
        task, self._task, self.is_settled = self._task, None, False
        return None if self.must_leave else task

    def take(self) -> None:
        if arrived := self._channel.receive():
            self._unread += arrived
            self._heard_at = time.monotonic()
        # What follows a task is meant for that task, so it is left until the task has begun.
        while self._unread and self._task is None:
            self._obey(self._unread.popleft())

    def _obey(self, order: Message) -> None:
        match order:
            case Briefing():
                self.attended = order.attended
                self._journal.session = replace(self._journal.session, schedule=ScheduleState(order.plan))
            case Prepare() | Assignment():
                self._task = order
            case Flush():
                self.flushes += 1
            case ResetTurn():
                self.reset_turn = order
            case Dismissal():
                self._is_dismissed = True
            case PlanSettled():
                self.is_settled = True
            case Requested():
                self.counts[order.request.action] += 1
                self._journal.remember(order)
            case _ if isinstance(order, Record):
                self._journal.remember(order)
