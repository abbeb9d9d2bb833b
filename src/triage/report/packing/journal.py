"""A session's journal as it goes into a bundle: redacted, and within the limits of the bundle's reader."""

from collections.abc import Iterator
from pathlib import Path

from triage.model import journal
from triage.model.serialization import DecodeError
from triage.report.redaction.records import Records
from triage.session import layout, unzip
from triage.session.journal_file import records_in
from triage.session.shared_frames import stored_fields
from triage.text.humanize import plural

# No verdict or rate rests on these. They may fill half of a limit, which leaves the rest to the others.
_DETAILS = (journal.EvidenceTaken, journal.TelemetryRead, journal.TestsRan)


def journal_lines(path: Path, length: int, records: Records) -> Iterator[bytes]:
    """Yield the records in the journal's first `length` bytes."""
    room, count, left_out, latest = unzip.MOST_MIB[layout.JOURNAL] << 19, unzip.MOST_RECORDS // 2, 0, 0.0
    for stored in _lines(path, length):
        try:
            read = records_in(stored)
        except DecodeError:
            yield b"damaged record\n"
            continue
        for record in read:
            line, latest = journal.record_line(records.clean(record), stored_fields), record.t
            is_detail = isinstance(record, _DETAILS)
            if len(line) > unzip.MOST_RECORD_MIB << 20 or (is_detail and (len(line) > room or count <= 0)):
                left_out += 1
                continue
            room, count = room - len(line), count - 1
            yield line
    if left_out:
        text = f"To fit its limits, the bundle's journal lacks {plural(left_out, 'record')}, such as stacks."
        yield journal.record_line(journal.NoteAdded(latest, text))


def _lines(path: Path, length: int) -> Iterator[bytes]:
    if length:
        with path.open("rb") as file:
            while file.tell() < length and (line := file.readline()):
                yield from filter(None, [line.rstrip(b"\n")])
