import json

import pytest

from triage.model.evidence import Evidence
from triage.model.journal import EvidenceTaken, NoteAdded, record_line
from triage.model.serialization import DecodeError
from triage.model.stacks import Frame, NativeFrame, Stack, ThreadStack
from triage.report.packing.journal import journal_lines
from triage.report.redaction.records import Records
from triage.report.redaction.redactor import Redactor
from triage.session import unzip
from triage.session.journal_file import records_in
from triage.session.shared_frames import stored_fields

FRAMES = tuple(Frame("/src/model.py", line, "forward") for line in range(60))
THREADS = tuple(ThreadStack(FRAMES[n % 3 :], str(n), native_frames=(NativeFrame("poll"),)) for n in range(20))
LOOK = EvidenceTaken(1.0, 1, Evidence(1.0, "stall", (Stack(THREADS, 1), Stack(THREADS[::-1], 2))))


def test_equal_frames_are_stored_once_and_come_back():
    line = record_line(LOOK, stored_fields)
    assert line.count(b"forward") == len(FRAMES)
    assert records_in(line) == [LOOK]
    damaged = json.loads(line)
    damaged["shared"]["frames"]["threads"][0] = 99
    with pytest.raises(DecodeError):
        records_in(json.dumps(damaged).encode())


def test_a_record_that_a_reader_would_refuse_is_left_out_and_said(tmp_path, monkeypatch):
    monkeypatch.setattr(unzip, "MOST_RECORD_MIB", 1)
    path = tmp_path / "journal.jsonl"
    path.write_bytes(record_line(NoteAdded(1.0, "x" * (1 << 20))) + record_line(NoteAdded(2.0, "kept")))
    lines = journal_lines(path, path.stat().st_size, Records(Redactor()))
    kept, said = (records_in(line)[0].text for line in lines)
    assert (kept, "lacks 1 record" in said) == ("kept", True)
