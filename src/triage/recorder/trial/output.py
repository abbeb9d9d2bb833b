"""A running trial's output, read in turns that are short enough to keep a deadline under any flood."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from triage.analysis.output.scanner import OutputScanner, ScanResult
from triage.heartbeats.overrides import parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model.heartbeats import Heartbeats
from triage.model.plan import Plan
from triage.session.layout import HEARTBEATS, STDERR, STDOUT, STREAMS, TESTS
from triage.text.sanitize import ESCAPE_SEQUENCE, one_line
from triage.text.source import FileSource

_PIECE = 1 << 18
_TAIL_BYTES = 1 << 18
_READ_SECONDS, _SCAN_SECONDS = 0.25, 0.05
# With this much unread, the child writes faster than every line can be parsed.
_FLOOD_BYTES = 1 << 20


class TrialOutput:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self.scanner = OutputScanner()
        self._sources = {name: FileSource(folder / name) for name in (*STREAMS, TESTS)}
        streams = {name: self._sources[name] for name in STREAMS}
        self._reader = HeartbeatReader(streams, parse_overrides(plan.map, plan.pattern))
        self._scanned = dict.fromkeys(self._sources, 0)
        self._sizes = dict.fromkeys(STREAMS, 0)
        self._ends: dict[str, int] = {}
        # How much of each stream is known to have come before the last progress.
        self._before_read, self._before_progress = dict(self._scanned), dict(self._scanned)

    @property
    def heartbeats(self) -> Heartbeats:
        return self._reader.snapshot()

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read

    @property
    def bytes_written(self) -> int:
        return self._reader.bytes_total

    @property
    def is_behind(self) -> bool:
        return self.bytes_read < self.bytes_written

    def read(self) -> list[ScanResult]:
        deadline = time.monotonic() + _READ_SECONDS
        self._before_read = dict(self._scanned)
        self._reader.poll(0)
        while self.is_behind and self._reader.poll(_PIECE, self._is_flood) and time.monotonic() < deadline:
            pass
        self._read_tests()
        return self._scan(time.monotonic() + _SCAN_SECONDS)

    def mark_end(self) -> None:
        """What the trial writes from here on is its answer to our signals."""
        self._scan(float("inf"))
        self._ends = dict(self._scanned)

    def finish(self) -> None:
        self._read_tests()
        self._scan(float("inf"))
        self.scanner.finish()
        self._reader.poll(0)
        self._reader.finish(self._is_flood)

    def lines_after_end(self) -> dict[str, int]:
        """By stream, those that began after `mark_end`."""
        counts = {name: self._lines_from(name, self._ends[name]) for name in (STDOUT, STDERR) if self._ends}
        return {name: count for name, count in counts.items() if count}

    def tail(self, stream: str) -> str:
        end = self._ends.get(stream, self._sources[stream].size())
        start = max(end - _TAIL_BYTES, 0)
        return self._sources[stream].read(start, end - start).decode(errors="replace")

    def between(self, starts: Sequence[int], ends: Sequence[int]) -> str:
        """Return the end of what stdout and stderr hold between two offsets each."""
        ranges = zip((STDOUT, STDERR), starts, ends, strict=False)
        tails = ((name, max(start, end - _TAIL_BYTES, 0), end) for name, start, end in ranges if start < end)
        data = b"\n".join(self._sources[name].read(start, end - start) for name, start, end in tails)
        return data.decode(errors="replace")

    def mark_progress(self) -> None:
        """Notes that the latest `read` brought progress."""
        self._before_progress = self._before_read

    def around_last_progress(self) -> tuple[str, str]:
        """Returns the text of both streams just before the last progress, and all after it."""
        before, after = [], []
        for stream in (STDOUT, STDERR):
            source, end = self._sources[stream], self._ends.get(stream, self._sources[stream].size())
            loops = (series for series in self.heartbeats.series if series.stream == stream)
            last_row = max((int(row) for series in loops for row in series.columns.offset[-1:]), default=0)
            at = min(max(self._before_progress[stream], last_row, end - _TAIL_BYTES), end)
            start = max(at - _TAIL_BYTES // 8, 0)
            before.append(source.read(start, at - start))
            after.append(source.read(at, end - at))
        return b"\n".join(before).decode(errors="replace"), b"\n".join(after).decode(errors="replace")

    def first_match(self, patterns: tuple[str, ...]) -> str | None:
        searches = [re.compile(pattern).search for pattern in patterns]
        lines = (line for stream in (STDOUT, STDERR) for line in self._lines(stream)) if patterns else ()
        return next((one_line(line, 300) for line in lines if any(search(line) for search in searches)), None)

    @property
    def _is_flood(self) -> bool:
        return self.bytes_written - self.bytes_read > _FLOOD_BYTES

    def _lines(self, stream: str) -> Iterator[str]:
        source, offset = self._sources[stream], 0
        end = self._ends.get(stream, source.size())
        while data := source.read(offset, min(_PIECE, end - offset)):
            whole = data[: data.rfind(b"\n") + 1] if len(data) == _PIECE and b"\n" in data else data
            offset += len(whole)
            yield from ESCAPE_SEQUENCE.sub("", whole.decode(errors="replace")).splitlines()

    def _lines_from(self, stream: str, start: int) -> int:
        """Each line that begins there or later follows a newline, but for the stream's first."""
        source = self._sources[stream]
        end = source.size() - 1
        pieces = (source.read(at, min(_PIECE, end - at)) for at in range(max(start - 1, 0), end, _PIECE))
        return sum(piece.count(b"\n") for piece in pieces) + (start == 0 <= end)

    def _read_tests(self) -> None:
        source, start = self._sources[TESTS], self._scanned[TESTS]
        if not self._ends and (size := source.size()) > start:
            lines = source.read(start, size - start).rpartition(b"\n")[0]
            self._scanned[TESTS] += len(lines) + 1 if lines else 0
            self.scanner.tests.feed_plugin(lines.decode(errors="replace"))

    def _scan(self, deadline: float) -> list[ScanResult]:
        scans = []
        for stream in STREAMS:
            source, earlier = self._sources[stream], self._sizes[stream]
            size = self._sizes[stream] = source.size()
            while stream != HEARTBEATS and self._scanned[stream] < size:
                data = source.read(self._scanned[stream], min(_PIECE, size - self._scanned[stream]))
                self._scanned[stream] += len(data)
                scans.append(self.scanner.feed(stream, data))
                if not data or time.monotonic() > deadline:
                    break
            if size > earlier and self._scanned[stream] < size:
                scans.append(ScanResult(has_output=True))
        return scans
