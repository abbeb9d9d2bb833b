"""One stream's bytes, cut anywhere, into iterations and other objects."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.json_scan import LONGEST_LINE
from triage.heartbeats.parse.line import JsonObject, LineParser
from triage.heartbeats.rows import Rows, SeriesKey, in_stream_order, rows_from
from triage.heartbeats.vectorized.parser import BulkParser

_FEWEST_BULK_BYTES = 4096


class Batch(NamedTuple):
    """What some bytes completed. Series come in the order of their first rows."""

    rows: dict[SeriesKey, Rows]
    found: list[JsonObject]


class StreamParser:
    def __init__(self, overrides: Overrides) -> None:
        self.lines = LineParser(overrides)
        # What the user's pattern makes of a line cannot be foreseen from another line.
        self._bulk = None if overrides.pattern else BulkParser(self.lines, overrides)
        self._fed = 0
        self._unfinished = b""
        self._is_skipping = False

    def feed(self, data: bytes) -> Batch:
        # A carriage return ends a line too. Swapping it byte for byte keeps every offset true.
        data = self._unfinished + data.replace(b"\r", b"\n")
        offset = self._fed - len(self._unfinished)
        self._fed = offset + len(data)
        start = data.find(b"\n") + 1 if self._is_skipping else 0
        if self._is_skipping and start == 0:
            return Batch({}, [])
        end = data.rfind(b"\n") + 1
        batch = self._parse(data[start:end], offset + start)
        self._unfinished = data[end:]
        self._is_skipping = len(self._unfinished) > LONGEST_LINE
        if self._is_skipping:
            self.lines.skip_long_line(self._unfinished)
            self._unfinished = b""
        return batch

    def finish(self) -> Batch:
        last_line, self._unfinished = self._unfinished, b""
        batch = self._parse(last_line + b"\n", self._fed - len(last_line))
        self.lines.finish()
        return batch

    def _parse(self, data: bytes, offset: int) -> Batch:
        parts: dict[SeriesKey, list[Rows]] = defaultdict(list)
        if self._bulk and len(data) >= _FEWEST_BULK_BYTES:
            self._bulk.parse(data, offset, parts)
        else:
            for line in data.split(b"\n"):
                if line:
                    self.lines.parse(line, offset)
                offset += len(line) + 1
        for key, (offsets, iterations) in self.lines.iterations.items():
            parts[key].append(rows_from(offsets, iterations))
        self.lines.iterations.clear()
        found, self.lines.found = self.lines.found, []
        rows = [(key, in_stream_order(pieces)) for key, pieces in parts.items()]
        if len(rows) > 1:
            rows.sort(key=lambda item: item[1].offset[0])
        return Batch(dict(rows), found)
