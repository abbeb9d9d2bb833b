"""The living workers as the recorder sees them. It copies their records, and passes requests on."""

from __future__ import annotations

import shutil
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from triage.model import journal
from triage.recorder.channel import Channel, worker_folder
from triage.recorder.context import Halt, RecorderContext
from triage.recorder.messages import Briefing, Dismissal, Flush, Hello, Idle, Message, Observed, Pulse, Ready
from triage.recorder.op_comparison import Comparer
from triage.recorder.pool.local import LocalLauncher
from triage.recorder.pool.recovery import close_trials, copy_record
from triage.recorder.pool.slurm import SlurmLauncher
from triage.recorder.provenance.store import ProvenanceStore
from triage.session.liveness import PULSE_SECONDS
from triage.session.model import Session

# In a row, with no trial finished in between.
_MOST_DEATHS = 3


@dataclass
class PoolWorker:
    number: int
    channel: Channel
    deaths_before: int = 0
    state: Literal["starting", "idle", "preparing", "ready", "running", "leaving"] = "starting"
    hello: Hello | None = None
    card: int = 0
    ready: Ready | None = None
    is_new: bool = True
    # Its messages from a trial's end on, while that trial's op logs are being compared.
    unheard: deque[Message] = field(default_factory=deque)
    # How its process ended.
    gone: str | None = None


@dataclass
class Pool:
    context: RecorderContext
    launcher: LocalLauncher | SlurmLauncher
    attended: bool
    members: dict[int, PoolWorker] = field(default_factory=dict)
    # How the workers that have left did so.
    endings: list[journal.WorkerEnded] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._forwarded = len(self.context.session.requests)
        self._pulsed_at = time.monotonic()
        self._comparer = Comparer(self.context)
        self.provenance = ProvenanceStore(self.context)

    def start(self, count: int, replacing: PoolWorker | None = None) -> None:
        context = self.context
        first = max([*context.session.workers, *self.members], default=0) + 1
        numbers = range(first, first + count)
        channels = {number: Channel.to_worker(context.location.handle, number) for number in numbers}
        for number, channel in channels.items():
            self.members[number] = PoolWorker(
                number, channel, replacing.deaths_before + 1 if replacing else 0
            )
            self.send(self.members[number], Briefing(context.plan, self.attended))
        self.launcher.launch(channels, replacing.number if replacing else None)

    def send(self, member: PoolWorker, order: Message) -> None:
        self.context.disk.try_twice(lambda: member.channel.append(order))

    def dismiss(self) -> None:
        for member in list(self.members.values()):
            if member.state == "starting":
                self._remove(member, journal.WorkerEnded(time.time(), member.number, "finished"))
            elif member.state != "leaving":
                member.state = "leaving"
                self.send(member, Dismissal())

    def relay(self) -> None:
        # First, so that all that a worker wrote before it went is read.
        gone = self.launcher.gone()
        self._exchange()
        for member in list(self.members.values()):
            worker = self.context.session.workers.get(member.number)
            ending = worker.end if worker else None
            member.gone = gone.get(member.number, member.gone)
            if ending and ending.why != "lost":
                self._remove(member, ending)
            elif member.gone is not None and not member.unheard:
                self._bury(member, ending.text if ending and not self.context.plan.slurm else member.gone)

    def _exchange(self) -> None:
        self._forward_requests()
        with self.context.journal.batch():
            for member in self.members.values():
                member.unheard.extend(member.channel.receive())
                while member.unheard and self._comparer.is_done(member.unheard[0]):
                    self._hear(member, member.unheard.popleft())
        if time.monotonic() - self._pulsed_at > PULSE_SECONDS:
            self._pulsed_at = time.monotonic()
            self.broadcast(Pulse())
            self.context.show_pulse()

    def broadcast(self, order: Message, only: int | None = None) -> None:
        for member in self.members.values():
            if only in (None, member.number):
                self.send(member, order)

    def _forward_requests(self) -> None:
        requests = self.context.session.requests
        for record in requests[self._forwarded :]:
            self.broadcast(record, record.request.worker)
        self._forwarded = len(requests)

    def _hear(self, member: PoolWorker, message: Message) -> None:
        match message:
            case Hello():
                self._welcome(member, message)
            case Ready() | Idle() if member.state == "leaving":
                pass
            case Ready():
                member.state, member.ready = "ready", message
            case Idle():
                member.state = "idle"
            case Observed():
                self.provenance.add(message)
            case Flush():
                self.context.journal.sync()
                self.send(member, message)
            case _ if isinstance(message, journal.Record):
                self._copy(member, message)

    def _welcome(self, member: PoolWorker, hello: Hello) -> None:
        member.state, member.hello, member.card = "idle", hello, _card_of(self.context.session, hello)
        self.context.journal.write(
            journal.WorkerStarted(
                time.time(), member.number, hello.host, hello.pid, member.card, hello.device, hello.devices
            )
        )

    def _copy(self, member: PoolWorker, record: journal.Record) -> None:
        was_stopped = self.context.session.schedule.stopped
        copy_record(self.context, record)
        if isinstance(record, journal.TrialEnded):
            member.deaths_before = 0
            self.context.disk.note_trial(record.trial)
        if isinstance(record, journal.WorkerEnded):
            member.state = "leaving"
        if self.context.session.schedule.stopped and not was_stopped:
            self.broadcast(journal.PlanSettled(time.time(), ""))

    def _bury(self, member: PoolWorker, how: str) -> None:
        """Only its running trial is lost. On this machine, a new worker takes its place."""
        context, number = self.context, member.number
        trials = [trial for trial in context.session.running_trials if trial.start.worker == number]
        ending = journal.WorkerEnded(time.time(), number, "lost", how)
        try:
            close_trials(context, trials, f"its worker was lost: {how}", self._wait_and_exchange)
            if member.deaths_before + 1 >= _MOST_DEATHS or context.disk.failure():
                raise Halt(
                    context.disk.trouble() or f"Its worker was lost {_MOST_DEATHS} times in a row: {how}."
                )
        except Halt as halt:
            ending = journal.WorkerEnded(time.time(), number, "halted", str(halt))
        self._remove(member, ending)
        if ending.why == "lost":
            context.journal.note(f"Worker {number} was lost: {how}.")
            if not context.plan.slurm:
                self.start(1, replacing=member)

    def _wait_and_exchange(self, until: Callable[[], bool], seconds: float) -> bool:
        def is_over() -> bool:
            self._exchange()
            return until()

        return self.context.requests.wait(is_over, seconds)

    def _remove(self, member: PoolWorker, ending: journal.WorkerEnded) -> None:
        worker = self.context.session.workers.get(member.number)
        if worker is None or worker.end is not ending:
            self.context.journal.write(ending)
        self.endings.append(ending)
        del self.members[member.number]
        shutil.rmtree(worker_folder(self.context.folder, member.number), ignore_errors=True)


def _card_of(session: Session, hello: Hello) -> int:
    """A card is its host and bus address, so it keeps its number when ids change or a session resumes."""

    def identity(each: Hello | journal.WorkerStarted) -> object:
        return each.host, [device.bus or device.id for device in each.devices] or each.device

    if not session.plan.spreads_over_cards:
        return 0
    earlier = [worker.start for worker in session.workers.values() if worker.start]
    unused = max((start.card for start in earlier), default=0) + 1
    return next((start.card for start in earlier if identity(start) == identity(hello)), unused)
