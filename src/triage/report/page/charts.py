"""Latency against iteration, and the picture of a chart block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from triage.analysis.answer.summary import Summary
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Chart, Point
from triage.model.heartbeats import Series
from triage.model.trial_stats import series_name
from triage.report.page.markup import Markup
from triage.report.page.plot import Curve, axis, plot
from triage.report.wording import verdict_word

_MOST_CASES = 8
_MOST_TRIALS_PER_ARM = 12
_MOST_DOTS = 24
_STRETCHES = 300
_LARGEST = 1e15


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
    for case, curves in list(by_case.items())[:_MOST_CASES]:
        iterations, values = zip(*(point for curve in curves for point in curve.points), strict=True)
        which = (
            f"at most {_MOST_TRIALS_PER_ARM} trials of an arm, failures first" if thinned else "each trial"
        )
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
