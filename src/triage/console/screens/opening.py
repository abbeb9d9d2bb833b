"""From the launcher to the other screens. These run on a thread, and import NumPy only then."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from triage.analysis.lean_numpy import import_lean_numpy
from triage.console.screens.base import Destination
from triage.formats.settings import Settings


def opened(path: Path, sessions: Path) -> Destination:
    import_lean_numpy()
    from triage.console.screens.session import SessionScreen
    from triage.report.opening import open_reader

    return partial(SessionScreen, open_reader(path), sessions, closes_reader=True)


def started(settings: Settings, sessions: Path) -> Destination:
    import_lean_numpy()
    from triage.recorder.control import start_session
    from triage.recorder.planning import gather, make_plan

    return opened(start_session(make_plan(gather(settings)), sessions, attended=True), sessions)


def compared(paths: Sequence[Path]) -> Destination:
    import_lean_numpy()
    from triage.analysis.comparison import compare
    from triage.console.screens.compare import CompareScreen
    from triage.report.opening import read_summary

    return partial(CompareScreen, compare([read_summary(path) for path in paths]))
