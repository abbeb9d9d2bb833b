"""What the parts of the recorder share, and what those of a worker do."""

from dataclasses import replace
from pathlib import Path

from triage.model.plan import Arm, Plan
from triage.recorder.channel import Channel, Wakeup
from triage.recorder.command import agent_folder
from triage.recorder.disk import Disk
from triage.recorder.journal import Journal
from triage.recorder.messages import Flush, Message
from triage.recorder.requests import Inbox, Orders
from triage.session.journal_file import JournalReader, JournalWriter
from triage.session.layout import JOURNAL, PULSE, MovingFolder
from triage.session.liveness import write_pulse
from triage.session.model import Session
from triage.session.reader import empty_session

_FLUSH_SECONDS = 10.0


class Halt(Exception):
    """No further trial may start: on this card if a worker raises it, else on any. Its text says why."""


class NeedsReset(Halt):
    pass


class _Context:
    journal: Journal

    def __init__(self, folder: Path) -> None:
        self.location = MovingFolder(folder)
        self.disk = Disk(self.location)

    @property
    def folder(self) -> Path:
        return self.location.path

    @property
    def session(self) -> Session:
        return self.journal.session

    @property
    def plan(self) -> Plan:
        return self.session.plan


class RecorderContext(_Context):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.disk.keep_reserve()
        self._file = JournalWriter(folder / JOURNAL)
        self.journal = Journal(replace(empty_session(folder), trials=[]), self._file, self.disk)
        for record in JournalReader(folder / JOURNAL).read_all():
            self.journal.remember(record)
        self.requests = Inbox(self.location.handle, self.journal)

    def show_pulse(self) -> None:
        if self.plan.slurm:
            write_pulse(self.location.handle)

    def close(self) -> None:
        (self.location.handle / PULSE).unlink(missing_ok=True)
        self.disk.give_up_reserve()
        self.requests.wakeup.close()
        self._file.close()
        self.location.close()


class WorkerContext(_Context):
    """Its session has only the plan and the worker's latest trial."""

    def __init__(self, folder: Path, worker: int, own: Wakeup, recorder: Wakeup | None) -> None:
        super().__init__(folder)
        self.worker = worker
        self._channel = Channel.to_recorder(self.location.handle, worker, recorder)
        self.journal = Journal(empty_session(folder), self._channel, self.disk, worker)
        self.requests = Orders(self._channel, self.journal, own)
        self._flushes = 0

    @property
    def agent_folder(self) -> Path:
        return agent_folder(self.folder, self.worker)

    @property
    def arm(self) -> Arm:
        """That of the latest trial."""
        arm = self.plan.arm(self.session.trials[-1].arm)
        assert arm is not None
        return arm

    def send(self, message: Message) -> None:
        self.disk.try_twice(lambda: self._channel.append(message))

    def flush(self) -> None:
        """Waits until all that this worker has recorded is in the session's journal, and on disk."""
        self._flushes += 1
        self.send(Flush())
        orders = self.requests
        orders.wait(lambda: orders.flushes >= self._flushes or orders.must_leave, _FLUSH_SECONDS)

    def forget_trials(self) -> None:
        notices = tuple(notice for notice in self.session.notices if notice.trial is None)
        self.journal.session = replace(self.session, trials=self.session.trials[-1:], notices=notices)
