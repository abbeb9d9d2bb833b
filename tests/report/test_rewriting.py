"""A bundle is written again and again: never less private, and with nothing left behind."""

import signal
import subprocess
import sys
import time

import pytest
from report.commands import assert_refused, recorded, triage
from report.made_sessions import MadeSession, members, report_data

from triage.model.requests import Request
from triage.recorder.client import submit
from triage.report.bundle import write_bundle
from triage.report.packing.writer import replacing
from triage.report.report_data import Privacy
from triage.text.errors import UserError

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from triage.report.bundle import write_bundle
os.fsync = lambda _: os.kill(os.getpid(), 9)
write_bundle(pathlib.Path(sys.argv[1]))
"""


def everything(bundle):
    return b"".join(members(bundle).values())


def test_a_pattern_stays_through_a_note_a_resume_and_a_report(tmp_path):
    summary = recorded("--", "echo", "project-orion", cwd=tmp_path)
    folder, bundle = (tmp_path / summary[key] for key in ("session", "bundle"))
    assert b"orion" in everything(bundle)
    triage("bundle", folder, "--redact", r"project-\w+", cwd=tmp_path, check=True)

    submit(folder, Request("note", text="seen twice"), attended=False)
    deadline = time.monotonic() + 60
    while b"seen twice" not in everything(bundle):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert b"orion" not in everything(bundle)
    triage("resume", folder, "--trials", "1", cwd=tmp_path, check=True)
    assert members(bundle)["trials/0002/stdout"] == b"REDACTED_1\n"
    assert b"project-" not in everything(bundle)
    assert "orion" not in triage("report", folder, cwd=tmp_path, check=True).stdout


def test_a_secret_that_only_an_earlier_shell_knew_stays_hidden(tmp_path, monkeypatch):
    made = MadeSession(tmp_path)
    made.trial(files={"stdout": "using s3cr3t-Value-0f-it as bartholomew\n"})
    with monkeypatch.context() as shell:
        for name, value in {"HF_TOKEN": "s3cr3t-Value-0f-it", "SUDO_USER": "bartholomew"}.items():
            shell.setenv(name, value)
        shell.setenv("OTHER_TOKEN", "n0t-in-the-Sess10n")
        first = members(write_bundle(made.end()).path)["trials/0001/stdout"]

    assert first.startswith(b"using REDACTED_1 as user-")
    assert members(write_bundle(made.folder).path)["trials/0001/stdout"] == first
    assert "OTHER_TOKEN" not in (made.folder / "private/redaction.json").read_text()


def test_a_bad_pattern_is_not_kept_and_damaged_ones_are_not_ignored(tmp_path):
    folder = MadeSession(tmp_path).end()
    with pytest.raises(UserError, match="no regular expression"):
        write_bundle(folder, privacy=Privacy(patterns=["(oops"]))
    assert write_bundle(folder).manifest.redacted

    (folder / "private/redaction.json").write_text('{"patterns": ["a')
    assert_refused(triage("bundle", folder, cwd=tmp_path), "give each --redact again")


def test_resume_removes_the_partial_file_of_a_killed_writer_only(tmp_path):
    folder = tmp_path / recorded("--", "true", cwd=tmp_path)["session"]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, folder])
    (abandoned,) = folder.parent.glob(".*partial")
    assert killed.returncode == -signal.SIGKILL

    with replacing(folder.parent / "other.zip", 0o600) as live:
        live.write(b"still being written")
        triage("resume", folder, cwd=tmp_path, check=True)
        assert not abandoned.exists()
    assert (folder.parent / "other.zip").read_bytes() == b"still being written"


@pytest.mark.parametrize("padding", ["", "x"])
def test_a_tail_that_is_cut_inside_a_character_loses_only_that_one(tmp_path, padding):
    made = MadeSession(tmp_path)
    made.trial(verdict="hang", files={"stderr": f"{'µ' * 100_000}\ntook 12 µs{padding}\n"})

    assert report_data(made.end()).tails[1]["stderr"].endswith(f"\ntook 12 µs{padding}")
