"""The named values in a run's progress lines: its losses, and a value that has turned to nan or inf for good.

Only the two ends of the output are searched, so a long log costs no more than a short one.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from triage.heartbeats.parse.counters import QUOTED_CODE
from triage.heartbeats.parse.plain_text import LONGEST_PLAIN_LINE, match_plain
from triage.model.heartbeats import Heartbeats, PrintedValue
from triage.text.sanitize import one_line
from triage.text.source import Source

_WINDOW = 1 << 15
_LOSSES_KEPT = 16
# A loss scaler skips a step or two, and prints their norm as inf.
_FEWEST_TO_LAST = 3
_PAIR = re.compile(
    r"(?<![\w/@.-])((?:(?:train|val\w*|eval|test|best) )?[a-z][\w/@.-]{0,40})['\"]?\s?[:= ]\s*['\"]?"
    r"(?:tensor\(|np\.\w+\(|\[)?(-?\d*\.\d+(?:e[-+]?\d+)?|-?\d+(?![\w/:])|[-+]?(?:nan"
    r"|inf(?:inity)?)\b(?![ ]\w+ed\b))",
    re.IGNORECASE,
)
_LOSS = re.compile(r"(?i)loss(?![_ ]?scale|less)|^(?:trl|nll|cost)$")
# These start as inf or nan on purpose.
_UNSET = re.compile(r"(?i)best|min|max|prev|eta|remain|/s$|speed|rate")


class _Seen(NamedTuple):
    offset: int
    value: str
    line: str

    @property
    def is_finite(self) -> bool:
        return self.value[-1].isdigit()


def with_printed_values(
    heartbeats: Heartbeats, sources: Mapping[str, Source], start: int = 0, end: int | None = None
) -> Heartbeats:
    """Adds what the output between two offsets says of losses, and of a value that stayed nan or inf."""
    if not heartbeats.series:
        return heartbeats
    losses: tuple[PrintedValue, ...] = ()
    not_finite = None
    for stream, source in sources.items():
        stop = source.size() if end is None else end
        last = _values_in(source, max(start, stop - _WINDOW), stop, rb"(?i)loss|trl|nan|inf(?!o)")
        first = (
            last if stop - start <= _WINDOW else _values_in(source, start, start + _WINDOW, rb"(?i)loss|trl")
        )
        for name in _lasting(last) if not_finite is None else ():
            began = _first_of_the_last(source, name, last[name], start)
            if began or _is_never_finite(name, last):
                not_finite = _printed(heartbeats, stream, name, began or first.get(name, last[name])[0])
                break
        if not losses and (loss := _main_loss(first)):
            kept = first[loss][:_LOSSES_KEPT]
            losses = tuple(_printed(heartbeats, stream, loss, seen) for seen in kept)
    return replace(heartbeats, losses=losses, not_finite=not_finite)


def _values_in(source: Source, start: int, stop: int, hint: bytes) -> dict[str, list[_Seen]]:
    """Reads the pairs of a stretch, by name, if it holds `hint` at all."""
    data, values = source.read(start, stop - start), defaultdict[str, list[_Seen]](list)
    for raw in re.finditer(rb"[^\r\n]+", data) if re.search(hint, data) else ():
        line = one_line(raw[0][:LONGEST_PLAIN_LINE].decode(errors="replace"), LONGEST_PLAIN_LINE)
        if line.startswith("{") or not QUOTED_CODE.search(raw[0][:200].decode(errors="replace")):
            for name, value in _PAIR.findall(line):
                values[name].append(_Seen(start + raw.start(), value.lower(), line))
    return dict(values)


def _lasting(values: Mapping[str, list[_Seen]]) -> Iterator[str]:
    """Yields the names whose last values are not finite, losses first."""
    for name in sorted(values, key=lambda name: (not _LOSS.search(name), -len(values[name]))):
        seen, is_loss = values[name], _LOSS.search(name)
        is_on_progress_line = bool(match_plain(seen[-1].line, infers=True))
        if _UNSET.search(name) or not (is_on_progress_line or (is_loss and len(seen) > 1)):
            continue
        if not any(one.is_finite for one in seen[-1 if is_loss else -_FEWEST_TO_LAST :]):
            yield name


def _first_of_the_last(source: Source, name: str, latest: list[_Seen], start: int) -> _Seen | None:
    """Finds the value after the last finite one, if any was finite, by halving the output before `latest`."""
    low, high, seen = start, latest[0].offset, latest
    has_been_finite = False
    while True:
        finite = [at for at, one in enumerate(seen) if one.is_finite]
        if finite and finite[-1] + 1 < len(seen):
            return seen[finite[-1] + 1]
        if finite:
            has_been_finite = True
        elif seen:
            latest = seen
        if high <= low:
            return latest[0] if has_been_finite else None
        middle = max(low, (low + high - _WINDOW) // 2)
        seen = _values_in(source, middle, min(middle + _WINDOW, high), b"").get(name, [])
        if seen and seen[-1].is_finite:
            low = min(middle + _WINDOW, high)
        else:
            high = middle


def _is_never_finite(name: str, values: Mapping[str, list[_Seen]]) -> bool:
    """Tells a loss that is nan from the start from one that is not set yet, beside the real one."""
    others = (seen[-1] for other, seen in values.items() if _LOSS.search(other) and "best" not in other)
    return _LOSS.search(name) is not None and not any(seen.is_finite for seen in others)


def _main_loss(values: Mapping[str, list[_Seen]]) -> str | None:
    names = (name for name in values if _LOSS.search(name) and not _UNSET.search(name))
    return max(names, key=lambda name: len(values[name]), default=None)


def _printed(heartbeats: Heartbeats, stream: str, name: str, seen: _Seen) -> PrintedValue:
    """Adds the iteration of the loop's line that holds the value, or comes just before it."""
    rows = (
        (int(series.columns.offset[row]), int(series.columns.i[row]))
        for series in heartbeats.series
        if series.stream == stream
        and (row := int(np.searchsorted(series.columns.offset, seen.offset, "right")) - 1) >= 0
    )
    iteration = max(rows, default=(0, None))[1]
    return PrintedValue(name, seen.value, iteration, "" if seen.is_finite else one_line(seen.line, 160))
