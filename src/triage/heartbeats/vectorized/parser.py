"""The fast path: many lines at once, with no Python object for a line.

Lines of one length are the rows of a matrix. Those that fit a known template are read by column, and only
the rest go through the general path. A template's own example is among the rest, so the general
path sees the first of every kind.
"""

from collections import Counter, defaultdict

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.line import LineParser
from triage.heartbeats.rows import Confidence, Rows, SeriesKey
from triage.heartbeats.vectorized.infer_template import infer_template
from triage.heartbeats.vectorized.sampler import Focus, Sampler
from triage.heartbeats.vectorized.template import Lines, LineTemplate

Indices = NDArray[np.intp]

_LONGEST_TEMPLATE = 1024
# Fewer lines than this are read sooner one by one.
_FEWEST_LINES = 16
_FEWEST_TO_LEARN_FROM = 48
_MOST_TEMPLATES_PER_LENGTH = 24
_MOST_FAILED_ATTEMPTS = 3
_SCRATCH_PER_BYTE = 8
# The states of a line. Chatter needs no more reading, unless it lies inside an indented object.
_UNREAD, _READ, _CHATTER = range(3)


class BulkParser:
    def __init__(self, general: LineParser, overrides: Overrides) -> None:
        self._general = general
        # What the user's keys or pattern make of plain text cannot be foreseen from one line.
        self._reads_plain = not overrides.maps
        self._has_templates = overrides.pattern is None
        self._templates: dict[int, list[LineTemplate]] = defaultdict(list)
        # By length: in how many pieces there was no template to be found. It is then tried ever more seldom.
        self._misses: Counter[int] = Counter()
        self._sampler = Sampler(overrides)

    def forget_templates(self) -> None:
        self._templates.clear()

    def parse(self, data: bytes, offset: int, parts: dict[SeriesKey, list[Rows]], focus: Focus) -> None:
        """`data` is whole lines. Rows go to `parts`, and all else to the general parser."""
        _keep_freed_memory(_SCRATCH_PER_BYTE * len(data))
        buffer = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(buffer == ord("\n"))
        starts = np.concatenate(([0], ends[:-1] + 1))
        lengths = ends - starts
        states = np.where(lengths > 0, np.uint8(_UNREAD), np.uint8(_READ))
        for length, members in _by_length(lengths) if self._has_templates else ():
            windows = as_strided(buffer, (len(buffer) - length + 1, length), (1, 1), writeable=False)
            states[members] = self._read_alike(windows[starts[members]], starts[members] + offset, parts)
        unread = np.flatnonzero(states == _UNREAD)
        states[unread[~self._sampler.wanted(data, starts[unread], ends[unread], focus)]] = _CHATTER
        self._parse_rest(data, offset, starts, ends, states)

    def _read_alike(
        self, lines: Lines, offsets: Indices, parts: dict[SeriesKey, list[Rows]]
    ) -> NDArray[np.uint8]:
        """Reads the lines, all of one length, that fit some template, and returns the state of each."""
        length = lines.shape[1]
        known, misses = self._templates[length], self._misses[length]
        states, waiting = np.full(len(lines), _UNREAD, np.uint8), np.arange(len(lines))
        untried = known[::-1]
        attempts = _MOST_FAILED_ATTEMPTS if misses.bit_count() <= 1 or misses % 64 == 0 else 0
        counts: Counter[LineTemplate] = Counter()
        while len(waiting) and (untried or (attempts and len(waiting) >= _FEWEST_TO_LEARN_FROM)):
            is_new = not untried
            template = self._inferred(lines[0]) if is_new else untried.pop()
            if is_new:
                lines, waiting = lines[1:], waiting[1:]
            fits = template.matches(lines) if template else np.zeros(0, bool)
            count = np.count_nonzero(fits)
            if template and count:
                counts[template] = int(count)
                fitting = lines if count == len(lines) else lines[fits]
                for reader in template.readers:
                    for key, rows in reader.read(fitting, offsets[waiting[fits]]):
                        parts[key].append(rows)
                states[waiting[fits]] = _READ if template.is_iteration else _CHATTER
                lines, waiting = lines[~fits], waiting[~fits]
            if is_new and template and count >= _FEWEST_LINES:
                known[:] = [*known[: _MOST_TEMPLATES_PER_LENGTH - 1], template]
                misses = 0
            elif is_new:
                attempts -= 1
        # The commonest first, since each leaves fewer lines for the next.
        known.sort(key=counts.__getitem__, reverse=True)
        self._misses[length] = misses + 1 if len(waiting) >= _FEWEST_TO_LEARN_FROM else 0
        return states

    def _inferred(self, line: NDArray[np.uint8]) -> LineTemplate | None:
        template = infer_template(line.tobytes(), self._general, self._reads_plain)
        schemas = [reader.schema for reader in template.readers] if template else []
        # The first rows of what may be a table are kept whole, which only the general path does.
        is_table = any(
            each.confidence == Confidence.TABULAR and self._general.has_room_for(each) for each in schemas
        )
        return None if is_table else template

    def _parse_rest(
        self, data: bytes, offset: int, starts: Indices, ends: Indices, states: NDArray[np.uint8]
    ) -> None:
        general, wanted = self._general, np.flatnonzero(states == _UNREAD)
        spans = zip(starts[wanted].tolist(), ends[wanted].tolist(), strict=True)
        upcoming = 0
        for line, (start, end) in zip([*wanted.tolist(), len(starts)], [*spans, (0, 0)], strict=True):
            while upcoming < line and general.is_inside_object:
                if states[upcoming] == _CHATTER:
                    at = int(starts[upcoming])
                    general.offer_to_object(data[at : ends[upcoming]], offset + at)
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
