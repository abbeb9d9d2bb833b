import gzip
import lzma
import os
import random
import subprocess
import sys
from contextlib import closing

import pytest

from triage.logs.tail import follow_file
from triage.text.errors import UserError

TEXT = "première\nsecond\n" * 50


def contents(log):
    return log.read(0, log.size())


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.log"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_growth_is_followed_through_cuts_in_mid_character(path, encoding):
    data = TEXT.encode(encoding)
    path.touch()
    with closing(follow_file(path)) as log:
        for start in range(0, len(data), 5):
            append(path, data[start : start + 5])
            assert TEXT.encode().startswith(contents(log))
        assert (contents(log), log.breaks, log.finished) == (TEXT.encode(), (), False)
        assert log.modified == path.stat().st_mtime


@pytest.mark.parametrize("new", [b"new\n", b"same size!", b"longer than what was there\n"])
def test_truncation_is_marked_and_history_kept(path, new):
    path.write_bytes(b"old\nhalf a")
    with closing(follow_file(path)) as log:
        path.write_bytes(new)
        assert (contents(log), log.breaks) == (b"old\nhalf a\n" + new, (11,))
        assert "truncated" in log.warnings[0]


def test_history_of_a_large_file_is_kept_as_far_as_it_was_read(path):
    old = b"0123456\n" * 500_000
    path.write_bytes(old)
    with closing(follow_file(path)) as log:
        size = log.size()
        assert b"".join(log.read(at, 700_001) for at in range(0, size, 700_001)) == old
        path.write_bytes(b"new\n")
        assert contents(log) == old + b"new\n"


def test_a_rotated_file_is_read_to_its_end_before_its_replacement(path):
    path.write_bytes(b"one\n")
    with closing(follow_file(path)) as log:
        append(path.rename(path.with_suffix(".1")), b"two\n")
        assert contents(log) == b"one\ntwo\n"
        append(path.with_suffix(".1"), b"three\n")
        path.write_bytes(b"four\n")
        assert (contents(log), log.breaks) == (b"one\ntwo\nthree\nfour\n", (14,))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_gzip_members_are_unpacked(path, encoding):
    path.write_bytes(gzip.compress(TEXT.encode(encoding) * 3000) + gzip.compress("end".encode(encoding)))
    with closing(follow_file(path)) as log:
        assert (contents(log), log.finished, log.warnings) == (TEXT.encode() * 3000 + b"end", True, ())


def test_a_download_that_was_cut_short_gives_what_it_has(path):
    path.write_bytes(gzip.compress(TEXT.encode())[:-6])
    with closing(follow_file(path)) as log:
        assert contents(log) == TEXT.encode()
        assert "incomplete" in log.warnings[0]


def test_unpacking_has_a_limit(path, monkeypatch):
    monkeypatch.setattr("triage.logs.decompress.UNPACKED_LIMIT", 2 << 20)
    path.write_bytes(gzip.compress(b"\n" * (3 << 20)))
    with pytest.raises(UserError, match="over 2 MiB; gunzip"):
        follow_file(path)


@pytest.mark.parametrize(
    "data", [TEXT.encode(), gzip.compress(TEXT.encode("utf-16"))], ids=["plain", "packed"]
)
def test_standard_input_is_spooled(data):
    code = (
        "import sys; from triage.logs.tail import follow_file\n"
        "log = follow_file('-'); log.wait(); assert log.finished\n"
        "sys.stdout.buffer.write(log.read(0, log.size()))"
    )
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, check=True)
    assert done.stdout == TEXT.encode()


def test_a_pipe_can_be_closed_while_its_writer_is_silent(path):
    os.mkfifo(path)
    with open(path, "r+b", buffering=0):
        log = follow_file(path)
        assert not log.finished
        log.close()
        log.wait()
        assert log.read(0, 10) == b""


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: path.symlink_to(path), "cannot read"),
        (lambda path: path.symlink_to(os.devnull), "is a device"),
        (lambda path: path.write_bytes(random.Random(0).randbytes(5000)), "binary file"),
        (lambda path: path.write_bytes(gzip.compress(random.Random(0).randbytes(5000))), "binary file"),
        (lambda path: path.write_bytes(lzma.compress(b"log")), "packed with xz"),
    ],
)
def test_what_is_no_log_is_refused_with_its_cause(path, make, cause):
    make(path)
    with pytest.raises(UserError, match=cause):
        follow_file(path)
