"""The list of trials, the newest first. Only the rows in view are built."""

from collections.abc import Sequence

from triage.analysis.cards.names import card_labels
from triage.analysis.trial.stats import stats_of
from triage.console.styled_text import Line, Page, Span, fit, gap, paragraph, row, spread
from triage.console.view_state import ViewState
from triage.console.views.bars import title
from triage.console.views.marks import arm_label, select, verdict_style
from triage.console.views.overview.status import stalled_for
from triage.report.wording import verdict_word
from triage.session.model import Trial
from triage.text.humanize import milliseconds

ABOUT = (
    "Trials: the newest first, each with its verdict, its iterations and their median time. The other "
    "panes show the selected one. * marks a trial with a note, a stall that recovered, or no reset before it."
    " @ names its card."
)
_WIDE = 44


def trials(state: ViewState, first: int, width: int, height: int) -> Page:
    every = state.session.trials[::-1]
    if not every:
        text = "Trials appear here as they start." if state.live else "No trial ran."
        return Page(paragraph(text, width, "dim"), title("Trials"))
    numbers = len(str(every[0].number))
    labels = min(state.longest_label, width // 2 if state.is_search else width // 4)
    noted = {each.request.trial for each in state.session.requests if each.request.action == "note"}
    has_arms = len(state.summary.arms) > 1
    cards = card_labels(state.session)
    widest_card = min(max(map(len, cards.values())), width // 4) if len(cards) > 1 else 0
    lines = []
    shown = every[first : first + height]
    is_timed = any(stats_of(trial).latency for trial in shown)
    medians = (11 if width >= _WIDE else 8) if is_timed else 0
    for trial in shown:
        arm = [*fit([arm_label(state, trial.arm, labels)], labels), gap(1)] if has_arms else []
        has_recovered = any(stall.recovered_at for stall in trial.stalls)
        star = "*" if trial.number in noted or trial.start.after_dirty or has_recovered else ""
        card = [*fit([Span(f"@{cards.get(trial.card, '')}", "dim")], widest_card + 1), gap(1)]
        left = [Span(f"{trial.number:>{numbers}} ", "dim"), *(card if widest_card else ()), *arm]
        left += [_verdict(state, trial), Span(star, "warn")]
        left += [Span(", other bits", "changed")] if trial.number in state.other_bits else []
        line = spread(left, _trial_stats(trial, medians), width - 2)
        lines.append(row(line, width, trial is state.trial, select(trial)))
    below = max(len(every) - first - height, 0)
    return Page(lines, title("Trials"), _caption(state, shown), above=first, below=below)


def _verdict(state: ViewState, trial: Trial) -> Span:
    stalled = stalled_for(state, trial.open_stall) if trial.open_stall and not trial.end else ""
    return Span(verdict_word(trial) + stalled, verdict_style(trial))


def _trial_stats(trial: Trial, medians: int) -> Line:
    stats = stats_of(trial)
    if trial.open_stall and not trial.end:
        return [Span("" if stats.last_iteration is None else f" at {stats.last_iteration}")]
    median = f" {milliseconds(stats.latency.p50)} ms" if stats.latency else ""
    return [Span(f" {stats.iterations or ''}"), Span(median.rjust(medians), "dim")]


def _caption(state: ViewState, shown: Sequence[Trial]) -> Line:
    if state.live and state.selection.trial is not None:
        return [Span("f", "key", "screen.follow"), Span(" follows", "dim", "screen.follow")]
    if any(stats_of(trial).latency for trial in shown):
        return [Span("iterations, p50", "dim")]
    return [Span("iterations", "dim")] if any(stats_of(trial).iterations for trial in shown) else ()
