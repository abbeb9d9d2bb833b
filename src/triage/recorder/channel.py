"""The link between the recorder and one worker: two files with one writer each, so that it works on NFS."""

from __future__ import annotations

import contextlib
import json
import os
import select
from pathlib import Path

from triage.recorder.messages import MESSAGE_TYPES, Message
from triage.session.journal_file import JournalWriter
from triage.session.layout import WORKERS
from triage.session.shared_frames import from_stored_fields, stored_fields

_ORDERS, _REPORTS = "orders.jsonl", "reports.jsonl"


def worker_folder(session_folder: Path, worker: int) -> Path:
    return session_folder / WORKERS / str(worker)


class Wakeup:
    """Ends a sleep early. It only saves time: across hosts nobody calls `wake`, and polling does the job."""

    def __init__(self) -> None:
        self.descriptors = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.descriptors[1], b".")

    def sleep(self, seconds: float) -> None:
        poll = select.poll()
        poll.register(self.descriptors[0], select.POLLIN)
        if poll.poll(1000 * seconds):
            os.read(self.descriptors[0], 1 << 16)

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


class Channel:
    """Each use opens its file anew, since only then does NFS show one host what another has written."""

    def __init__(self, incoming: Path, outgoing: Path, peer: Wakeup | None) -> None:
        self._incoming, self._outgoing, self.peer = incoming, outgoing, peer
        self._offset = 0

    @classmethod
    def to_worker(cls, session_folder: Path, worker: int) -> Channel:
        """Both files are made here, since NFS remembers for a while that a file was missing."""
        folder = worker_folder(session_folder, worker)
        folder.mkdir(parents=True, exist_ok=True)
        for name in (_ORDERS, _REPORTS):
            (folder / name).touch(0o600)
        return cls(folder / _REPORTS, folder / _ORDERS, None)

    @classmethod
    def to_recorder(cls, session_folder: Path, worker: int, recorder: Wakeup | None) -> Channel:
        folder = worker_folder(session_folder, worker)
        return cls(folder / _ORDERS, folder / _REPORTS, recorder)

    def append(self, message: Message) -> None:
        with contextlib.closing(JournalWriter(self._outgoing)) as writer:
            writer.append_line(json.dumps([type(message).__name__, stored_fields(message)]).encode() + b"\n")
        if self.peer:
            self.peer.wake()

    def sync(self) -> None:
        """Nothing to do: the recorder syncs its journal, and `Flush` waits for that."""

    def receive(self) -> list[Message]:
        """The whole messages that have arrived since the last call."""
        data = b""
        with contextlib.suppress(OSError), open(self._incoming, "rb", 0) as file:
            file.seek(self._offset)
            data = file.readall()
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        messages = []
        for line in whole.splitlines():
            # A full disk or a power cut leaves half a line.
            with contextlib.suppress(ValueError, KeyError):
                name, fields = json.loads(line)
                messages.append(from_stored_fields(MESSAGE_TYPES[name], fields))
        return messages
