"""Starting a session and steering it, from another process."""

import os
import subprocess
import sys
from pathlib import Path

from triage.model.plan import Plan
from triage.model.requests import Request
from triage.session import layout
from triage.session.inbox import leave_request
from triage.session.liveness import take_recorder_lock
from triage.text.errors import UserError


def version() -> str:
    # Not at the top, where it would cost the recorder a megabyte.
    from importlib import metadata

    try:
        return metadata.version("triage-console")
    except metadata.PackageNotFoundError:
        return "unknown"


def python_call(module: str, function: str, first: str = "pass") -> list[str]:
    """Returns the command that calls our function, with our import path and not the user's folder."""
    code = f"import os, sys; {first}; sys.path[:] = sys.argv[1].split(os.pathsep); "
    code += f"from {module} import {function}; {function}(*sys.argv[2:])"
    return [sys.executable, "-c", code, os.pathsep.join(map(os.path.abspath, sys.path))]


def start_session(plan: Plan, sessions: Path, attended: bool) -> Path:
    """`attended` says that somebody is there to reset a card by hand."""
    _require_linux()
    folder = layout.create_session(sessions, plan, version())
    _start_recorder(folder, is_new=True, attended=attended)
    return folder


def submit(folder: Path, request: Request, attended: bool = True) -> None:
    """Leaves a request, and starts a recorder for it if none is alive."""
    _require_linux()
    if not folder.is_dir() or (folder / layout.MANIFEST).exists():
        raise UserError(
            f"{folder} is a bundle or a log, which cannot be changed. Use `triage rerun` on a bundle."
        )
    layout.read_header(folder)
    try:
        leave_request(folder, request)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Free some space, or ask its owner."
        ) from None
    _start_recorder(folder, is_new=False, attended=attended)


def _start_recorder(folder: Path, is_new: bool, attended: bool) -> None:
    """The lock is taken here and handed over, so the session never looks interrupted while it starts."""
    try:
        lock = take_recorder_lock(folder)
        if lock is None:
            return
        modes = ["new" if is_new else "old", "attended" if attended else "unattended"]
        with open(lock, "rb", 0), (folder / layout.RECORDER_LOG).open("ab") as log:
            _spawn_recorder([str(folder.resolve()), str(lock), *modes], lock, log.fileno())
    except OSError as error:
        raise UserError(
            f"Cannot start a recorder in {folder}: {error.strerror}. Try another --sessions."
        ) from None


def _spawn_recorder(arguments: list[str], lock: int, log: int) -> None:
    # The fork leaves the recorder no relative of the console.
    words = [*python_call("triage.cli.record", "main", first="os.fork() and os._exit(0)"), *arguments]
    subprocess.run(
        words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lock], start_new_session=True
    )


def _require_linux() -> None:
    if not Path("/proc/self/stat").exists():
        raise UserError("Recording needs Linux. Here triage can open, report and compare bundles.")
