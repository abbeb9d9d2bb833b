import json
import subprocess
import sys

import pytest
from report.commands import assert_refused, triage
from report.made_sessions import eth_against_worker

from triage.report.bundle import write_bundle

LOG = "".join(f'{{"step": {i}, "elapsed": {i + 1}}}\n' for i in range(5))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = eth_against_worker(tmp_path_factory.mktemp("report") / "sessions").end()
    write_bundle(folder)
    return folder


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ((), "# repro: triage report"),
        (("--html",), "<!doctype html>"),
        (("--json",), '{\n "format": 1'),
        (("--template", "tt-metal"), "## Title"),
        (("--template", "pytorch"), "## Describe the bug"),
    ],
)
def test_each_form_is_printed_alone_and_redacted(session, options, start):
    done = triage("report", session.name, *options, cwd=session.parents[1], env={"PYTHONIOENCODING": "ascii"})

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(start)
    assert "eth hung in 7 of 10 trials" in done.stdout and "marguerite" not in done.stdout


def test_redaction_can_be_widened_or_turned_off(session):
    assert "/home/marguerite" in triage("report", session, "--no-redact", cwd=session).stdout
    assert "last REDACTED_1" in triage("report", session, "--redact", "wor.s", cwd=session).stdout


def test_the_json_names_paths_that_work_and_give_no_home_away(session):
    home = session.parents[1]
    summary = json.loads(triage("report", session, "--json", cwd=home, env={"HOME": str(home)}).stdout)

    assert (summary["session"], summary["bundle"]) == (
        f"sessions/{session.name}",
        f"sessions/{session.name}.zip",
    )


def test_a_bare_log_is_reported_from_a_file_or_standard_input(tmp_path):
    (tmp_path / "run.log").write_text(LOG)
    report = triage("report", "run.log", "--map", "ms=elapsed:ms", cwd=tmp_path).stdout
    piped = json.loads(
        triage("report", "-", "--json", "--map", "ms=elapsed:ms", cwd=tmp_path, input=LOG).stdout
    )

    assert "ms from elapsed (ms)" in report and "read from a bare log" in report
    assert "triage rerun" not in report
    assert piped["trials"][0]["latency_ms"]["max"] == 5


def test_bad_input_gets_one_line(session, tmp_path):
    (tmp_path / "cut.zip").write_bytes(session.with_name(f"{session.name}.zip").read_bytes()[:5000])

    assert_refused(triage("report", "cut.zip", cwd=tmp_path), "cut short")
    assert_refused(triage("report", "nothing", cwd=tmp_path), "does not exist")
    assert_refused(triage("report", ".", cwd=tmp_path), "is no session")


def test_the_json_loads_nothing_that_only_prose_needs(session):
    command = [sys.executable, "-X", "importtime", "-m", "triage", "report", session, "--json"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "triage.report.summary_json" in imports
    assert not [name for name in ("textual", "report.markdown", "report.page", "zipfile") if name in imports]
