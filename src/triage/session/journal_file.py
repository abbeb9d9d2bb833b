"""The append-only journal on disk. A power cut can leave half a record, and must cost no other."""

import os
from collections.abc import Iterator
from pathlib import Path

from triage.model.journal import Record, parse_record, record_line
from triage.model.serialization import DecodeError
from triage.session.migrations.ops import migrated_ops
from triage.session.shared_frames import from_stored_fields, stored_fields
from triage.text.source import FileSource

_PIECE = 1 << 16


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    def append(self, record: Record) -> None:
        self.append_line(record_line(record, stored_fields))

    def append_line(self, line: bytes) -> None:
        data = (b"" if self._ends_with_newline() else b"\n") + line
        while data:
            data = data[os.write(self._descriptor, data) :]

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _ends_with_newline(self) -> bool:
        size = os.fstat(self._descriptor).st_size
        return size == 0 or os.pread(self._descriptor, 1, size - 1) == b"\n"


class JournalReader:
    def __init__(self, path: Path) -> None:
        self._source = FileSource(path)
        self.offset = 0
        self.damaged = 0

    def read_all(self) -> Iterator[Record]:
        """A piece at a time, so that a long journal is never in memory whole."""
        for end in range(0, self._source.size() + _PIECE, _PIECE):
            yield from self.read_new(up_to=end)

    def read_new(self, up_to: int | None = None) -> list[Record]:
        """The whole records that have arrived since the last call."""
        waiting = (self._source.size() if up_to is None else up_to) - self.offset
        data = self._source.read(self.offset, waiting) if waiting > 0 else b""
        whole = data[: data.rfind(b"\n") + 1]
        self.offset += len(whole)
        records: list[Record] = []
        for line in filter(None, whole.split(b"\n")):
            try:
                records += records_in(line)
            except DecodeError:
                self.damaged += 1
        return records


def records_in(line: bytes) -> list[Record]:
    """Return a line as today's records. One of an unknown kind gives none, and a damaged one raises."""
    return [record] if (record := parse_record(line, from_stored_fields)) else migrated_ops(line)
