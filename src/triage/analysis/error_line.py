"""The one line of a child's output that says why it ended."""

from __future__ import annotations

import re

from triage.text.sanitize import one_line, printable

_QUOTED = 300
_TAG = re.compile(r"^\[(?:rank|default)\d+\]: ?")
_NOISE = re.compile(
    r"\s*(?:--- |backtrace:|nanobind: | ?- leaked|- \.\.\. skipped|See https://nanobind|Extension modules:"
    r"|File \"|Thread 0x|Current thread|Timeout \(|Stack \(|Config\{|[-=~^*]+$|\{.*\}$)"
    r"|.*\| (?:DEBUG|INFO|info|debug) +\|"
)
_PYTEST_SUMMARY = re.compile(r"(?m)^=* ?((?:\d+ \w+(?:, )?)+|no tests ran) in \d[\d.]*s\b.*$")


def decisive_line(stderr: str, stdout: str) -> str | None:
    """The last exception's message, else a test runner's failure, else the last line that says something."""
    errors, output = _lines(stderr), _lines(stdout)
    failed_tests = (line for line in output if line.startswith(("FAILED ", "ERROR ")))
    said = (
        line for line in (*reversed(errors), *reversed(output)) if line.strip() and not _NOISE.match(line)
    )
    line = exception_in(stderr) or next(failed_tests, None) or exception_in(stdout) or next(said, None)
    return line and one_line(line, _QUOTED)


def exception_in(text: str) -> str | None:
    lines = _lines(text)
    for at in reversed(range(len(lines))):
        if lines[at].lstrip().startswith("what():"):
            return _message(lines, at)
        if (
            lines[at].endswith("Traceback (most recent call last):")
            and "ignored" not in lines[max(at - 1, 0)]
        ):
            flush = (after for after in range(at + 1, len(lines)) if lines[after][:1].strip())
            if (start := next(flush, None)) is not None:
                return _message(lines, start)
    return None


def pytest_ran_nothing(stdout: str) -> str | None:
    """Its summary, if that shows no test that ran."""
    summaries = _PYTEST_SUMMARY.findall(printable(stdout))
    ran = not summaries or re.search(r"passed|failed|error", summaries[-1])
    return None if ran or not re.search("skipped|deselected|no tests", summaries[-1]) else str(summaries[-1])


def _message(lines: list[str], at: int) -> str:
    """tt-metal puts the place of the throw first, and the message after `info:`."""
    following = lines[at + 1 : at + 3]
    return one_line(following[1] if len(following) == 2 and following[0] == "info:" else lines[at], _QUOTED)


def _lines(text: str) -> list[str]:
    return [_TAG.sub("", line[:2000]).rstrip() for line in printable(text).split("\n")]
