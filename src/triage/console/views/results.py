"""The Results tab: `result` rows as tables, under a picture where one says more."""

from __future__ import annotations

from triage.analysis.stats.proportions import percent
from triage.analysis.trial.results import (
    PRINTED,
    DivergencePoint,
    ResultRow,
    ResultTable,
    Rung,
    cell_text,
    divergence_by_arm,
    is_failure,
    stage_ladder,
    tables_of,
)
from triage.analysis.trial.stats import stats_of
from triage.console.styled_text import Line, Span, paragraph, section, stacked, table
from triage.console.view_state import ViewState
from triage.console.views.marks import arm_label
from triage.report.wording import rung_sign, rung_text

ABOUT = (
    "Results: the selected trial's result rows, a table for each name, and the JSON objects that a script "
    "printed, which nothing checks. ✗ is a row whose ok is false. ← and → scroll a wide table."
)
_MOST_ROWS = 200
_MOST_TABLES = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def results(state: ViewState, width: int) -> list[Line]:
    stats = stats_of(state.trial) if state.trial else None
    tables = tables_of(stats) if stats else ()
    if stats is None or not tables:
        example = '{"ev": "result", "table": "sizes", "ok": true, "size": 64}'
        return paragraph(f"Tables appear here when the repro prints rows such as {example}.", width, "dim")
    left_out = len(tables) - _MOST_TABLES
    return stacked(
        section("Coordinates that differ between runs, by size", _divergence(state, width)),
        section("Stages, in the chain's order", table([_rung(rung) for rung in stage_ladder(stats)])),
        *map(_table, tables[:_MOST_TABLES]),
        [[Span(f"{left_out} more tables are in the Output tab.", "dim")]] if left_out > 0 else [],
    )


def _table(found: ResultTable) -> list[Line]:
    is_checked = found.name != PRINTED
    columns = [name for name in found.columns if name != "ok" or not is_checked]
    failed = [row for row in found.rows if is_checked and is_failure(row)]
    kept = {id(row) for row in (*failed[:_MOST_ROWS], *found.rows[:_MOST_ROWS])}
    rows = [row for row in found.rows if id(row) in kept]
    cells = [[_sign(row, is_checked), *(Span(cell_text(row.get(name))) for name in columns)] for row in rows]
    numeric = [
        at
        for at, name in enumerate(columns, 1)
        if all(type(row.get(name, 0)) in (int, float) for row in rows)
    ]
    lines = table([[Span(""), *(Span(name, "dim") for name in columns)], *cells], right=numeric)
    if len(rows) < len(found.rows):
        lines.append([Span(f"{len(found.rows) - len(rows)} more rows are in the Output tab.", "dim")])
    count = (
        f": {len(failed)} of {len(found.rows)} not ok" if failed else "" if is_checked else ", not checked"
    )
    return section(found.name + count, lines)


def _sign(row: ResultRow, is_checked: bool) -> Span:
    if not is_checked or "ok" not in row:
        return Span("")
    return Span("✗", "bad") if is_failure(row) else Span("✓", "good")


def _divergence(state: ViewState, width: int) -> list[Line]:
    """Each arm's median over its trials. The longest bar is the largest share."""
    points = [(arm, point) for arm, each in divergence_by_arm(state.session.trials).items() for point in each]
    largest = max((_share(point) for _, point in points), default=0) or 1
    room = min(max(width - 62, 10), 50)
    rows, previous = [], None
    for arm, point in sorted(points, key=lambda pair: pair[1].size):
        count = f"{point.coordinates:.0f} of {point.of:.0f} ({percent(_share(point))})"
        text = f"{count}, by up to {point.max_difference:.2g}"
        rows.append(
            [
                Span(cell_text(point.size) if point.size != previous else "", "bold"),
                arm_label(state, arm),
                Span("│" + _bar(_share(point) / largest * room), state.arm_style(arm)),
                Span(text) if point.coordinates else Span("identical", "good"),
            ]
        )
        previous = point.size
    return table(rows, right=(0,))


def _share(point: DivergencePoint) -> float:
    return min(point.coordinates / point.of, 1) if point.of else 0


def _bar(cells: float) -> str:
    """Anything above zero shows."""
    whole, eighths = divmod(max(round(cells * 8), cells > 0), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()


def _rung(rung: Rung) -> list[Span]:
    style = "changed" if rung.isolated_drift else "warn" if rung.drift else "good"
    is_first = rung.first_drift or rung.first_isolated_drift
    emphasis = "bold bad" if not rung.ok else "bold changed" if is_first else "dim"
    return [Span(f"├{rung_sign(rung)} {rung.stage}", style), Span(rung_text(rung), emphasis)]
