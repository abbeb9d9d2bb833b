"""Latency against iteration, or as a histogram: the selected trial over the nearest of each other arm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from triage.console.downsample import Floats, Window, envelope, extent, joined, positions, times_in
from triage.console.jump_targets import RowNumbers, change_rows, stall_rows
from triage.console.styled_text import Line, Page, Span, gap, paragraph, width_of
from triage.console.view_state import Look
from triage.console.views.axes import Scale, iteration_axis, time_axis, with_labels
from triage.console.views.bars import title
from triage.console.views.canvas import Canvas, Layer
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
# What the frame's top edge needs beside the title and the caption.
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
    ink: str
    in_front: bool


def whole_window(look: Look) -> Window:
    curves = _curves(look)
    longest = max(curves, key=lambda curve: curve.series.count, default=None)
    return extent([curve.series for curve in curves], look.live and bool(longest and not longest.trial.end))


def chart(look: Look, view: ChartView, width: int, height: int) -> Page:
    curves, window = _curves(look), view.window or whole_window(look)
    heading = _title(view, width)
    if not curves or width < _LABELS + 8:
        return Page(paragraph(_why_empty(look), width, "dim"), heading)
    canvas = Canvas(width - _LABELS, max(height - 2, 1), view.braille)
    with np.errstate(all="ignore"):
        lines = (
            _histogram(curves, window, view, canvas)
            if view.histogram
            else _plot(look, curves, window, view, canvas)
        )
    legend = _legend(look, curves, view)
    indent = gap(min(_LABELS, max(width - width_of(legend), 0)))
    return Page([*lines, [indent, *legend]], heading, _caption(look, width - width_of(heading) - _CORNERS))


def _curves(look: Look) -> list[_Curve]:
    """The selected arm's comes last, to lie on top."""
    selected = look.trial.arm if look.trial else None
    curves = [
        _Curve(trial, series, look.arm_ink(trial.arm), trial.arm == selected)
        for trial in look.compared
        if (series := look.series(trial)) and (stats := look.stats(trial)) and stats.latency
    ]
    return sorted(curves, key=lambda curve: curve.in_front)[-_MOST_CURVES:]


def _plot(look: Look, curves: list[_Curve], window: Window, view: ChartView, canvas: Canvas) -> list[Line]:
    envelopes = [envelope(curve.series, window, canvas.columns) for curve in curves]
    scale = Scale.over(np.concatenate([bound for pair in envelopes for bound in pair]), view.log)
    canvas.draw(
        [
            _layer(curve, canvas, *joined(scale.share(low), scale.share(high)))
            for curve, (low, high) in zip(curves, envelopes, strict=True)
        ]
    )
    marks = _mark_moments(look, curves[-1], window, canvas)
    rows = with_labels(canvas.lines(), lambda share: milliseconds(scale.value(share)), _LABELS)
    return [*rows, [gap(_LABELS), *iteration_axis(window, canvas.width, marks)]]


def _layer(curve: _Curve, canvas: Canvas, low: Floats, high: Floats) -> Layer:
    dots = canvas.between(low, high)
    if not curve.in_front and canvas.columns > canvas.width:
        # Each cell's two columns become one: dotted, with every peak still there.
        dots[:, ::2] |= dots[:, 1::2]
        dots[:, 1::2] = False
    return Layer(dots, curve.ink, light=not curve.in_front)


def _mark_moments(look: Look, curve: _Curve, window: Window, canvas: Canvas) -> dict[int, Span]:
    """Draws the stalls, and gives the signs for the axis by their cell."""
    if curve.trial is not look.trial:
        return {}
    x, moment = positions(curve.series), look.choice.moment

    def cells(at: RowNumbers) -> list[int]:
        inside = at[(at >= window.first) & (at <= window.last)] - window.first
        found: list[int] = np.unique(
            np.minimum(inside * canvas.width // window.length, canvas.width - 1)
        ).tolist()
        return found

    for cell in cells(x[stall_rows(curve.trial, curve.series)]):
        canvas.rule(cell, "┊", "warn")
        canvas.label(cell, "stall", "warn")
    marks = dict.fromkeys(cells(x[change_rows(curve.series)]), Span("≠", "bold changed"))
    if moment and moment.stream and (moment.trial, moment.case) == (curve.trial.number, look.case):
        marks |= dict.fromkeys(cells(x[moment.row : moment.row + 1]), Span("▲", "bold accent"))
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
    modes = ["log"] * view.log + ["histogram"] * view.histogram + ["zoomed"] * bool(view.window)
    return [
        *title("Latency, ms" if width >= _WIDE else "Latency"),
        *(Span(f" {mode}", "warn") for mode in modes),
    ]


def _caption(look: Look, room: int) -> Line:
    stats = look.stats(look.trial) if look.trial else None
    if stats is None or stats.latency is None:
        return ()
    shown = {"p50": stats.latency.p50, "p99": stats.latency.p99, "max": stats.latency.max}
    while shown and len(" ".join(f"{name} {milliseconds(ms)}" for name, ms in shown.items())) > room:
        del shown[next(name for name in ("p99", "p50", "max") if name in shown)]
    return [
        span
        for name, ms in shown.items()
        for span in (gap(1), Span(f"{name} ", "dim"), Span(milliseconds(ms)))
    ][1:]


def _legend(look: Look, curves: list[_Curve], view: ChartView) -> Line:
    line: list[Span] = []
    if look.case:
        place = f" {look.cases.index(look.case) + 1}/{len(look.cases)}" if look.case in look.cases else ""
        line += [
            Span("c ", "key", "screen.next_case"),
            Span(look.case + place, "", "screen.next_case"),
            gap(2),
        ]
    for curve in reversed(curves):
        sample = ("⠒⠒", "⠂⠂") if view.braille else ("▄▄", "..")
        arm = f"{look.label(curve.trial.arm)} " * (len(look.summary.arms) > 1)
        text = f"{sample[not curve.in_front]} {arm}#{curve.trial.number}"
        line += [Span(text, curve.ink, select(curve.trial)), gap(2)]
    if any(positions(curve.series) is not curve.series.columns.i for curve in curves):
        line += [Span("by row: the counter goes back", "dim"), gap(2)]
    return line[:-1]


def _why_empty(look: Look) -> str:
    stats = look.stats(look.trial) if look.trial else None
    if stats and stats.latency:
        return "This trial's heartbeats were trimmed from the bundle. Its figures are kept."
    if stats:
        return "The iterations carry no time. Name its key with --map ms=KEY."
    return 'Each iteration\'s time is drawn here, once the repro prints lines such as {"i": 0, "ms": 12.3}.'
