"""Latency against iteration, or as a histogram: the selected trial over the nearest of each other arm."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from triage.console.downsample import Floats, Window, envelope, extent, joined, positions, times_in
from triage.console.jump_targets import RowNumbers, change_rows, stall_rows
from triage.console.styled_text import Line, Page, Span, gap, paragraph, separated, styled, width_of
from triage.console.view_state import ViewState
from triage.console.views.bars import title
from triage.console.views.charts.axes import Scale, iteration_axis, time_axis, with_labels
from triage.console.views.charts.canvas import Canvas, Layer
from triage.console.views.marks import select
from triage.model.heartbeats import Series
from triage.session.model import Trial
from triage.text.humanize import milliseconds

ABOUT = (
    "Latency: each iteration's time in the selected trial (solid) and in the nearest trial of each other "
    "arm (dotted). A column spans its least to its greatest time, so no spike is averaged away. ┊ is a "
    "stall, ≠ a digest change and ▲ the moment that you jumped to. The wheel zooms."
)
_LABELS = 6
# What the box's top edge needs beside the title and the caption.
_CORNERS = 5
_MOST_CURVES = 6
_WIDE = 50


@dataclass(frozen=True)
class ChartView:
    # None is the whole trial.
    window: Window | None = None
    log: bool = False
    histogram: bool = False
    braille: bool = True


@dataclass(frozen=True)
class _Curve:
    trial: Trial
    series: Series
    style: str
    in_front: bool


def whole_window(state: ViewState) -> Window:
    curves = _curves(state)
    longest = max(curves, key=lambda curve: curve.series.count, default=None)
    return extent([curve.series for curve in curves], state.live and bool(longest and not longest.trial.end))


def chart(state: ViewState, view: ChartView, width: int, height: int) -> Page:
    curves, window = _curves(state), view.window or whole_window(state)
    heading = _title(view, width)
    if not curves or width < _LABELS + 8:
        return Page(paragraph(why_empty(state), width, "dim"), heading)
    canvas = Canvas(width - _LABELS, max(height - 2, 1), view.braille)
    with np.errstate(all="ignore"):
        draw = _histogram if view.histogram else partial(_plot, state)
        lines = draw(curves, window, view, canvas)
    legend = _legend(state, curves, view)
    indent = gap(min(_LABELS, max(width - width_of(legend), 0)))
    return Page([*lines, [indent, *legend]], heading, _caption(state, width - width_of(heading) - _CORNERS))


def _curves(state: ViewState) -> list[_Curve]:
    """The selected arm's comes last, to lie on top."""
    selected = state.trial.arm if state.trial else None
    curves = [
        _Curve(trial, series, state.arm_style(trial.arm), trial.arm == selected)
        for trial in state.compared
        if (series := state.series(trial)) and (stats := state.stats(trial)) and stats.latency
    ]
    return sorted(curves, key=lambda curve: curve.in_front)[-_MOST_CURVES:]


def _plot(
    state: ViewState, curves: list[_Curve], window: Window, view: ChartView, canvas: Canvas
) -> list[Line]:
    envelopes = [envelope(curve.series, window, canvas.columns) for curve in curves]
    scale = Scale.over(np.concatenate([bound for pair in envelopes for bound in pair]), view.log)
    shares = [joined(scale.share(low), scale.share(high)) for low, high in envelopes]
    canvas.draw([_layer(curve, canvas, *each) for curve, each in zip(curves, shares, strict=True)])
    marks = _mark_events(state, curves[-1], window, canvas)
    rows = with_labels(canvas.lines(), lambda share: milliseconds(scale.value(share)), _LABELS)
    return [*rows, [gap(_LABELS), *iteration_axis(window, canvas.width, marks)]]


def _layer(curve: _Curve, canvas: Canvas, low: Floats, high: Floats) -> Layer:
    dots = canvas.between(low, high)
    if not curve.in_front and canvas.columns > canvas.width:
        # Each cell's two columns become one: dotted, with every peak still there.
        dots[:, ::2] |= dots[:, 1::2]
        dots[:, 1::2] = False
    return Layer(dots, curve.style, light=not curve.in_front)


