"""What pytest's and gtest's own output says of their tests, where the plugin has not told it."""

import re

from triage.analysis.output.exceptions import message_of
from triage.text.margins import without_margin
from triage.text.sanitize import one_line, printable

_GTEST_END = re.compile(r"\[  PASSED  \] \d+ tests?\.\s*$")
_NODE = r"[^\s:]+\.py::[^\s\[]+(?:\[.*?\](?=\s|$))?"
_PYTEST_FAILURE = re.compile(rf"(?m)^(?:FAILED|ERROR) ({_NODE})(?: - (.*))?$")
_PYTEST_VERBOSE = re.compile(rf"(?m)^({_NODE})(?: |$)")
_PYTEST_ERROR = re.compile(r"(?m)^E {3,}(\S.*)$")
_PYTEST_COLLECTING = re.compile(r"(?m)^_+ (ERROR collecting .*?) _+\n(.*)")
_PYTEST_SUMMARY = re.compile(r"(?m)^=* ?((?:\d+ \w+(?:, )?)+|no tests ran) in \d[\d.]*s\b.*$")


def pytest_failure(text: str, wanted: str = "") -> tuple[str, str] | None:
    """The first test in the summary whose message has `wanted`, and that message."""
    text = printable(text)
    found = next((each for each in _PYTEST_FAILURE.finditer(text) if wanted in (each[2] or wanted)), None)
    if found is None:
        return None
    # The summary cuts the message to the terminal's width, or leaves it out.
    start = (found[2] or "").removesuffix("...")
    lines = _PYTEST_ERROR.findall(text)
    whole = (message_of(lines[at : at + 3]) for at, line in enumerate(lines) if line.startswith(start))
    return one_line(found[1], 300), one_line(next(whole, start), 300)


def pytest_error(text: str) -> str | None:
    """Such as that of a module that could not be collected."""
    text = printable(text) if pytest_summary(text) else ""
    errors = _PYTEST_ERROR.findall(text) or [": ".join(each) for each in _PYTEST_COLLECTING.findall(text)]
    return one_line(errors[-1].rstrip(":"), 300) if errors else None


def last_pytest_test(text: str) -> str | None:
    """As `-v` names each test before it runs."""
    named = _PYTEST_VERBOSE.findall("\n".join(map(without_margin, printable(text).split("\n"))))
    return one_line(named[-1], 300) if named and not pytest_summary(text) else None


def pytest_summary(text: str) -> str | None:
    summaries = _PYTEST_SUMMARY.findall(printable(text))
    return str(summaries[-1]) if summaries else None


def pytest_ran_nothing(text: str) -> str | None:
    """Its summary, if that shows no test that ran."""
    summary = pytest_summary(text) or ""
    has_run = re.search(r"passed|failed|error", summary)
    return summary if not has_run and re.search("skipped|deselected|no tests", summary) else None


def closing_success(text: str) -> str | None:
    """A test runner's last word, if that is that all went well."""
    if found := _GTEST_END.search(printable(text[-200:])):
        return found[0].strip()
    # pytest sums up the tests so far also when it has crashed itself.
    summary = "" if "INTERNALERROR>" in text else pytest_summary(text[-2000:]) or ""
    return summary if "passed" in summary and not re.search(r"\bfailed|error", summary) else None
