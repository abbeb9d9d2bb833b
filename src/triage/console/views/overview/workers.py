"""Every worker at a glance: a grid with one cell each."""

import math
from dataclasses import dataclass

from triage.analysis.cards.names import card_labels
from triage.analysis.stats.proportions import Rate
from triage.analysis.trial.stats import stats_of
from triage.console.styled_text import Line, Page, Span, fit, gap, separated, styled, width_of
from triage.console.view_state import FEW, ViewState
from triage.console.views.bars import title
from triage.console.views.marks import arm_label, select
from triage.report.wording import SIGNS, worker_state
from triage.session.model import Session, Trial, Worker

# By `worker_state`: its sign and its style.
_STATES = {
    "running": (SIGNS["running"], "accent"),
    "STALLED": (SIGNS["STALLED"], "bold warn"),
    "HELD": ("H", "bold bad"),
    "RESET": ("R", "bold bad"),
    "retired": ("✗", "bad"),
    "lost": (SIGNS["interrupted"], "warn"),
    "waiting": (SIGNS["waiting"], "warn"),
    "hook": ("»", "accent"),
    "stopping": (SIGNS["stopped"], "accent"),
    "queued": ("…", "dim"),
    "idle": ("·", "dim"),
    "finished": ("■", "dim"),
}
ABOUT = (
    "Workers: each one's state, card, arm, iteration and temperature, and in the end each card's failures. "
    "A card in red fails more than the rest, or alone gives other bits. Of many cards, those that fail most "
    "come first. Click one to select its trial; W hides them.\n"
    + "  ".join(f"{sign} {word}" for word, (sign, _) in _STATES.items())
)
# The sign, a card, an arm, an iteration and a temperature, with a space between each.
_NARROWEST, _WIDEST = 18, 37
_ITERATION, _TEMPERATURE, _STATE = 4, 3, 8
# Up to so many rows, the cells are wide enough to spell out the state.
_FEW_ROWS = 4


@dataclass(frozen=True)
class _Cell:
    state: str
    card: Span
    trial: Trial | None
    # Why Slurm has not started it.
    reason: str
    # Of its card, if the plan spreads over cards.
    rate: Rate | None


def shown_workers(session: Session) -> list[Worker]:
    """None for a session of one worker, whose card is in the top bar. A successor takes a worker's place."""
    if not session.plan.is_parallel:
        return []
    workers = list(session.workers.values())
    if session.plan.devices:
        latest = {worker.start.card: worker for worker in workers if worker.start}
        return [latest[card] for card in card_labels(session)]
    by_life = sorted(workers, key=lambda worker: (worker.end is None, worker.number))
    return sorted(by_life[-(session.plan.slurm or session.plan.jobs or 0) :], key=lambda each: each.number)


def rows_needed(count: int, width: int) -> int:
    return math.ceil(count / _columns(count, width))


def workers(state: ViewState, width: int, _height: int) -> Page:
    cells = _cells(state)
    columns = _columns(len(cells), width)
    cell_width = (width + 1) // columns - 1
    labels = max((width_of([cell.card]) for cell in cells), default=0)
    drawn = [_draw(state, cell, labels, cell_width) for cell in cells]
    lines = [separated(drawn[first : first + columns], 1) for first in range(0, len(drawn), columns)]
    return Page(lines, title("Workers"), _legend(cells))


def _columns(count: int, width: int) -> int:
    wide = max((width + 1) // (_WIDEST + 1), 1)
    return wide if count <= wide * _FEW_ROWS else max((width + 1) // (_NARROWEST + 1), 1)


def _cells(state: ViewState) -> list[_Cell]:
    session, labels = state.session, card_labels(state.session)
    spread = state.summary.failed_first_cards if session.plan.spreads_over_cards else ()
    cards = {card.label: card for card in spread}
    cells = []
    for worker in shown_workers(session):
        label = (labels[worker.start.card] if worker.start else "") or f"#{worker.number}"
        trial = session.trial(worker.trial) if worker.trial else None
        reason = worker.queued.reason if worker.queued and not worker.start else ""
        card = cards.get(label)
        if card and not state.live:
            trial = next((each for each in reversed(card.trials) if each.failed), trial)
        name = Span(label, "bold bad" if card and card.odd else "bold")
        cells.append(_Cell(worker_state(worker, session), name, trial, reason, card.rate if card else None))
    if len(cells) > FEW:
        places = {label: place for place, label in enumerate(cards)}
        cells.sort(key=lambda cell: places.get(cell.card.text, len(places)))
    return cells


def _draw(state: ViewState, cell: _Cell, labels: int, width: int) -> Line:
    (sign, style), trial = _STATES[cell.state], cell.trial
    word = [*fit([Span(cell.state, style)], _STATE), gap(1)] if width >= _WIDEST else []
    room = width - width_of(word) - _ITERATION - _TEMPERATURE - 4
    arms = state.longest_label if len(state.summary.arms) > 1 else 0
    # An arm keeps two letters, and a card's label its end, which tells most.
    labels = min(labels, room - min(arms, 2))
    arms = min(arms, room - labels)
    left = [Span(sign, style), *fit([Span(cell.card.text[-labels:], cell.card.style)], labels), gap(1), *word]
    if trial is None:
        return fit([*left, Span(cell.reason, "dim")], width)
    if cell.rate and not state.live:
        right = [Span(f"{cell.rate.failed}/{cell.rate.valid} failed", "bad" if cell.rate.failed else "dim")]
    else:
        arm = arm_label(state, trial.arm, arms)
        right = [
            *fit([Span(arm.text[:arms], arm.style)], arms),
            Span(_counter(stats_of(trial).last_iteration).rjust(_ITERATION + 1)),
            Span(_temperature(state.session, trial).rjust(_TEMPERATURE + 1), "dim"),
        ]
    return fit(styled([*left, *right], "selected" if trial is state.trial else "", select(trial)), width)


def _counter(count: int | None) -> str:
    if count is None:
        return "–"
    return str(count) if count < 10**4 else f"{count // 10**3}k" if count < 10**6 else f"{count // 10**6}M"


def _temperature(session: Session, trial: Trial) -> str:
    """Polls are sparse, so the latest may be of one of its worker's earlier trials."""
    own = (each for each in reversed(session.trials) if each.start.worker == trial.start.worker)
    latest = next((each.telemetry[-1] for each in own if each.telemetry), None)
    value = latest.readings.get("temperature") if latest else None
    return "" if value is None else f"{value:.0f}°"


def _legend(cells: list[_Cell]) -> Line:
    states = [cell.state for cell in cells]
    present = ((word, sign, style) for word, (sign, style) in _STATES.items() if word in states)
    return separated(
        ([Span(f"{sign} {states.count(word)} {word}", style)] for word, sign, style in present), 2
    )
