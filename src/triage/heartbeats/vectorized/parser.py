"""The fast path: many lines at once, with no Python object for a line.

Lines of one length are the rows of a matrix. Those that fit a known template are read by column, and only
the rest go through the general path. A template's own example is among the rest, so the general
path sees the first of every kind.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.json_scan import LONGEST_LINE
from triage.heartbeats.parse.line import LineParser
from triage.heartbeats.parse.plain_text import HINTS
from triage.heartbeats.rows import Confidence, Rows, SeriesKey
from triage.heartbeats.vectorized.infer_template import infer_template
from triage.heartbeats.vectorized.template import Lines, LineTemplate

Indices = NDArray[np.intp]

_LONGEST_TEMPLATE = 1024
# Fewer lines than this are read sooner one by one.
_FEWEST_LINES = 16
_FEWEST_TO_LEARN_FROM = 48
_MOST_TEMPLATES_PER_LENGTH = 12
_MOST_FAILED_ATTEMPTS = 3
_SCRATCH_PER_BYTE = 8


class BulkParser:
    def __init__(self, general: LineParser, overrides: Overrides) -> None:
        self._general = general
        # What the user's keys make of plain text cannot be foreseen from one line.
        self._reads_plain = not overrides.maps
        self._templates: dict[int, list[LineTemplate]] = defaultdict(list)

    def parse(self, data: bytes, offset: int, parts: dict[SeriesKey, list[Rows]]) -> None:
        """`data` is whole lines. Rows go to `parts`, and all else to the general parser."""
        _keep_freed_memory(_SCRATCH_PER_BYTE * len(data))
        buffer = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(buffer == ord("\n"))
        starts = np.concatenate(([0], ends[:-1] + 1))
        lengths = ends - starts
        is_left = lengths > 0
        is_chatter = self._find_chatter(data, buffer, ends, lengths)
        for length, members in _by_length(np.where(is_chatter, 0, lengths)):
            windows = as_strided(buffer, (len(buffer) - length + 1, length), (1, 1), writeable=False)
            taken = self._read_alike(windows[starts[members]], starts[members] + offset, parts)
            is_left[members[taken]] = False
        self._parse_rest(data, offset, starts[is_left], ends[is_left], is_chatter[is_left])

    def _find_chatter(self, data: bytes, buffer: Lines, ends: Indices, lengths: Indices) -> NDArray[np.bool_]:
        """Lines that cannot start a record. Looking for them pays only when they are many."""
        is_chatter = np.zeros(len(ends), bool)
        if not self._reads_plain or _hinted_share(data) > 0.75:
            return is_chatter
        is_chatter[lengths <= LONGEST_LINE] = True
        is_chatter[np.searchsorted(ends, np.flatnonzero(buffer == ord("{")))] = False
        is_chatter[np.searchsorted(ends, _places_of_words(data.lower()))] = False
        return is_chatter

    def _read_alike(
        self, lines: Lines, offsets: Indices, parts: dict[SeriesKey, list[Rows]]
    ) -> NDArray[np.bool_]:
        """Reads the lines, all of one length, that fit some template, and says which those were."""
        known = self._templates[lines.shape[1]]
        is_taken = np.zeros(len(lines), bool)
        waiting = np.arange(len(lines))
        untried, failed_attempts = known[::-1], 0
        while (
            len(waiting) >= (1 if untried else _FEWEST_TO_LEARN_FROM)
            and failed_attempts < _MOST_FAILED_ATTEMPTS
        ):
            is_new = not untried
            if is_new:
                template = infer_template(lines[0].tobytes(), self._general.schemas, self._reads_plain)
                lines, waiting = lines[1:], waiting[1:]
                if (
                    template
                    and template.schema.confidence == Confidence.TABULAR
                    and self._general.has_room_for(template.schema)
                ):
                    break
            else:
                template = untried.pop()
            fits = template.matches(lines) if template else np.zeros(0, bool)
            count = np.count_nonzero(fits)
            if template and count:
                for key, rows in template.read(
                    lines if count == len(lines) else lines[fits], offsets[waiting[fits]]
                ):
                    parts[key].append(rows)
                is_taken[waiting[fits]] = True
                lines, waiting = lines[~fits], waiting[~fits]
            if is_new and template and count >= _FEWEST_LINES:
                known[:] = [*known[1 - _MOST_TEMPLATES_PER_LENGTH :], template]
            elif is_new:
                failed_attempts += 1
        return is_taken

    def _parse_rest(
        self, data: bytes, offset: int, starts: Indices, ends: Indices, is_chatter: NDArray[np.bool_]
    ) -> None:
        general = self._general
        wanted = np.flatnonzero(~is_chatter)
        spans = zip(starts[wanted].tolist(), ends[wanted].tolist(), strict=True)
        upcoming = 0
        for line, (start, end) in zip([*wanted.tolist(), len(starts)], [*spans, (0, 0)], strict=True):
            # Inside an indented object, even chatter may be a part of it.
            while upcoming < line and general.is_inside_object:
                general.parse(data[starts[upcoming] : ends[upcoming]], offset + int(starts[upcoming]))
                upcoming += 1
            if start < end:
                general.parse(data[start:end], offset + start)
            upcoming = line + 1


def _keep_freed_memory(size: int) -> None:
    """glibc hands back to the kernel whatever exceeds twice the largest block that it has seen freed.

    Without this block, which is never touched, every piece pays for the pages of its arrays again.
    """
    np.empty(size, np.uint8)


def _by_length(lengths: Indices) -> list[tuple[int, Indices]]:
    short = np.where(lengths > _LONGEST_TEMPLATE, 0, lengths).astype(np.uint16)
    order, counts = np.argsort(short, kind="stable"), np.bincount(short)
    ends = np.cumsum(counts)
    common = np.flatnonzero(counts >= _FEWEST_LINES).tolist()
    return [(length, order[ends[length] - counts[length] : ends[length]]) for length in common if length]


def _hinted_share(data: bytes) -> float:
    """Judged by the first lines, which is enough to choose the quicker way."""
    sample = [line for line in data[:4096].lower().split(b"\n") if line]
    return sum(any(hint in line for hint in HINTS) for line in sample) / max(len(sample), 1)


def _places_of_words(lowered: bytes) -> list[int]:
    places = []
    for word in HINTS[1:]:
        at = lowered.find(word)
        while at >= 0:
            places.append(at)
            at = lowered.find(word, at + 1)
    return places
