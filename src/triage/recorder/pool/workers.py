"""The living workers as the recorder sees them. It copies their records, and passes requests on."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from triage.analysis.cards.names import card_names
from triage.model import journal
from triage.model.environment import Device
from triage.recorder.channel import Channel, worker_folder
from triage.recorder.context import Halt, RecorderContext
from triage.recorder.messages import (
    Briefing,
    Dismissal,
    Flush,
    Hello,
    Idle,
    Message,
    Observed,
    Pulse,
    Ready,
    ResetTurn,
    ResetWanted,
)
from triage.recorder.op_comparison import Comparer
from triage.recorder.pool.local import LocalLauncher
from triage.recorder.pool.recovery import close_trials, copy_record
from triage.recorder.pool.slurm import SlurmLauncher
from triage.recorder.provenance.store import ProvenanceStore
from triage.recorder.scheduler import is_known_bad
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
    # Its request for a reset that may reach other cards, until its card is clean, and the answer.
    reset_wanted: ResetWanted | None = None
    reset_turn: ResetTurn | None = None
    failures: int = 0
    # Its card is known to fail more than the rest, so the others take its share.
    is_dropped: bool = False
    # Its messages from a trial's end on, while that trial's op logs are being compared.
    unheard: deque[Message] = field(default_factory=deque)
    # How its process ended.
    gone: str | None = None

    @property
    def host(self) -> str | None:
        return self.hello.host if self.hello else None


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
        deaths = replacing.deaths_before + 1 if replacing else 0
        for number, channel in channels.items():
            self.members[number] = PoolWorker(number, channel, deaths)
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
                member.reset_wanted = member.reset_turn = None
            case Idle():
                member.state, member.reset_wanted, member.reset_turn = "idle", None, None
            case ResetWanted():
                member.reset_wanted = message
            case Observed():
                self.provenance.add(message)
            case Flush():
                self.context.journal.sync()
                self.send(member, message)
            case _ if isinstance(message, journal.Record):
                self._copy(member, message)

    def _welcome(self, member: PoolWorker, hello: Hello) -> None:
        member.state, member.hello, member.card = "idle", hello, _card_of(self.context.session, hello)
        started = journal.WorkerStarted(
            time.time(), member.number, hello.host, hello.pid, member.card, hello.device, hello.devices
        )
        self.context.journal.write(started)

    def _copy(self, member: PoolWorker, record: journal.Record) -> None:
        was_stopped = self.context.session.schedule.stopped
        copy_record(self.context, record)
        if isinstance(record, journal.TrialEnded):
            member.deaths_before = 0
            self.context.disk.note_trial(record.trial)
            self._drop_if_bad(member, record.trial)
        if isinstance(record, journal.DeviceCleaned) and member.reset_turn:
            self._share_reset(member, member.reset_turn, record)
        if isinstance(record, journal.WorkerEnded):
            member.state = "leaving"
        if self.context.session.schedule.stopped and not was_stopped:
            self.broadcast(journal.PlanSettled(time.time(), ""))

    def on_host_of(self, member: PoolWorker) -> list[PoolWorker]:
        return [other for other in self.members.values() if other.host == member.host]

    def grant_resets(self) -> None:
        """Let one worker a host run the reset that it waits for, once no trial runs there."""
        for member in [member for member in self.members.values() if member.reset_wanted]:
            host = self.on_host_of(member)
            if any(other.reset_turn for other in host if other is not member):
                continue
            if any(other.state == "running" and not other.reset_wanted for other in host):
                continue
            turn = ResetTurn(
                _devices_of(other for other in host if other.ready or other.reset_wanted),
                _devices_of(other for other in host if other.reset_wanted),
            )
            # A worker may get its card's lock later, and the reset must not wait for that one.
            if turn.locked != (member.reset_turn and member.reset_turn.locked):
                member.reset_turn = replace(member.reset_turn or turn, locked=turn.locked)
                self.send(member, member.reset_turn)

    def _share_reset(self, member: PoolWorker, turn: ResetTurn, cleaned: journal.DeviceCleaned) -> None:
        """Mark every card clean that has waited for the same reset."""
        member.reset_wanted = member.reset_turn = None
        for other in self.on_host_of(member):
            was_named = all(device in turn.dirty for device in _devices_of([other]))
            if other.reset_wanted and other.reset_wanted.is_covered and was_named:
                other.reset_wanted, record = None, replace(cleaned, card=other.card)
                self.context.journal.write(record)
                self.send(other, record)

    def _drop_if_bad(self, member: PoolWorker, number: int) -> None:
        session = self.context.session
        trial = session.trial(number)
        if trial and trial.failed and not member.is_dropped:
            member.failures += 1
            if is_known_bad(session, member.card, member.failures):
                member.is_dropped = True
                self.context.journal.note(
                    f"After trial {number}, {card_names(session)[member.card]} was known to fail more than "
                    "the rest, so the other cards took over its share."
                )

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


def _devices_of(members: Iterable[PoolWorker]) -> tuple[Device, ...]:
    return tuple(device for member in members if member.hello for device in member.hello.devices)


def _card_of(session: Session, hello: Hello) -> int:
    """A card is its host and bus address, so it keeps its number when ids change or a session resumes."""

    def identity(each: Hello | journal.WorkerStarted) -> object:
        return each.host, [device.bus or device.id for device in each.devices] or each.device

    if not session.plan.spreads_over_cards:
        return 0
    earlier = [worker.start for worker in session.workers.values() if worker.start]
    unused = max((start.card for start in earlier), default=0) + 1
    return next((start.card for start in earlier if identity(start) == identity(hello)), unused)
