"""Starts a session in the folder and with the variables that it needs, which may not be the console's own."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from triage.text.errors import UserError

if TYPE_CHECKING:
    from triage.planning.settings import Settings


@dataclass(frozen=True)
class StartPlace:
    """Where a session is to land and to run."""

    sessions: Path
    cwd: str = "."
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def prefix(self) -> str:
        """What a shell in the console's folder needs before a command, to run it there."""
        is_here = os.path.realpath(self.cwd) == os.getcwd()
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in self.variables.items())
        return variables if is_here else f"cd {shlex.quote(self.cwd)} && {variables}"


def start(settings: Settings, place: StartPlace) -> Path:
    """Elsewhere a child starts it, since this process's threads are reading files by relative paths."""
    from triage.recorder.client import python_call

    if not os.path.isdir(place.cwd):
        raise UserError(f"The session ran in {place.cwd}, which is gone. `triage rerun` runs its plan here.")
    environment = {**os.environ, **place.variables}
    if os.path.samefile(place.cwd, ".") and environment == dict(os.environ):
        return _start_here(settings, place.sessions)
    done = subprocess.run(
        python_call(__name__, "start_for_parent"),
        input=json.dumps([dict(settings), str(place.sessions.absolute())]).encode(),
        capture_output=True,
        cwd=place.cwd,
        env=environment,
        check=False,
    )
    if done.returncode:
        raise UserError(done.stderr.decode(errors="replace")[-600:])
    return place.sessions / str(json.loads(done.stdout))


def start_for_parent() -> None:
    settings, sessions = json.load(sys.stdin)
    try:
        print(json.dumps(_start_here(settings, Path(sessions)).name))
    except (UserError, OSError) as error:
        sys.exit(str(error))


def _start_here(settings: Settings, sessions: Path) -> Path:
    from triage.planning.build import make_plan
    from triage.recorder.client import start_session

    return start_session(make_plan(settings), sessions, attended=True)
