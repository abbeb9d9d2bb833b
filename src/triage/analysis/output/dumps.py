"""Stacks that py-spy and pytest-timeout print."""

import re

from triage.model.stacks import Frame, Stack, ThreadStack
from triage.text.margins import without_margin
from triage.text.sanitize import printable

_PY_SPY_PROCESS = re.compile(r"(?m)^Process (\d{1,9}): .*\nPython v")
_PY_SPY_THREAD = re.compile(r'(?m)^Thread (\w+) \([\w+]+\)(?:: "(.*)")?\n((?: {4}.*\n?)*)')
_PY_SPY_FRAME = re.compile(r"(?m)^ {4}(?P<function>\S.*) \((?P<file>.+\.py|<.+>):(?P<line>\d{1,9})\)$")
_TIMEOUT_THREAD = re.compile(r"(?m)^~+ Stack of (.*) \((\d+)\) ~+\n((?: .*\n)*)")
_PYTHON_FRAME = re.compile(r'(?m)^ *File "(?P<file>.*)", line (?P<line>\d{1,9}), in (?P<function>.*)$')
_TIMEOUT_FAILURE = re.compile(r"(?m)^(?:E +)?Failed: Timeout .*$")
_FAILURE_TITLE = re.compile(r"(?m)^_{2,} \S.* _{2,}$")
# In pytest's long style an entry's place follows its source, whose `def` gives the function.
_PYTEST_ENTRY = re.compile(
    r"(?m)^(?: +(?:async )?def (?P<defined>\w+)\(.*"
    r"|(?P<file>\S+\.py):(?P<line>\d{1,9}):(?: in (?P<function>\S+)| \w+| ?))$"
)


def py_spy_dumps(text: str) -> list[Stack]:
    text = _untagged(text)
    starts = list(_PY_SPY_PROCESS.finditer(text))
    stacks = []
    for start, stop in zip(starts, [*(each.start() for each in starts[1:]), len(text)], strict=False):
        found = list(_PY_SPY_THREAD.finditer(text, start.start(), stop))
        threads = [
            ThreadStack(_frames(_PY_SPY_FRAME, each[3]), each[1], each[2], each[2] == "MainThread")
            for each in found
        ]
        if threads:
            threads.sort(key=lambda thread: not thread.main)
            stacks.append(
                Stack(tuple(threads), int(start[1]), raw=text[start.start() : found[-1].end()].rstrip())
            )
    return stacks


def pytest_timeout_dump(text: str) -> Stack | None:
    """Its thread method prints every stack. Its signal method fails the test with a traceback."""
    text = _untagged(text)
    found = list(_TIMEOUT_THREAD.finditer(text))
    threads = [
        ThreadStack(_frames(_PYTHON_FRAME, each[3])[::-1], each[2], each[1], each[1] == "MainThread")
        for each in found
    ]
    raw = text[found[0].start() : found[-1].end()] if found else ""
    if failure := _TIMEOUT_FAILURE.search(text):
        start = max((title.start() for title in _FAILURE_TITLE.finditer(text, 0, failure.start())), default=0)
        raw = text[start : failure.end()] + "\n".join(text[failure.end() :].split("\n", 3)[:3])
        threads.insert(0, ThreadStack((_frames(_PYTHON_FRAME, raw) or _pytest_frames(raw))[::-1], main=True))
    threads = sorted(
        (thread for thread in threads if thread.frames and not thread.is_agent),
        key=lambda thread: not thread.main,
    )
    return Stack(tuple(threads), header="pytest-timeout", raw=raw.rstrip()) if threads else None


def _untagged(text: str) -> str:
    return "\n".join(without_margin(line[:2000]) for line in printable(text).split("\n"))


def _frames(pattern: re.Pattern[str], text: str) -> tuple[Frame, ...]:
    return tuple(Frame(each["file"], int(each["line"]), each["function"]) for each in pattern.finditer(text))


def _pytest_frames(text: str) -> tuple[Frame, ...]:
    frames, defined = [], None
    for entry in _PYTEST_ENTRY.finditer(text):
        if entry["file"]:
            frames.append(Frame(entry["file"], int(entry["line"]), entry["function"] or defined or "?"))
        defined = None if entry["file"] else defined or entry["defined"]
    return tuple(frames)
