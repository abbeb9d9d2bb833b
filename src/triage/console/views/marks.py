"""How a trial's state is told: by a sign and a word, and by a colour besides."""

from __future__ import annotations

import time

from triage.console.styled_text import Span
from triage.console.view_state import ViewState
from triage.report.wording import SIGNS, verdict_word
from triage.session.model import Trial

_STYLES = {
    "pass": "good",
    "mismatch": "changed",
    "running": "accent",
    "STALLED": "bold warn",
    **dict.fromkeys(("hang", "crash", "error"), "bad"),
    **dict.fromkeys(("setup", "interrupted", "waiting"), "warn"),
}
PLANNED = "·"
LEGEND = "  ".join(f"{sign}\N{NO-BREAK SPACE}{word}" for word, sign in {**SIGNS, "planned": PLANNED}.items())


def verdict_style(trial: Trial) -> str:
    return _STYLES.get(verdict_word(trial), "dim")


def arm_label(state: ViewState, arm: str) -> Span:
    return Span(state.label(arm), state.arm_style(arm))


def select(trial: Trial) -> str:
    """The action of a click on it."""
    return f"screen.select({trial.number})"


def time_of_day(t: float) -> str:
    try:
        return time.strftime("%H:%M:%S", time.localtime(t))
    except (OverflowError, OSError, ValueError):
        return "an unknown time"
