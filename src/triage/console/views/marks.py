"""How a trial's state is told: by a sign and a word, and by a colour besides."""

from __future__ import annotations

import time
from dataclasses import dataclass

from triage.console.styled_text import Span
from triage.console.view_state import Look
from triage.session.model import Trial


@dataclass(frozen=True)
class Mark:
    sign: str
    word: str
    ink: str


MARKS = {
    mark.word: mark
    for mark in (
        Mark("✓", "pass", "good"),
        Mark("✗", "hang", "bad"),
        Mark("≠", "mismatch", "changed"),
        Mark("!", "crash", "bad"),
        Mark("E", "error", "bad"),
        Mark("○", "setup", "warn"),
        Mark("□", "stopped", "dim"),
        Mark("?", "interrupted", "warn"),
        Mark("–", "no verdict", "dim"),
        Mark("◐", "running", "accent"),
        Mark("◌", "waiting", "warn"),
        Mark("▲", "STALLED", "bold warn"),
    )
}
PLANNED = Mark("·", "planned", "faint")
LEGEND = "  ".join(f"{mark.sign}\N{NO-BREAK SPACE}{mark.word}" for mark in (*MARKS.values(), PLANNED))


def mark_of(trial: Trial) -> Mark:
    if trial.end:
        return MARKS[trial.verdict or "no verdict"]
    if stall := trial.open_stall:
        return MARKS["waiting" if stall.flagged.waiting else "STALLED"]
    return MARKS["running"]


def arm_label(look: Look, arm: str) -> Span:
    return Span(look.label(arm), look.arm_ink(arm))


def select(trial: Trial) -> str:
    """The action of a click on it."""
    return f"screen.select({trial.number})"


def time_of_day(t: float) -> str:
    try:
        return time.strftime("%H:%M:%S", time.localtime(t))
    except (OverflowError, OSError, ValueError):
        return "an unknown time"
