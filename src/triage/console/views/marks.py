"""How a trial's state is told: by a sign and a word, and by a colour besides."""

import re
import time
from collections.abc import Sequence

from triage.console.styled_text import Line, Span
from triage.console.view_state import ViewState
from triage.report.wording import SIGNS, verdict_sign, verdict_word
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


def arm_label(state: ViewState, arm: str, width: int | None = None) -> Span:
    """Where not every label fits, `batch=17,fused=1` keeps its values, which tell more than the names."""
    label = state.label(arm)
    if width is not None and state.longest_label > width:
        label = re.sub(r"[^,= ]*=", "", label).strip(",") or label
    return Span(label, state.arm_style(arm))


def select(trial: Trial) -> str:
    """The action of a click on it."""
    return f"screen.select({trial.number})"


def trial_strip(state: ViewState, trials: Sequence[Trial], width: int) -> Line:
    """A sign for each of the latest trials."""
    shown = trials if len(trials) <= width else trials[len(trials) - max(width - 1, 0) :]
    return [Span("…" if len(shown) < len(trials) else "", "dim"), *(_mark(state, trial) for trial in shown)]


def _mark(state: ViewState, trial: Trial) -> Span:
    sign, style = verdict_sign(trial), verdict_style(trial)
    if trial.number in state.other_bits and not trial.failed:
        sign, style = SIGNS["mismatch"], _STYLES["mismatch"]
    return Span(sign, style + (" selected" if trial is state.trial else ""), select(trial))


def time_of_day(t: float) -> str:
    try:
        return time.strftime("%H:%M:%S", time.localtime(t))
    except (OverflowError, OSError, ValueError):
        return "an unknown time"
