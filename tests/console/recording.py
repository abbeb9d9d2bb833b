"""Real sessions of `child.py`, under the real recorder."""

from __future__ import annotations

import sys
import time
from pathlib import Path

from triage.model.requests import Request
from triage.planning.build import make_plan
from triage.planning.merge_settings import gather
from triage.planning.settings import check_settings
from triage.recorder.client import start_session, submit
from triage.session.liveness import recorder_alive

CHILD = str(Path(__file__).with_name("child.py"))
SESSIONS = Path("sessions")


def record(*arms: str, **settings: object) -> Path:
    given = {
        "command": [sys.executable, CHILD, "{arm}"],
        "vary": {"arm": list(arms)},
        "vendor": "none",
        **settings,
    }
    return start_session(make_plan(gather(check_settings(given, "the test"))), SESSIONS, attended=True)


def stop_recorders(under: Path) -> None:
    deadline = time.monotonic() + 60
    folders = [header.parent for header in under.glob("**/session.json")]
    for folder in filter(recorder_alive, folders):
        submit(folder, Request("stop"))
    while any(map(recorder_alive, folders)):
        assert time.monotonic() < deadline, "a recorder would not stop"
        time.sleep(0.02)
