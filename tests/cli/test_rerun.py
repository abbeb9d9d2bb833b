import json
import os
import shutil
import sys

import pytest
from report.commands import assert_refused, recorded, triage
from report.made_sessions import MadeSession

from triage.model.plan import Arm
from triage.report.bundle import write_bundle

SCRIPT = """
import json, os, sys
from lib.hashing import digest
files = [sys.argv[1], "data/unnamed.txt", *sys.argv[2:]]
print(json.dumps({"ev": "iter", "i": 0, "ms": 1.0, "digest": digest(files, os.environ.get("MODE", ""))}))
"""
HELPER = """
import hashlib
def digest(files, mode):
    data = b"".join(open(name, "rb").read() for name in files)
    return hashlib.sha256(data + mode.encode()).hexdigest()[:16]
"""


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def recorded_elsewhere(folder, *words):
    """Only the zip is left of it."""
    home = folder / "sender"
    sources = {"bug/repro.py": SCRIPT, "bug/lib/hashing.py": HELPER, "grids/grid.bin": "\0grid"}
    write_files(home, {**sources, "bug/data/unnamed.txt": "unnamed", "bug/weights.bin": "weights"})
    grid = home / "grids/grid.bin"
    options = [
        "--attach",
        grid,
        "--attach",
        "data/unnamed.txt",
        "--vary-env",
        "MODE=fast,unset",
        "--before",
        "true",
    ]
    summary = recorded(
        *options, "--", sys.executable, "repro.py", grid, *words, cwd=home / "bug", env={"HOME": str(home)}
    )
    shutil.move(home / "bug" / summary["bundle"], folder / "theirs.zip")
    shutil.rmtree(home)
    return folder / "theirs.zip", summary


def digests(summary):
    return [(trial["arm"], trial["verdict"], trial["digests"]) for trial in summary["trials"]]


def test_a_bundle_reruns_elsewhere_with_only_the_zip(tmp_path):
    bundle, original = recorded_elsewhere(tmp_path)
    (here := tmp_path / "my folder").mkdir()
    done = triage("rerun", bundle, "--yes", "--json", cwd=here, env={"MODE": "inherited"})

    summary = json.loads(done.stdout)
    assert done.returncode == 0 and "Warning" not in done.stderr
    assert digests(summary) == digests(original)
    assert summary["comparison"]["comparable"]
    assert [row["differs"] for row in summary["comparison"]["hashes"]] == [False, False]
    assert [path.name for path in here.iterdir()] == ["sessions"]


def test_an_input_that_is_missing_or_has_another_hash_is_named(tmp_path):
    bundle, _ = recorded_elsewhere(tmp_path, "weights.bin")
    missing = triage("rerun", bundle, cwd=tmp_path)
    (tmp_path / "weights.bin").write_text("other weights")
    changed = triage("rerun", bundle, "--yes", cwd=tmp_path)

    assert (
        f"weights.bin is missing: the bundle has only its hash. Put it at {tmp_path}/weights.bin"
        in missing.stderr
    )
    assert changed.returncode == 0 and "weights.bin has another hash" in changed.stderr
    assert "were given different inputs: weights.bin" in changed.stdout
    assert "≠ MODE=fast: digest" in changed.stdout


@pytest.fixture
def touching(tmp_path):
    """A bundle whose command and hook would each leave a file."""
    hook = "touch hooked # \x1b[2K\rhidden"
    made = MadeSession(
        tmp_path / "theirs", command=("touch", "ran-{dispatch}"), script=None, before=hook, vendor="none"
    )
    return write_bundle(made.end(), tmp_path / "theirs.zip").path


def test_nothing_runs_unless_the_user_agrees(touching, tmp_path):
    before = set(tmp_path.iterdir())
    for words in (("report", touching), ("compare", touching, touching)):
        assert triage(*words, cwd=tmp_path).returncode == 0
    done = triage("rerun", touching, cwd=tmp_path, input="y\n")

    assert done.returncode == 2 and "Add --yes" in done.stderr
    assert "dispatch=worker: touch ran-worker\n" in done.stderr
    assert "before hook: touch hooked # \\x1b[2K\\rhidden\n" in done.stderr
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 2)])
def test_on_a_terminal_it_asks(touching, tmp_path, answer, status):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    done = triage("rerun", touching, "--headless", cwd=tmp_path, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)

    assert done.returncode == status and "Run it? [y/N]" in done.stderr
    assert (tmp_path / "ran-eth").exists() == (tmp_path / "hooked").exists() == (status == 0)


def test_what_redaction_changed_and_what_is_not_inherited_is_named(tmp_path):
    made = MadeSession(tmp_path, command=("{python}", "{script}", "--token", "abcdef123456"))
    made.input("repro.py", b"DATA = '/home/marguerite/data'\n")
    warnings = triage("rerun", write_bundle(made.end()).path, cwd=tmp_path).stderr

    assert "repro.py has another hash" in warnings and "Redaction changed the bundle's copy" in warnings
    assert "may keep it from working: REDACTED_1" in warnings
    assert "inherited TT_METAL_WATCHER=5, which is not set here" in warnings


def test_a_checkout_with_the_very_same_files_is_used_as_it_is(tmp_path):
    made = MadeSession(tmp_path / "sessions")
    made.input("repro.py", b"print(1)\n")
    bundle = write_bundle(made.end()).path

    for text, is_used in (("print(1)\n", True), ("print(2)\n", False)):
        (tmp_path / "repro.py").write_text(text)
        shown = triage("rerun", bundle, cwd=tmp_path).stderr
        assert (f" {tmp_path}/repro.py --dispatch eth" in shown, "/.reruns/" in shown) == (
            is_used,
            not is_used,
        )


def test_a_shell_script_reruns_and_its_failure_sets_the_status(tmp_path):
    write_files(tmp_path / "sender", {"fail.sh": "#!/bin/sh\necho from the copy\nexit 3\n"})
    (tmp_path / "sender/fail.sh").chmod(0o755)
    bundle = tmp_path / "sender" / recorded("fail.sh", cwd=tmp_path / "sender")["bundle"]
    (tmp_path / "sender/fail.sh").unlink()
    done = triage("rerun", bundle, "--yes", "--json", "--trials", "2", cwd=tmp_path)

    assert done.returncode == 1
    assert [trial["exit_code"] for trial in json.loads(done.stdout)["trials"]] == [3, 3]


def test_a_log_has_no_plan_to_rerun(tmp_path):
    (tmp_path / "run.log").write_text("hello\n")

    assert_refused(triage("rerun", "run.log", "--yes", cwd=tmp_path), "has no plan")


def test_an_arms_own_command_is_shown_and_run_and_a_hook_that_only_the_settings_hold_is_dropped(tmp_path):
    arm = Arm("own", command=("touch", "own"))
    made = MadeSession(tmp_path, command=("false",), script=None, arms=(arm,), settings={"before": "hidden"})
    done = triage("rerun", "--yes", "--json", write_bundle(made.end()).path, cwd=tmp_path)
    assert "own: touch own" in done.stderr and (tmp_path / "own").exists()
    (step,) = json.loads(done.stdout)["next_steps"]
    assert "hidden" not in step["command"]
