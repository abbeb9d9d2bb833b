"""The recorder's orders as a worker takes them. The user's requests come among them."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import replace

from triage.model.journal import PlanSettled, Record, Requested
from triage.recorder.channel import Channel, Wakeup
from triage.recorder.journal import Journal
from triage.recorder.messages import Assignment, Briefing, Dismissal, Flush, Message, Prepare
from triage.recorder.requests import RequestQueue
from triage.session.liveness import PULSE_SECONDS
from triage.session.schedule_state import ScheduleState

_LONGEST_SILENCE = 10 * PULSE_SECONDS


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
            case Dismissal():
                self._is_dismissed = True
            case PlanSettled():
                self.is_settled = True
            case Requested():
                self.counts[order.request.action] += 1
                self._journal.remember(order)
            case _ if isinstance(order, Record):
                self._journal.remember(order)
