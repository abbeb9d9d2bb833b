"""Digest history: a letter for each check, so that a changed one stands out."""

from collections.abc import Mapping

import numpy as np

from triage.analysis.answer.summary import ArmSummary
from triage.analysis.trial.digests import digest_letters
from triage.console.styled_text import (
    Line,
    Page,
    Span,
    fit,
    gap,
    paragraph,
    runs,
    separated,
    spread,
    width_of,
)
from triage.console.view_state import FEW, ViewState
from triage.console.views.bars import title
from triage.console.views.marks import arm_label, select
from triage.model.heartbeats import Series
from triage.model.trial_stats import SeriesStats
from triage.session.model import Trial

ABOUT = (
    "Digests: a letter for each check of the trials in the chart; equal digests have equal letters. Where "
    "one letter stands for several checks, it is the odd one among them. The Notes tab has the values."
)
_STATE_STYLES = {"unchecked": "dim", "stable": "good"}
_WIDE = 60


def digests(state: ViewState, roomy: bool, width: int, _height: int) -> Page:
    letters = digest_letters(state.session.trials).get(state.case, {})
    arms = state.arms[:FEW]
    if not letters:
        text = 'Checks appear here when iterations carry a "digest".'
        return Page(paragraph(text, width, "dim"), title("Digests"))
    shown = {trial.arm: trial for trial in state.compared}
    labels = min(state.longest_label, width // 4) if len(arms) > 1 else 0
    lines: list[Line] = []
    for arm in arms:
        start = [*fit([arm_label(state, arm.name, labels)], labels), gap(1)] if labels else []
        trial = shown.get(arm.name)
        lines.append([*start, *_history(state, arm, trial, letters, width - width_of(start))])
        # The line above tells of a change in the trial that it shows.
        if (
            roomy
            and len(arms) <= 3
            and not (trial and (stats := state.stats(trial)) and stats.distinct_digests > 1)
        ):
            lines.append([gap(width_of(start)), Span(arm.digests.text, "dim")])
    return Page(lines, title("Digests"), _legend(letters, width))


def are_checked(state: ViewState) -> bool:
    is_checking = state.awaits_iterations or bool(state.selected_stats and state.selected_stats.digests)
    return is_checking or any(arm.digests.usual for arm in state.arms)


def have_changed(state: ViewState) -> bool:
    return any(arm.digests.state not in _STATE_STYLES for arm in state.arms)


def _history(
    state: ViewState, arm: ArmSummary, trial: Trial | None, letters: Mapping[str, str], width: int
) -> Line:
    stats = state.stats(trial) if trial else None
    outcome = Span(arm.digests.state.replace("-", " "), _STATE_STYLES.get(arm.digests.state, "changed"))
    if trial is None or stats is None or not stats.digests:
        return spread([Span("no check yet" if state.live else "no checks", "dim")], [outcome], width)
    usual = arm.digests.usual.get((trial.card, state.case))
    note = [gap(1), _change(stats, letters, width >= _WIDE) or outcome]
    digits = len(str(len(state.session.trials)))
    number = [Span(f"#{trial.number:<{digits}} ", "dim", select(trial))] if width >= _WIDE else []
    series, room = state.series(trial), width - width_of([*number, *note])
    values = _checks(series, usual, room) if series else [group.value for group in stats.digests]
    most = max(each.checks for each in map(state.stats, state.compared) if each)
    space = " " if 2 * most <= min(room, width * 2 // 3) else ""
    checks = (
        (letters.get(value, "*") + space, "dim" if value == usual else "bold changed") for value in values
    )
    return spread([*number, *runs(checks)], note, width)


def _checks(series: Series, usual: str | None, room: int) -> list[str]:
    groups = series.columns.digest_groups
    if len(groups) > room > 0:
        usual_group = next((at for at, group in enumerate(series.digests) if group.value == usual), -1)
        picked = np.arange(room) * len(groups) // room
        odd = np.flatnonzero(groups != usual_group)
        picked[np.searchsorted(picked, odd, "right") - 1] = odd
        groups = groups[picked]
    return [series.digests[group].value for group in groups[: max(room, 0)].tolist()]


def _change(stats: SeriesStats, letters: Mapping[str, str], wide: bool) -> Span | None:
    if stats.distinct_digests > 1:
        odd = min(reversed(stats.digests[:2]), key=lambda group: group.count)
        at = "first seen at" if wide else "at"
        return Span(f"{letters.get(odd.value, '*')} {at} {odd.first}", "bold changed")
    return Span(f"MISMATCH at {stats.mismatch.iteration}", "bold changed") if stats.mismatch else None


def _legend(letters: Mapping[str, str], width: int) -> Line:
    length = 16 if width >= _WIDE else 8
    fitting = list(letters.items())[: max((width - 10) // (length + 4), 1)]
    return separated(([Span(letter), Span(f" {value[:length]}", "dim")] for value, letter in fitting), 2)
