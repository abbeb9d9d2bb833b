"""What a child's text gives away as it streams past: known runtime messages, and warnings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from triage.devices.messages import MESSAGES, MessageKind
from triage.text.sanitize import one_line

_NEEDLES = {text.encode(): meaning for text, meaning in MESSAGES.items()}
_ALARMS = (b"warn", b"error", b"critical", b"fatal")
_ALARM = re.compile(r"\b(?:[a-z]*warning|warn|[a-z]*error|critical|fatal)\b", re.IGNORECASE)
_DUMP_LINES = (
    b"Timeout (",
    b"Thread 0x",
    b"Current thread",
    b"Stack (",
    b"  File ",
    b"  ...",
    b"  <",
    b"  Garbage",
)
_LONGEST_LINE = 1 << 14
_QUOTED = 400
_FIRST_WARNINGS, _LAST_WARNINGS = 10, 20


@dataclass(frozen=True)
class ScanResult:
    """What one piece of a stream held."""

    # Anything but a dump from the script's own faulthandler timer, which fires in a hang too.
    has_output: bool = False
    lock_wait: str | None = None
    ends_in_lock_wait: bool = False


class OutputScanner:
    def __init__(self) -> None:
        # The latest line of each meaning: an exception comes after the log line, and says more.
        self.messages: dict[MessageKind, str] = {}
        self._warnings: dict[str, str] = {}
        self._unfinished: dict[str, bytes] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        """The first few and the last few kinds."""
        return tuple(self._warnings.values())

    def feed(self, stream: str, data: bytes) -> ScanResult:
        data = self._unfinished.get(stream, b"") + data
        whole, _, rest = data.rpartition(b"\n")
        self._unfinished[stream] = rest[-_LONGEST_LINE:]
        lock_wait = self._scan(whole)
        last_line = _text(whole.rstrip().rpartition(b"\n")[2])
        has_output = any(
            line.strip() and not line.startswith(_DUMP_LINES) for line in data.rsplit(b"\n", 200)
        )
        return ScanResult(has_output, lock_wait, lock_wait == last_line)

    def finish(self) -> None:
        for rest in self._unfinished.values():
            self._scan(rest)
        self._unfinished.clear()

    def _scan(self, lines: bytes) -> str | None:
        hits = ((lines.rfind(needle), meaning) for needle, meaning in _NEEDLES.items())
        found = {meaning: _line_at(lines, at) for at, meaning in sorted(hits) if at >= 0}
        self.messages.update(found)
        lowered = lines.lower()
        for start in sorted({start for alarm in _ALARMS for start in _lines_with(lowered, alarm)}):
            self._note_warning(_line_at(lines, start))
        return found.get("lock-wait")

    def _note_warning(self, line: str) -> None:
        if '{"' not in line and _ALARM.search(line):
            self._warnings.setdefault(re.sub(r"\d+", "", line), line)
            if len(self._warnings) > _FIRST_WARNINGS + _LAST_WARNINGS:
                del self._warnings[list(self._warnings)[_FIRST_WARNINGS]]


def _lines_with(data: bytes, needle: bytes) -> Iterator[int]:
    at = data.find(needle)
    while at >= 0:
        yield data.rfind(b"\n", 0, at) + 1
        end = data.find(b"\n", at)
        at = -1 if end < 0 else data.find(needle, end)


def _line_at(data: bytes, at: int) -> str:
    start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
    return _text(data[max(start, at - _QUOTED // 2) : len(data) if end < 0 else end])


def _text(line: bytes) -> str:
    return one_line(line[:_LONGEST_LINE].decode(errors="replace"), _QUOTED)
