"""What a child's text gives away as it streams past: known runtime messages, and warnings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from triage.analysis.output.tests_log import TestProgress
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
_DIGITS = b"0123456789"
# Text before a message that shows it to be denied, quoted or a line of source.
_NOT_MEANT = re.compile(
    rb"(?i)(?:\b(?:no|not|never|without|if|avoid|expected)\s+(?:\w+\s+){0,2}|(?:print|raise|assert)\b.*[\"'])$"
)
_MOST_DENIALS = 8
# Of a flood of warnings, only so many of each piece are looked at.
_MOST_WARNINGS_A_PIECE = 200
# A clock and a time waited, which change while a line says the same.
_TIMES = re.compile(rb"[\d/T-]*\d:\d\d:\d\d[.,\d]*|\d{10}[.\d]*|(?<=for |ter )[\d.]+ ?(?:s|sec|min)")
_BLANKED_BAR = b"   \r"


@dataclass(frozen=True)
class ScanResult:
    """What one piece of a stream held."""

    # Anything but one line over again, or a dump from the script's own timer. A hang prints those too.
    has_output: bool = False
    lock_wait: str | None = None
    ends_in_lock_wait: bool = False
    # Whether a progress bar was last wiped out or drawn. None if neither happened.
    is_bar_cleared: bool | None = None


class OutputScanner:
    def __init__(self) -> None:
        # The latest line of each meaning: an exception comes after the log line, and says more.
        self.messages: dict[MessageKind, str] = {}
        self.tests = TestProgress()
        self._warnings: dict[str, str] = {}
        self._unfinished: dict[str, bytes] = {}
        self._last_said: dict[str, bytes] = {}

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
        # `print` writes each argument by itself, so a piece may end after the clock that begins a line.
        pieces = (whole if _TIMES.fullmatch(rest[:_QUOTED].strip(b"[] ")) else data).rsplit(b"\n", 200)
        lines = [line for line in pieces if line.strip() and not line.startswith(_DUMP_LINES)]
        said = {_TIMES.sub(b"", line[-_QUOTED:]) for line in lines}
        has_output = len(said) > 1 or not said <= {self._last_said.get(stream)}
        if whole and len(said) == 1:
            self._last_said[stream] = said.pop()
        cleared, drawn = data.rfind(_BLANKED_BAR), data.rfind(b"%|")
        is_cleared = cleared > drawn and data[data.rfind(b"\r", 0, cleared) + 1 : cleared].isspace()
        return ScanResult(
            has_output, lock_wait, lock_wait == last_line, is_cleared if cleared != drawn else None
        )

    def finish(self) -> None:
        for rest in self._unfinished.values():
            self._scan(rest)
        self._unfinished.clear()

    def _scan(self, lines: bytes) -> str | None:
        # Most of a flood is a few lines over and over, but for their digits.
        bare = lines.translate(None, _DIGITS).split(b"\n")
        distinct = dict.fromkeys(bare)
        text = b"\n".join(distinct)
        hits = ((_last_meant(lines, needle), kind) for needle, kind in _NEEDLES.items() if needle in text)
        found = {kind: _line_at(lines, at) for at, kind in sorted(hits) if at >= 0}
        self.messages.update(found)
        if b"[ RUN " in text or b"  OK ]" in text or b"[  FAILED  ]" in text:
            self.tests.feed_output(lines.decode(errors="replace"))
        lowered = text.lower()
        starts = {
            start
            for alarm in _ALARMS
            for start in islice(_lines_with(lowered, alarm), _MOST_WARNINGS_A_PIECE)
        }
        whole = lines.split(b"\n") if starts else []
        for start in sorted(starts):
            end = text.find(b"\n", start)
            self._note_warning(_line_at(whole[bare.index(text[start : end if end >= 0 else None])], 0))
        return found.get("lock-wait")

    def _note_warning(self, line: str) -> None:
        if '{"' not in line and _ALARM.search(line):
            self._warnings.setdefault(re.sub(r"\d+", "", line), line)
            if len(self._warnings) > _FIRST_WARNINGS + _LAST_WARNINGS:
                del self._warnings[list(self._warnings)[_FIRST_WARNINGS]]


def _last_meant(data: bytes, needle: bytes) -> int:
    at = len(data)
    for _ in range(_MOST_DENIALS):
        at = data.rfind(needle, 0, at)
        if at < 0 or not _NOT_MEANT.search(data[max(data.rfind(b"\n", 0, at) + 1, at - 200) : at]):
            return at
    return -1


def _lines_with(data: bytes, needle: bytes) -> Iterator[int]:
    at = data.find(needle)
    while at >= 0:
        yield data.rfind(b"\n", 0, at) + 1
        end = data.find(b"\n", at)
        at = -1 if end < 0 else data.find(needle, end)


def _line_at(data: bytes, at: int) -> str:
    start, end = max(data.rfind(b"\n", 0, at), data.rfind(b"\r", 0, at)) + 1, data.find(b"\n", at)
    return _text(data[max(start, at - _QUOTED // 2) : len(data) if end < 0 else end])


def _text(line: bytes) -> str:
    return one_line(line[:_LONGEST_LINE].decode(errors="replace"), _QUOTED)
