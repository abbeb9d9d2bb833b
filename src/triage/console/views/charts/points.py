"""A chart block's curves, with a rule at each marked point."""

import numpy as np

from triage.console.styled_text import Line, Span, gap, separated, spread
from triage.console.theme import ARM_STYLES, has_braille
from triage.console.views.charts.axes import Scale, with_labels
from triage.console.views.charts.canvas import Canvas, Layer
from triage.model.blocks import Chart
from triage.text.sanitize import one_line

_HEIGHT, _LABELS = 7, 9


def point_lines(chart: Chart, width: int, height: int = _HEIGHT) -> list[Line]:
    """Draw each column from the lowest value in it to the highest, so that none is averaged away."""
    canvas = Canvas(max(width - _LABELS, 1), height, has_braille())
    places, values = np.array([(point.x, point.y) for point in chart.points], dtype=float).T
    values = np.maximum(values, chart.floor)
    across, up = Scale.over(places, False), Scale.over(values, chart.log)
    columns, shares = np.rint(across.share(places) * (canvas.columns - 1)).astype(int), up.share(values)
    curves = list(dict.fromkeys(point.curve for point in chart.points))[:ARM_STYLES]
    layers = []
    for colour, curve in enumerate(curves):
        own = np.array([point.curve == curve for point in chart.points])
        low = np.interp(np.arange(canvas.columns), columns[own], shares[own], np.nan, np.nan)
        high = np.fmax(low, np.append(low[0], low[:-1]))
        low = np.fmin(low, np.append(low[0], low[:-1]))
        np.fmin.at(low, columns[own], shares[own])
        np.fmax.at(high, columns[own], shares[own])
        layers.append(Layer(canvas.between(low, high), f"arm{colour}"))
    canvas.draw(layers)
    for point, column in zip(chart.points, columns * canvas.width // canvas.columns, strict=True):
        if point.marked:
            canvas.rule(column, "┊", "changed")
            # The canvas has one cell for each character.
            label = one_line(point.label, width // 3).encode("ascii", "replace").decode()
            canvas.label(column, f"▶ {label}", "changed")
    names = [[Span(f"{chart.up}{', log scale,' if chart.log else ''} by {chart.across}", "dim")]]
    names += [[Span(curve, f"arm{colour}")] for colour, curve in enumerate(curves) if curve]
    first, last = (Span(f"{place:.9g}", "dim") for place in places[[0, -1]])
    foot = spread([gap(_LABELS), first, gap(3), *separated(names, 2)], [gap(1), last], width)
    digits = ".0f" if 100 <= values.max() < 1e6 and not chart.log and np.ptp(values) > 10 else ".2g"
    return [*with_labels(canvas.lines(), lambda share: format(up.value(share), digits), _LABELS), foot]
