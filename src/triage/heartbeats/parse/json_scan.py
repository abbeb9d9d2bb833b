"""JSON objects inside log text: on one line among other words, or indented over many."""

import json
import re
from itertools import accumulate
from typing import Any, NamedTuple

LONGEST_LINE = 1 << 20
DEEPEST_NESTING = 64

_MOST_FAILURES = 8
_DECODER = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'\{\s*"')
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_BRACKET = re.compile(r"[][{}]")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "NaN", "inf": "Infinity"}
_PYTHON_WORD = re.compile(rf"(?<=[ \[-])(?:{'|'.join(_PYTHON_WORDS)})(?=[,\]}}])")
_TRAILING_COMMA = re.compile(r",(?=\s*\n\s*[\]}])")
_CONTINUATION = re.compile(
    r'\s*(?:["{}\]]|\[\s*(?:$|[-\d"\[\]{])'
    r"|(?:[-+.\deE]+|true|false|null|NaN|-?Infinity),?\s*$)"
)
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")


class Scan(NamedTuple):
    """The objects of a line, where the first starts and the last ends, and whether another was broken."""

    objects: list[dict[str, Any]]
    start: int
    end: int
    is_broken: bool


def is_too_deep(text: str) -> bool:
    if text.count("{") + text.count("[") <= DEEPEST_NESTING:
        return False
    return any(depth > DEEPEST_NESTING for depth in accumulate(_bracket_steps(text)))


def flat_object(line: str) -> dict[str, Any] | None:
    """A short cut for the usual line: one object with nothing around it and no other inside."""
    if line.rfind("{") != 0 or "[" in line:
        return None
    try:
        found: dict[str, Any]
        found, end = _DECODER.raw_decode(line)
    except ValueError:
        return None
    return found if end == len(line) else None


def scan_line(line: str) -> Scan:
    objects: list[dict[str, Any]] = []
    first = position = failures = 0
    while failures < _MOST_FAILURES and (match := _OBJECT_START.search(line, position)):
        start = match.start()
        try:
            found, position = _DECODER.raw_decode(line, start)
        except (ValueError, RecursionError):
            failures += 1
            position = start + 1
            continue
        # After a broken start, a value nested in the broken record must not pass for a record.
        if failures and "ev" not in found and line[:start].rstrip().endswith((":", ",", "[")):
            continue
        first = first if objects else start
        objects.append(found)
    return Scan(objects, first, position, failures > 0)


def python_dict_in(line: str) -> dict[str, Any] | None:
    """What `print(record)` gives, where the record holds only plain values."""
    if not may_hold_python_dict(line):
        return None
    scan = scan_line(python_as_json(line))
    return scan.objects[0] if scan.objects and not scan.is_broken else None


def may_hold_python_dict(line: str) -> bool:
    return "{'" in line and '"' not in line


def python_as_json(line: str) -> str:
    return _PYTHON_WORD.sub(lambda word: _PYTHON_WORDS[word[0]], line.replace("'", '"'))


class IndentedObject:
    """An object that a line ending in `{` has opened."""

    def __init__(self, opening: str, offset: int) -> None:
        self.opening = opening
        self.offset = offset
        # A launcher's tag or a CI's timestamp repeats on every line, apart from its digits.
        self._margin = opening.rstrip()[:-1].rstrip().translate(_DIGITS_TO_ZERO)
        self._lines = ["{"]
        self._length = 1
        self._depth = 1

    @staticmethod
    def is_opened_by(line: str) -> bool:
        return line.rstrip().endswith("{") and line.count("{") == 1

    @property
    def is_complete(self) -> bool:
        return self._depth <= 0

    @property
    def has_members(self) -> bool:
        return len(self._lines) > 1

    @property
    def is_too_long(self) -> bool:
        return self._length > LONGEST_LINE

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def take(self, line: str) -> bool:
        """Adds the line, unless it cannot belong to this object."""
        line = self._without_margin(line)
        is_first_member = line.lstrip().startswith(('"', "}"))
        if line.startswith("{") or not (_CONTINUATION.match(line) if self.has_members else is_first_member):
            return False
        self._length += len(line) + 1
        self._depth += sum(_bracket_steps(line))
        if not self.is_too_long:
            self._lines.append(line)
        return True

    def decode(self) -> dict[str, Any] | None:
        try:
            # An iteration on a line of its own is read by itself, and may leave a comma behind.
            found: dict[str, Any] = _DECODER.raw_decode(_TRAILING_COMMA.sub("", self.text))[0]
        except (ValueError, RecursionError):
            return None
        return found

    def _without_margin(self, line: str) -> str:
        if not self.has_members:
            # The opening line may say more than the margin, as in `[rank0]: receipt {`.
            shared = line.partition('"')[0].rstrip().translate(_DIGITS_TO_ZERO)
            self._margin = shared if self._margin.startswith(shared) else ""
        width = len(self._margin)
        if width and line[:width].translate(_DIGITS_TO_ZERO) == self._margin:
            return line[width:].removeprefix(" ")
        return line


def _bracket_steps(text: str) -> list[int]:
    return [1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(_STRING.sub("", text))]
