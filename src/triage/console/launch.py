"""Runs the console in the terminal. Only its first screen is imported, so that the first frame is quick."""

import gc
import sys
from collections.abc import Callable

from textual.screen import Screen

from triage.console.app import Console
from triage.console.terminal import attached

# A key waits this long, and not Python's 5 ms, each time that it needs the GIL from a parsing thread.
_SWITCH_SECONDS = 0.001


def show(first: Callable[[], Screen[None]]) -> None:
    """A reader that the screen was given is out of use, and still open, when this returns."""
    app = Console(first)
    sys.setswitchinterval(_SWITCH_SECONDS)
    # The modules never become garbage, and walking them is most of a full collection's pause.
    gc.freeze()
    with attached(app.leave):
        app.run()
    if app.return_code:
        sys.exit(app.return_code)
