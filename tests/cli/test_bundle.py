import json
import subprocess
import sys

from report.commands import TRIAGE, assert_refused, recorded, triage
from report.made_sessions import MadeSession, members, report_data

TOKEN = "Kx93-the-value-of-my-token"
LEAKY = """
import os, sys, helper
print("token", os.environ["WANDB_API_KEY"], "in", os.environ["HOME"])
open("made.txt", "w").write(os.environ["WANDB_API_KEY"])
os.abort()
"""
WAITING = """
import sys
print('{"ev": "iter", "i": 0, "ms": 1.5}', flush=True)
open(sys.argv[1], "w").close()
open(sys.argv[2]).read()
"""


def test_a_recorded_bundle_unzips_whole_and_keeps_no_secret(tmp_path):
    home = tmp_path / "home" / "ottoline"
    home.mkdir(parents=True)
    (home / "repro.py").write_text(LEAKY)
    (home / "helper.py").write_text(f"KEY = {TOKEN!r}\n")
    env = {
        "WANDB_API_KEY": TOKEN,
        "HOME": str(home),
        "UNRELATED": "my-shopping-list",
        "CUDA_LAUNCH_BLOCKING": "1",
    }
    summary = recorded("--collect", "*.txt", "--reset", "env", "repro.py", cwd=home, env=env)
    # The variable is gone from the shell that bundles, and the session still knows its value.
    done = triage("bundle", home / summary["session"], "-o", "out.zip", cwd=tmp_path)
    subprocess.run([sys.executable, "-m", "zipfile", "-e", "out.zip", "unzipped"], cwd=tmp_path, check=True)

    assert (done.returncode, done.stdout) == (0, "out.zip\n")
    assert "Replaced the value of WANDB_API_KEY by REDACTED_n" in done.stderr
    for bundle in (tmp_path / "out.zip", home / summary["bundle"]):
        found = members(bundle)
        assert {"inputs/script/helper.py", "trials/0001/collected/made.txt", "trials/0001/reset.log"} < set(
            found
        )
        assert not [name for name, data in found.items() if TOKEN.encode() in data or b"ottoline" in data]
        assert [name for name, data in found.items() if b"my-shopping-list" in data] == [
            "trials/0001/reset.log"
        ]
        assert b"CUDA_LAUNCH_BLOCKING=1" in found["report.md"]
    (unzipped,) = (tmp_path / "unzipped").iterdir()
    assert report_data(unzipped).session.trials[0].verdict == "crash"


def test_an_interpreter_whose_probe_fails_gives_partial_facts(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && echo broken >&2 && exit 1\nexec {sys.executable} -I "$@"\n'
    )
    python.chmod(0o755)
    (tmp_path / "repro.py").write_text("print('fine')\n")
    summary = recorded("--python", python, "repro.py", cwd=tmp_path)

    report = members(tmp_path / summary["bundle"])["report.md"].decode()
    assert summary["trials"][0]["verdict"] == "pass"
    assert "Could not be read: the repro's interpreter" in report
    assert "| interpreter version | unknown |" in report and "| host kernel |" in report


def test_a_live_session_can_be_bundled(tmp_path):
    (tmp_path / "repro.py").write_text(WAITING)
    subprocess.run(["mkfifo", "started", "go"], cwd=tmp_path, check=True)
    words = [
        "run",
        "--json",
        "--vendor",
        "none",
        "--sessions",
        "s",
        "--",
        sys.executable,
        "repro.py",
        "started",
        "go",
    ]
    with subprocess.Popen([*TRIAGE, *words], cwd=tmp_path, stdout=subprocess.PIPE) as running:
        (tmp_path / "started").read_text()
        try:
            done = triage("bundle", next((tmp_path / "s").iterdir()), "-o", "live.zip", cwd=tmp_path)
        finally:
            (tmp_path / "go").write_text("")
        final = json.loads(running.stdout.read())

    live = json.loads(triage("report", "live.zip", "--json", cwd=tmp_path).stdout)
    assert "still recording" in done.stderr
    assert (live["state"], live["trials"][0]["verdict"], live["trials"][0]["iterations"]) == (
        "snapshot",
        None,
        1,
    )
    assert report_data(tmp_path / final["bundle"]).session.trials[0].verdict == "pass"


def test_a_limit_that_cannot_be_met_is_said(tmp_path):
    made = MadeSession(tmp_path)
    made.trial()
    done = triage("bundle", made.end(), "--max-size", "0.001", cwd=tmp_path)

    assert done.returncode == 0 and "That is over 1 kB" in done.stderr


def test_what_is_no_session_gets_one_line(tmp_path):
    (tmp_path / "run.log").write_text("hello\n")

    assert_refused(triage("bundle", "run.log", cwd=tmp_path), "is no session folder")
    assert_refused(triage("bundle", ".", "--max-size", "0", cwd=tmp_path), "out of range")
    assert_refused(triage("bundle", ".", cwd=tmp_path), "is no session")
