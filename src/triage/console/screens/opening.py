"""From the launcher to the other screens. These run on a thread, and import NumPy only then."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from textual.screen import Screen

from triage.formats.settings import Settings

# A screen is built on the app's own thread.
Destination = Callable[[], Screen[None]]


def opened(path: Path) -> Destination:
    from triage.console.screens.session import SessionScreen
    from triage.report.opening import open_reader

    return partial(SessionScreen, open_reader(path), closes_reader=True)


def started(settings: Settings, sessions: Path) -> Destination:
    from triage.recorder.control import start_session
    from triage.recorder.planning import gather, make_plan

    return opened(start_session(make_plan(gather(settings)), sessions, attended=True))


def compared(paths: Sequence[Path]) -> Destination:
    from triage.analysis.comparison import compare
    from triage.console.screens.compare import CompareScreen
    from triage.report.opening import read_summary

    return partial(CompareScreen, compare([read_summary(path) for path in paths]))