def _mark_events(state: ViewState, curve: _Curve, window: Window, canvas: Canvas) -> dict[int, Span]:
    """Draws the stalls, and gives the signs for the axis by their cell."""
    if curve.trial is not state.trial:
        return {}
    x, target = positions(curve.series), state.selection.target

    def cells(at: RowNumbers) -> list[int]:
        inside = at[(at >= window.first) & (at <= window.last)] - window.first
        return list(np.unique(np.minimum(inside * canvas.width // window.length, canvas.width - 1)).tolist())

    for cell in cells(x[stall_rows(curve.trial, curve.series)]):
        canvas.rule(cell, "┊", "warn")
        canvas.label(cell, "stall", "warn")
    marks = dict.fromkeys(cells(x[change_rows(curve.series)]), Span("≠", "bold changed"))
    if target and target.stream and (target.trial, target.case) == (curve.trial.number, state.case):
        marks |= dict.fromkeys(cells(x[target.row : target.row + 1]), Span("▲", "bold accent"))
    return marks


def _histogram(curves: list[_Curve], window: Window, view: ChartView, canvas: Canvas) -> list[Line]:
    """Heights go by the root of the share, and a bin with one iteration still shows."""
    times = [times_in(curve.series, window) for curve in curves]
    scale = Scale.over(np.concatenate(times), view.log)
    bins = max(canvas.width // len(curves), 1)
    shares = [np.histogram(scale.share(ms), bins, (0, 1))[0] / max(len(ms), 1) for ms in times]
    tallest = max(float(each.max()) for each in shares) or 1.0
    cell = np.arange(canvas.columns) * canvas.width // canvas.columns
    layers = []
    for place, (curve, each) in enumerate(zip(curves, shares, strict=True)):
        heights = np.sqrt(np.append(each, 0) / tallest)[np.minimum(cell // len(curves), bins)]
        heights[(heights == 0) | (cell % len(curves) != place)] = np.nan
        layers.append(_layer(curve, canvas, heights * 0, heights))
    canvas.draw(layers)
    rows = with_labels(canvas.lines(), lambda share: f"{100 * tallest * share**2:.0f}%", _LABELS)
    return [*rows, [gap(_LABELS), *time_axis(scale, bins * len(curves))]]


def _title(view: ChartView, width: int) -> Line:
    modes = {"log": view.log, "histogram": view.histogram, "zoomed": view.window}
    heading = title("Latency, ms" if width >= _WIDE else "Latency")
    return [*heading, *(Span(f" {mode}", "warn") for mode, is_on in modes.items() if is_on)]


def _caption(state: ViewState, room: int) -> Line:
    stats = state.selected_stats
    if stats is None or stats.latency is None:
        return ()
    shown = {"p50": stats.latency.p50, "p99": stats.latency.p99, "max": stats.latency.max}
    while shown and len(" ".join(f"{name} {milliseconds(ms)}" for name, ms in shown.items())) > room:
        del shown[next(name for name in ("p99", "p50", "max") if name in shown)]
    return separated(([Span(f"{name} ", "dim"), Span(milliseconds(ms))] for name, ms in shown.items()), 1)


def _legend(state: ViewState, curves: list[_Curve], view: ChartView) -> Line:
    parts = []
    if state.case:
        count = (
            f" {state.cases.index(state.case) + 1}/{len(state.cases)}" if state.case in state.cases else ""
        )
        parts.append(styled([Span("c ", "key"), Span(state.case + count)], action="screen.next_case"))
    solid, dotted = ("⠒⠒", "⠂⠂") if view.braille else ("▄▄", "..")
    for curve in reversed(curves):
        arm = f"{state.label(curve.trial.arm)} " if len(state.summary.arms) > 1 else ""
        text = f"{solid if curve.in_front else dotted} {arm}#{curve.trial.number}"
        parts.append([Span(text, curve.style, select(curve.trial))])
    if any(positions(curve.series) is not curve.series.columns.i for curve in curves):
        parts.append([Span("by row: the counter goes back", "dim")])
    return separated(parts, 2)


def why_empty(state: ViewState) -> str:
    stats = state.selected_stats
    if stats and stats.latency:
        return "This trial's heartbeats were trimmed from the bundle. Its figures are kept."
    if stats:
        return "The iterations carry no time. Name its key with --map ms=KEY."
    return 'Each iteration\'s time is drawn here, once the repro prints lines such as {"i": 0, "ms": 12.3}.'
