"""The named values in a run's progress lines: its losses, and a value that has turned to nan or inf for good.

Only the two ends of the output are searched, so a long log costs no more than a short one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from triage.heartbeats.parse.counters import QUOTED_CODE
from triage.heartbeats.parse.plain_text import LONGEST_PLAIN_LINE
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
_LOSS = re.compile(r"(?i)loss(?![_ ]?scale|less)|\b(?:trl|nll)\b")
_UNNAMED = re.compile(r"(?i)\d[a-z]?[:,|]? ([-+]?(?:nan|inf))\b")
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
        stop, output = source.size() if end is None else end, _Output(heartbeats, stream, source)
        first = last = output.values(max(start, stop - _WINDOW), stop, rb"(?i)loss|trl|nan|inf(?!o)")
        if stop - start > _WINDOW:
            first = output.values(start, start + _WINDOW, rb"(?i)loss|trl")
        for name in _lasting(last) if not_finite is None else ():
            began = _first_of_the_last(output, name, last[name], start)
            if began or _is_never_finite(name, last):
                not_finite = output.printed(name, began or first.get(name, last[name])[0])
                break
        if not losses and (loss := _main_loss(first)):
            losses = tuple(output.printed(loss, seen) for seen in first[loss][:_LOSSES_KEPT])
    return replace(heartbeats, losses=losses, not_finite=not_finite)


class _Output:
    """One stream, with the rows of the loop that lie in it."""

    def __init__(self, heartbeats: Heartbeats, stream: str, source: Source) -> None:
        self._source = source
        self._columns = [series.columns for series in heartbeats.series if series.stream == stream]

    def values(self, start: int, stop: int, hint: bytes = b"") -> dict[str, list[_Seen]]:
        """Reads the values of the loop's lines and of those with a loss, if `hint` is there at all."""
        data, values = self._source.read(start, stop - start), defaultdict[str, list[_Seen]](list)
        if not re.search(hint, data):
            return {}
        spans = ((rows.offset, rows.offset.searchsorted((start, stop))) for rows in self._columns)
        loop = {offset for offsets, (low, high) in spans for offset in offsets[low:high].tolist()}
        for raw in re.finditer(rb"[^\r\n]+", data):
            offset, text = start + raw.start(), raw[0][:LONGEST_PLAIN_LINE].decode(errors="replace")
            is_loss = _LOSS.search(text) and (text.startswith("{") or not QUOTED_CODE.search(text))
            if offset not in loop and not is_loss:
                continue
            line = one_line(text, LONGEST_PLAIN_LINE)
            pairs = _PAIR.findall(line)
            if offset in loop:
                # A table's row has its names only in the heading.
                unnamed = _UNNAMED.search(line)
                pairs.append(("", unnamed[1] if unnamed else "0"))
            for name, value in pairs:
                values[name].append(_Seen(offset, value.lower(), line))
        return dict(values)

    def printed(self, name: str, seen: _Seen) -> PrintedValue:
        """Adds the iteration of the loop's line that holds the value, or comes just before it."""
        places = ((rows, int(rows.offset.searchsorted(seen.offset, "right")) - 1) for rows in self._columns)
        before = [(int(rows.offset[row]), int(rows.i[row])) for rows, row in places if row >= 0]
        line = "" if seen.is_finite else one_line(seen.line, 160)
        return PrintedValue(name, seen.value, max(before)[1] if before else None, line)


def _lasting(values: Mapping[str, list[_Seen]]) -> Iterator[str]:
    """Yields the names whose last values are not finite, the most often printed loss first."""
    for name in sorted(values, key=lambda name: (not _LOSS.search(name), -len(values[name]), len(name))):
        last = values[name][-1 if _LOSS.search(name) else -_FEWEST_TO_LAST :]
        if len(values[name]) > 1 and not _UNSET.search(name) and not any(seen.is_finite for seen in last):
            yield name


def _first_of_the_last(output: _Output, name: str, latest: list[_Seen], start: int) -> _Seen | None:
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
        seen = output.values(middle, min(middle + _WINDOW, high)).get(name, [])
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
