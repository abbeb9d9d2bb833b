"""Where a search stands: its best answer, how likely each candidate is, and how long it may still take."""

from triage.analysis.answer.search import TOPIC, reader_of
from triage.console.styled_text import (
    Line,
    Page,
    Span,
    bullets,
    gap,
    labelled,
    paragraph,
    spread,
    width_of,
    wrap,
)
from triage.console.view_state import ViewState
from triage.console.views.bars import title
from triage.console.views.blocks import block_lines
from triage.console.views.charts.belief import belief_lines, chance_text
from triage.console.views.charts.points import point_lines
from triage.console.views.marks import trial_strip
from triage.model.blocks import Bullets, Chart, Folded, Table
from triage.model.search import SearchState
from triage.text.humanize import duration, plural

ABOUT = (
    "Search: the failure that it looks for, and its best answer so far. The bars show how likely each value "
    "or commit is to be the answer; the bright ones together hold 95%, and get fewer as trials come in. "
    "The time left is an estimate. Click a sign in the row of trials to select that trial."
)
_ROOMY_FROM, _MOST_ROWS = 16, 50
_STATUS_STYLES = {"found": "bold good", "searching": "accent", "confirming": "accent"}
_STATUS_WORDS = {"none": "no answer", "capped": "out of trials", "cannot-run": "cannot run"}


def search(state: ViewState, width: int, height: int) -> Page:
    plan, found = state.session.plan, state.session.search
    if plan.search is None:
        return Page()
    heading = title(plan.search.kind.capitalize())
    if found is None:
        return Page(paragraph("The search is starting.", width, "dim"), heading)
    if state.runs_experiments:
        told = reader_of(plan.search.kind).blocks(state.session, found)
        lines = [line for part in told if isinstance(part, Table) for line in _listed(state, part, width)]
        newest = len(lines) - 1 if state.live and lines else None
        return Page(lines, title("Experiments"), _caption(state, found), cursor=newest)
    top = [_trials(state, width), *labelled(_facts(state, found), width)]
    notes: list[Line] = []
    # On a small screen the notes are left to the Notes tab.
    if height >= _ROOMY_FROM:
        top.append(())
        notes = [(), *bullets(found.notes, width, "warn", "!")] if found.notes else []
    picture = belief_lines(found.beliefs, width, height - len(top) - len(notes))
    own = state.topics.get(plan.search.kind.capitalize(), ())
    if chart := next((block for block in own if isinstance(block, Chart)), None):
        return Page(point_lines(chart, width, max(height - 2, 3)), title(chart.title), _caption(state, found))
    # A search with no beliefs to draw shows its tables.
    parts = (block.blocks if isinstance(block, Folded) else [block] for block in state.topics.get(TOPIC, ()))
    tables = [block for part in parts for block in part if isinstance(block, Table | Bullets)]
    body = picture or block_lines(tables, width, height - len(top))
    return Page([*top, *body, *notes], heading, _caption(state, found))


def _listed(state: ViewState, table: Table, width: int) -> list[Line]:
    """Give each experiment two lines, so that none moves as the list grows. The Search tab has all."""
    lines: list[Line] = []
    for position, cells in table.shortened(_MOST_ROWS).items():
        # Until the first experiment has a result, the table has no column for it.
        question, took, result = [*cells, "", ""][:3]
        has_found = position in table.failing
        is_running = state.live and position == len(table.rows) - 1
        sign, style = ("▶", "bold good") if has_found else ("◐", "accent") if is_running else (" ", "")
        asked = [Span(f"{sign} {position + 1} {question}", style or "bold")]
        said = (
            "It gave the answer above." if has_found and result in state.summary.conclusion.text else result
        )
        lines.append(spread(asked, [Span(f" {took}", "dim")], width))
        lines += wrap([gap(4), Span(said or "Running.", "" if has_found else "dim")], width, 4, 1)
    return lines


def _caption(state: ViewState, found: SearchState) -> Line:
    is_open = found.status in ("searching", "confirming")
    if is_open and not state.live:
        return [Span("not finished", "warn")]
    word = Span(_STATUS_WORDS.get(found.status, found.status), _STATUS_STYLES.get(found.status, "warn"))
    left = [
        *([plural(found.trials_left, "trial")] if found.trials_left else []),
        *([duration(max(round(found.seconds_left), 1))] if found.seconds_left else []),
    ]
    return [word, Span(f", about {' and '.join(left)} left")] if is_open and left else [word]


def _trials(state: ViewState, width: int) -> Line:
    trials = state.session.trials
    cap = f", at most {state.session.plan.trials}" if state.runs_trials else ""
    count = [Span(f" {plural(len(trials), 'trial')}"), Span(cap, "dim")]
    return spread(trial_strip(state, trials, width - width_of(count)), count, width)


def _facts(state: ViewState, found: SearchState) -> list[tuple[str, Span]]:
    is_answer = found.status == "found"
    arm = found.arm if found.beliefs else None
    best = " ".join(filter(None, [arm and state.label(arm), found.subject]))
    sure = f" ({chance_text(found.confidence)})" if best and found.confidence is not None else ""
    facts = [
        ("Failure", Span(found.failure or "", "bad")),
        ("Answer" if is_answer else "Best so far", Span(best + sure, "bold good" if is_answer else "bold")),
        ("Command", Span(found.command or "" if is_answer and found.beliefs else "", "accent")),
    ]
    return [(name, value) for name, value in facts if value.text]
