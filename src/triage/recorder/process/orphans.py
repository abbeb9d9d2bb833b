"""The processes that a dead recorder's trial left running."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import psutil

from triage.recorder.command import HOOK_MARKER, TRIAL_MARKER
from triage.recorder.process.tree import is_living
from triage.session.liveness import still_running
from triage.session.model import Trial


def orphans_of(trial: Trial) -> list[psutil.Process]:
    """Known by the pid and start time in the journal, or by the mark in their environment; never by name."""
    found: set[psutil.Process] = set()
    if trial.child and still_running(trial.child):
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(trial.child.pid)
            found |= {child, *child.children(recursive=True)}
    mark = trial.start.env.get(TRIAL_MARKER)
    # A server that a hook has left is meant to stay, but not a `before` hook that is still at work.
    is_in_hook = trial.child is None and trial.end is None
    for pid in psutil.pids() if mark else ():
        with contextlib.suppress(psutil.Error, OSError):
            is_own = Path(f"/proc/{pid}").stat().st_uid == os.getuid() and pid != os.getpid()
            variables = psutil.Process(pid).environ() if is_own else {}
            if variables.get(TRIAL_MARKER) == mark and (is_in_hook or HOOK_MARKER not in variables):
                found.add(psutil.Process(pid))
    return list(filter(is_living, found))
