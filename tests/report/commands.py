"""Runs `triage` as a user does, in a process of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from warm_triage import run_warm

TRIAGE = [sys.executable, "-m", "triage"]


def triage(
    *words: str | Path, cwd: Path, env: dict[str, str] | None = None, check: bool = False, **options: Any
) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if name != "TRIAGE_SESSIONS"}
    # The interpreter reads these variables as it starts.
    if not options and not any(name.startswith(("PYTHON", "LC_", "LANG", "TZ", "LD_")) for name in env or ()):
        done = run_warm(words, cwd, {**inherited, **(env or {})})
        assert not (check and done.returncode), done.stderr
        return done
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [*TRIAGE, *words],
        cwd=cwd,
        env={**inherited, **(env or {})},
        capture_output=True,
        text=True,
        check=check,
        **options,
    )


def recorded(*words: str | Path, cwd: Path, env: dict[str, str] | None = None) -> dict[str, Any]:
    """The summary of a `triage run` that touches no card."""
    done = triage("run", "--json", "--vendor", "none", *words, cwd=cwd, env=env)
    assert done.returncode in (0, 1, 125), done.stderr
    return json.loads(done.stdout)


def assert_refused(done: subprocess.CompletedProcess[str], cause: str) -> None:
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
    assert cause in done.stderr
