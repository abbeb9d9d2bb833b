"""A chart's scale of time, and the labels along its edges."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triage.console.downsample import Floats, Window, round_step
from triage.console.styled_text import Line, Span
from triage.text.humanize import milliseconds

_LARGEST = 1e300
_LABEL_ROOM = 12
_ROWS_BETWEEN_LABELS = 3


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool

    @classmethod
    def over(cls, values: Floats, log: bool) -> Scale:
        usable = values[values > 0] if log else values[~np.isnan(values)]
        low, high = np.clip([usable.min(), usable.max()], -_LARGEST, _LARGEST) if len(usable) else (1.0, 1.0)
        if math.isclose(low, high):
            low, high = (low - abs(low) / 10, high + abs(high) / 10) if low else (0.0, 1.0)
        return cls(float(low), float(high), log)

    def share(self, values: Floats) -> Floats:
        """From 0 to 1. On a log scale, a time of zero lies on the floor."""
        values = np.clip(values, self.low, self.high)
        low, high = (math.log(self.low), math.log(self.high)) if self.log else (self.low, self.high)
        return np.clip(((np.log(values) if self.log else values) - low) / (high - low), 0, 1)

    def value(self, share: float) -> float:
        if self.log:
            return math.exp(math.log(self.low) * (1 - share) + math.log(self.high) * share)
        return self.low * (1 - share) + self.high * share


def with_labels(rows: Sequence[Line], text_at: Callable[[float], str], width: int) -> list[Line]:
    """`text_at` takes a share of the height."""
    last = len(rows) - 1
    lines: list[Line] = []
    for y, row in enumerate(rows):
        is_labelled = y in (0, last) or (y % _ROWS_BETWEEN_LABELS == 0 and last - y > 1)
        text = text_at(1 - y / max(last, 1)) if is_labelled else ""
        if len(text) >= width:
            text = f"{float(text):.0e}".replace("e+0", "e").replace("e-0", "e-")[: width - 1]
        lines.append([Span(text.rjust(width - 1), "dim"), Span("┤" if is_labelled else "│", "faint"), *row])
    return lines


def iteration_axis(window: Window, width: int, signs: Mapping[int, Span]) -> Line:
    step = round_step(window.length / max(width // (len(str(window.last)) + 5), 1))
    ticks = range(-(-window.first // step) * step, window.last + 1, step)
    return _axis({window.column(tick, width): str(tick) for tick in (*ticks, window.last)}, width, signs)


def time_axis(scale: Scale, width: int) -> Line:
    count = max(width // _LABEL_ROOM, 1)
    shares = [step / count for step in range(count + 1)]
    return _axis({round(at * (width - 1)): f"{milliseconds(scale.value(at))} ms" for at in shares}, width, {})


def _axis(labels: Mapping[int, str], width: int, signs: Mapping[int, Span]) -> Line:
    """A label is left out where it would touch a sign or another label."""
    placed, taken = dict(signs), set(signs)
    for cell, text in labels.items():
        start = min(max(cell - len(text) // 2, 0), width - len(text))
        if start >= 0 and taken.isdisjoint(range(start - 1, start + len(text) + 1)):
            placed[start] = Span(text, "dim")
            taken.update(range(start, start + len(text)))
    line, end = [], 0
    for start, span in sorted(placed.items()):
        line += [Span(" " * (start - end)), span]
        end = start + len(span.text)
    return line
