"""Charts as SVG: latency against iteration, and the picture of a chart block."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from triage.analysis.answer.summary import Summary
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Chart, Point
from triage.model.heartbeats import Series
from triage.model.trial_stats import series_name
from triage.report.page.markup import Markup, element
from triage.report.wording import verdict_word
from triage.text.sanitize import one_line

WIDTH, HEIGHT = 920, 280
COLOURS = 6

_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 24, 24, 44
# Past this ratio of the highest value to the lowest, a linear axis would flatten all but the spikes.
_WIDEST_LINEAR = 30
_MOST_CASES = 8
_MOST_TRIALS_PER_ARM = 12
_MOST_DOTS = 24
_STRETCHES = 300
_LARGEST = 1e15


@dataclass(frozen=True)
class Curve:
    label: str
    colour: int
    points: Sequence[tuple[float, float]]
    # A word at its last point.
    ending: str | None = None
    # Points to ring, with their labels.
    marks: Sequence[tuple[float, float, str]] = ()


@dataclass(frozen=True)
class PlotAxis:
    title: str
    low: float
    high: float
    logarithmic: bool = False

    def fraction(self, value: float) -> float:
        if self.logarithmic:
            return (math.log(value) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        if self.logarithmic:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            factors = (1, 2, 5) if len(powers) < 5 else (1,)
            values = [factor * 10.0**power for power in powers[:: 1 + len(powers) // 9] for factor in factors]
        else:
            rough = (self.high - self.low) / 6
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
            values = [(math.ceil(self.low / step) + count) * step for count in range(8)]
        return [value for value in values if self.low <= value <= self.high]


def axis(title: str, values: Sequence[float], logarithmic: bool | None = None) -> PlotAxis:
    """Make an axis that spans the values. Unless told, it takes a log scale if they lie far apart."""
    low, high = min(values), max(values)
    if logarithmic or (logarithmic is None and low > 1e-12 and high > _WIDEST_LINEAR * low):
        return PlotAxis(f"{title}, log scale", low / 1.2, high * 1.2, logarithmic=True)
    low = min(low, 0)
    return PlotAxis(title, low, high + (high - low) * 0.04 if high - low > 1e-12 else low + max(1, abs(low)))


def plot(caption: str, curves: Sequence[Curve], across: PlotAxis, up: PlotAxis, dots: bool = False) -> Markup:
    def x(value: float) -> float:
        return round(_LEFT + across.fraction(value) * (WIDTH - _LEFT - _RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - _BOTTOM - up.fraction(value) * (HEIGHT - _BOTTOM - _TOP), 1)

    parts = [
        element("text", up.title, x=4, y=12),
        element("text", across.title, x=WIDTH / 2, y=HEIGHT - 4, class_="mid"),
    ]
    for tick in up.ticks():
        parts.append(element("line", x1=_LEFT, x2=WIDTH - _RIGHT, y1=y(tick), y2=y(tick), class_="grid"))
        parts.append(element("text", f"{tick:.7g}", x=_LEFT - 8, y=y(tick) + 4, class_="end"))
    for tick in across.ticks():
        parts.append(element("text", f"{tick:.9g}", x=x(tick), y=HEIGHT - _BOTTOM + 18, class_="mid"))
    for curve in curves:
        points = [(x(first), y(second)) for first, second in curve.points]
        parts.append(element("g", _curve(curve, points, dots), class_=f"colour{curve.colour % COLOURS}"))
        for at, value, label in curve.marks:
            parts.append(element("circle", cx=x(at), cy=y(value), r=8, class_="marked"))
            side = "end" if across.fraction(at) > 0.5 else None
            parts.append(element("text", one_line(label, 60), x=x(at), y=y(value) - 13, class_=side))
    picture = element("svg", parts, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=caption)
    return element("figure", element("figcaption", caption), picture, _legend(curves), class_="plot")


def _curve(curve: Curve, points: Sequence[tuple[float, float]], dots: bool) -> Iterator[Markup]:
    yield element("title", curve.label)
    yield element(
        "polyline", points=" ".join(f"{x:g},{y:g}" for x, y in points), class_="bold" if dots else None
    )
    if dots or len(points) == 1:
        yield from (element("circle", cx=x, cy=y, r=3.5) for x, y in points)
    if curve.ending:
        x, y = points[-1]
        yield element("text", "✕", element("title", curve.ending), x=x, y=y + 6, class_="mid ending")


def _legend(curves: Sequence[Curve]) -> Markup:
    entries = [
        element(
            "span",
            element("svg", element("polyline", points="0,5 28,5", class_="bold"), viewBox="0 0 28 10"),
            one_line(label, 80),
            class_=f"colour{colour % COLOURS}",
        )
        for colour, label in sorted({curve.colour: curve.label for curve in curves}.items())
        if label
    ]
    if any(curve.ending for curve in curves):
        entries.append(element("span", "✕ a failed trial's last iteration"))
    return element("div", entries, class_="legend")


def chart(block: Chart) -> Markup:
    floor, by_curve = block.floor, defaultdict[str, list[Point]](list)
    for point in block.points:
        by_curve[point.curve].append(point)
    curves = [
        Curve(
            name,
            colour,
            [(point.x, max(point.y, floor)) for point in points],
            marks=[(point.x, max(point.y, floor), point.label) for point in points if point.marked],
        )
        for colour, (name, points) in enumerate(by_curve.items())
    ]
    places, values = zip(*(point for curve in curves for point in curve.points), strict=True)
    # A position along a model rises by one. A size doubles, and needs a log scale.
    is_dense = len(set(places)) > _MOST_DOTS
    across = axis(block.across, places, False if is_dense else None)
    return plot(block.title, curves, across, axis(block.up, values, block.log), dots=not is_dense)


def latency(summary: Summary) -> Iterator[Markup]:
    by_case: dict[str, list[Curve]] = defaultdict(list)
    thinned = any(len(arm.tally.trials) > _MOST_TRIALS_PER_ARM for arm in summary.arms)
    for colour, arm in enumerate(summary.arms):
        for trial in sorted(arm.tally.trials, key=lambda trial: not trial.failed)[:_MOST_TRIALS_PER_ARM]:
            ending = f"Trial {trial.number}: {verdict_word(trial)}" if trial.failed else None
            for series in trial.heartbeats.series[:_MOST_CASES]:
                if points := _extremes(series):
                    by_case[series_name(series.case, series.rank)].append(
                        Curve(arm.tally.label, colour, points, ending)
                    )
    trimmed = any(
        trial.heartbeats.iterations < stats_of(trial).iterations for trial in summary.session.trials
    )
    promise = "Iterations trimmed from the bundle are missing." if trimmed else "No spike is averaged away."
    which = f"at most {_MOST_TRIALS_PER_ARM} trials of an arm, failures first" if thinned else "each trial"
    for case, curves in list(by_case.items())[:_MOST_CASES]:
        iterations, values = zip(*(point for curve in curves for point in curve.points), strict=True)
        caption = f"Latency{case and f' in {case}'}: a curve for {which}. {promise}"
        yield plot(caption, curves, axis("iteration", iterations, False), axis("ms", values))


def _extremes(series: Series) -> list[tuple[float, float]]:
    """The lowest and the highest row of each stretch, and both ends."""
    timed = np.abs(series.columns.ms) < _LARGEST
    i, ms = series.columns.i[timed], series.columns.ms[timed]
    if not len(ms):
        return []
    edges = np.unique(np.linspace(0, len(ms), _STRETCHES + 1).astype(int)).tolist()
    rows = {0, len(ms) - 1}
    for start, end in pairwise(edges):
        rows |= {start + int(ms[start:end].argmin()), start + int(ms[start:end].argmax())}
    return [(float(i[row]), float(ms[row])) for row in sorted(rows)]
