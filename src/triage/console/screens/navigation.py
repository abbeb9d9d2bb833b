"""From one screen to the next. These run on a thread, and import NumPy only then."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from textual.screen import Screen

from triage.analysis.trial.lean_numpy import import_lean_numpy
from triage.console.starting import StartPlace, start
from triage.planning.settings import Settings

# A thread prepares what a screen needs, but the screen must be built on the app's own thread.
ScreenFactory = Callable[[], Screen[None]]


def opened(path: Path, sessions: Path, junit: str | None = None) -> ScreenFactory:
    import_lean_numpy()
    from triage.console.screens.session import SessionScreen
    from triage.logs.open_any import open_reader

    return partial(SessionScreen, open_reader(path), sessions, closes_reader=True, junit=junit)


def started(settings: Settings, place: StartPlace) -> ScreenFactory:
    import_lean_numpy()
    from triage.running.run import check_junit_path

    junit = settings.get("junit")
    check_junit_path(junit)
    return opened(start(settings, place), place.sessions, junit)


def compared(paths: Sequence[Path]) -> ScreenFactory:
    import_lean_numpy()
    from triage.console.screens.compare import CompareScreen
    from triage.report.report_data import Privacy
    from triage.report.session_diff import compare_paths

    return partial(CompareScreen, compare_paths(paths, Privacy()))
