"""What the command line calls. A screen is imported only when asked for, so the first frame is quick."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from triage.console.app import Console
from triage.console.terminal import attached

if TYPE_CHECKING:
    from textual.screen import Screen

    from triage.analysis.session_diff import Comparison
    from triage.session.reader import Reader

# A key waits this long, and not Python's 5 ms, each time that it needs the GIL from a parsing thread.
_SWITCH_SECONDS = 0.001


def show_launcher(sessions: Path) -> None:
    from triage.console.screens.launcher import LauncherScreen

    _run(lambda: LauncherScreen(sessions))


def show_session(reader: Reader, sessions: Path) -> None:
    """The reader is out of use, and still open, when this returns."""
    from triage.console.screens.session import SessionScreen

    _run(lambda: SessionScreen(reader, sessions))


def show_comparison(comparison: Comparison) -> None:
    from triage.console.screens.compare import CompareScreen

    _run(lambda: CompareScreen(comparison))


def _run(first: Callable[[], Screen[None]]) -> None:
    app = Console(first)
    sys.setswitchinterval(_SWITCH_SECONDS)
    # The modules never become garbage, and walking them is most of a full collection's pause.
    gc.freeze()
    with attached(app.leave):
        app.run()
    if app.return_code:
        sys.exit(app.return_code)
