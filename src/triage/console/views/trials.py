"""The list of trials, the newest first. Only the rows in view are built."""

from __future__ import annotations

from rich.cells import cell_len

from triage.analysis.trial_stats import stats_of
from triage.console.styled_text import Line, Page, Span, fit, gap, paragraph, row, spread
from triage.console.view_state import Look
from triage.console.views.bars import title
from triage.console.views.marks import arm_label, mark_of, select
from triage.console.views.status import stalled_for
from triage.session.model import Trial
from triage.text.humanize import milliseconds

ABOUT = (
    "Trials: the newest first, each with its verdict, its iterations and their median time. The other "
    "panes show the selected one. * marks a trial with a note, a stall that recovered, or no reset before it."
)
_WIDE = 44


def trials(look: Look, first: int, width: int, height: int) -> Page:
    every = look.session.trials[::-1]
    if not every:
        text = "Trials appear here as they start." if look.live else "No trial ran."
        return Page(paragraph(text, width, "dim"), title("Trials"))
    numbers = len(str(every[0].number))
    labels = min(max(cell_len(arm.tally.label) for arm in look.summary.arms), width // 4)
    noted = {each.request.trial for each in look.session.requests if each.request.action == "note"}
    lines = []
    for trial in every[first : first + height]:
        arm = [*fit([arm_label(look, trial.arm)], labels), gap(1)] * (len(look.summary.arms) > 1)
        has_note = (
            trial.number in noted or trial.start.after_dirty or any(s.recovered_at for s in trial.stalls)
        )
        left = [
            Span(f"{trial.number:>{numbers}} ", "dim"),
            *arm,
            _state(look, trial),
            Span("*" * has_note, "warn"),
        ]
        line = spread(left, _trial_stats(trial, width), width - 2)
        lines.append(row(line, width, trial is look.trial, select(trial)))
    below = max(len(every) - first - height, 0)
    return Page(lines, title("Trials"), _caption(look), above=first, below=below)


def _state(look: Look, trial: Trial) -> Span:
    mark, stall = mark_of(trial), trial.open_stall
    return Span(mark.word + (stalled_for(look, stall) if stall and not trial.end else ""), mark.ink)


def _trial_stats(trial: Trial, width: int) -> Line:
    stats = stats_of(trial)
    if trial.open_stall and not trial.end:
        return [Span("" if stats.last_iteration is None else f" at {stats.last_iteration}")]
    median = f" {milliseconds(stats.latency.p50)} ms" if stats.latency else ""
    return [Span(f" {stats.iterations or ''}"), Span(median.rjust(11 if width >= _WIDE else 8), "dim")]


def _caption(look: Look) -> Line:
    if look.live and look.choice.trial is not None:
        return [Span("f", "key", "screen.follow"), Span(" follows", "dim", "screen.follow")]
    return [Span("iterations, p50", "dim")]
