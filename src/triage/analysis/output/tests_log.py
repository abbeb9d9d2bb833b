"""Follows a trial's tests, as the agent's pytest plugin and gtest's own lines tell of them."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from triage.analysis.output.exceptions import message_of
from triage.model.failure import TestOutcome, TestResult, Verdict
from triage.model.serialization import decode
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.text.sanitize import one_line, printable

_GTEST = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[\w/]+)(?:.*\((\d+) ms\))?")
_OUTCOMES: dict[str, TestOutcome] = {
    "passed": "passed",
    "failed": "failed",
    "skipped": "skipped",
    "xfailed": "xfailed",
    "xpassed": "xpassed",
    "OK": "passed",
    "FAILED": "failed",
    "SKIPPED": "skipped",
}
_CUT_SHORT: dict[Verdict | None, TestOutcome] = {"hang": "hung", "crash": "crashed", "error": "crashed"}
_NUMBER = r"(?:tensor\(|np\.float\d+\()?(-?[01](?:\.\d+)?(?:e-\d+)?|-?\d\.\d+e-\d+|nan)(?![\w%]|\.\d)"
_PCC = re.compile(
    r"(?i)((?:expected|required|target|min(?:imum)?|threshold|wanted)[ _])?(?<![a-z])pcc"
    rf"(?:[ _](?:value|score|is|was|of))?['\"]?(?:\s*[:=]\s*|\s+){_NUMBER}"
)
_IS_A_CHECK = re.compile(r"_?assert")


@dataclass(frozen=True)
class _Fact:
    """One line of the plugin's. Each kind has only some of these."""

    test: str = ""
    when: str = ""
    outcome: str = ""
    seconds: float = 0.0
    type: str | None = None
    message: str | None = None
    printed: str = ""
    frames: tuple[Frame, ...] = ()
    offsets: tuple[int, ...] = ()
    count: int = 0
    paths: tuple[str, ...] = ()
    root: str = "."
    cwd: str = "."
    stops_early: bool = False


@dataclass
class _Test:
    outcome: TestOutcome | None = None
    seconds: float | None = None
    # Its first exception, or else pytest's own words.
    cause: _Fact | None = None
    printed: str = ""
    # How long stdout and stderr were at its start, and at its end.
    offsets: list[tuple[int, ...]] = field(default_factory=list)


class TestProgress:
    __test__ = False

    def __init__(self) -> None:
        self.starts = 0
        self.is_finished = False
        self.failed: str | None = None
        self.timed_out: str | None = None
        self.crashed: str | None = None
        # Of the latest pytest that the trial has run.
        self.invoked, self._collected, self._starts_before = _Fact(), 0, 0
        # Several under xdist, the oldest first.
        self._running: dict[str, None] = {}
        # A test that was still running when another pytest began, and how many its own had left.
        self._outlived: dict[str, int] = {}
        self._tests: dict[str, _Test] = {}

    @property
    def running(self) -> str | None:
        return next(iter(self._running or self._outlived), None)

    @property
    def has_run(self) -> bool:
        return any(test.outcome in ("passed", "failed") for test in self._tests.values())

    @property
    def abandoned(self) -> str | None:
        """Return the test in the middle of which a pytest has gone."""
        is_cut = self.invoked.paths and not self.is_finished
        return self.running if self._outlived or is_cut else None

    @property
    def left(self) -> int:
        """Return how many of the collected tests have not started."""
        return max(self._collected - (self.starts - self._starts_before), 0) + sum(self._outlived.values())

    def feed_plugin(self, lines: str) -> None:
        for line in lines.splitlines():
            event, _, rest = line.partition(" ")
            if not rest.startswith("{"):
                self._take(event, rest)
                continue
            with contextlib.suppress(ValueError, RecursionError):
                self._take_fact(event, decode(_Fact, json.loads(rest)))

    def feed_output(self, lines: str) -> None:
        for word, name, milliseconds in _GTEST.findall(printable(lines)):
            self._running.clear()
            self._take({"RUN": "started", "FAILED": "failed"}.get(word, "ended"), name)
            self.is_finished = word != "RUN"
            if milliseconds and (test := self._tests.get(name)):
                test.outcome, test.seconds = _OUTCOMES.get(word), int(milliseconds) / 1000

    def result(
        self, name: str | None, verdict: Verdict | None = None, printed: str = ""
    ) -> TestResult | None:
        """Return what became of a test. One that has not ended shares the trial's `verdict`."""
        if name is None or (test := self._tests.get(name)) is None:
            return None
        outcome, cause = test.outcome or _CUT_SHORT.get(verdict, "stopped"), test.cause or _Fact()
        if name in self._running and outcome == "passed":
            outcome = _CUT_SHORT.get(verdict, outcome)
        message = one_line(message_of((cause.message or "").strip().split("\n")[:3]), 300) or None
        # The line that calls `assert_with_pcc` says more than the line inside it.
        frame = min(cause.frames, key=lambda frame: bool(_IS_A_CHECK.match(frame.function)), default=None)
        # tt-metal's own check has no word before the number.
        label = "PCC " if cause.frames and "pcc" in cause.frames[0].function else ""
        stated = next(_pccs(label + (cause.message or "")), None)
        lowest = min(_pccs(f"{test.printed}\n{printed.replace(name, '')}"), default=None)
        result = TestResult(name, outcome, seconds=test.seconds, pcc=lowest if stated is None else stated)
        if result.has_failed:
            return replace(result, type=cause.type, message=message, frame=frame)
        return replace(result, message=message) if outcome in ("skipped", "xfailed") else result

    def results(self, verdict: Verdict | None, read: Callable[..., str]) -> list[TestResult]:
        """Return every test's result. `read` gives the output between two of the plugin's offsets."""
        printed = (read(*test.offsets[-2:]) if len(test.offsets) > 1 else "" for test in self._tests.values())
        found = (self.result(name, verdict, text) for name, text in zip(self._tests, printed, strict=True))
        return list(filter(None, found))

    def stack(self, name: str | None) -> Stack | None:
        """Return the user's frames of a test's exception, or of its timeout."""
        test, result = self._tests.get(name or ""), self.result(name)
        if not (test and result and test.cause and test.cause.frames):
            return None
        return Stack((ThreadStack(test.cause.frames, main=True),), header=result.said or "pytest-timeout")

    def _take(self, event: str, name: str) -> None:
        self.is_finished = event == "finished"
        if event == "started":
            self.starts += 1
            self._running[name] = None
            # An xdist worker may tell of an exception before the controller tells of the start.
            self._tests.setdefault(name, _Test())
        elif event == "ended":
            self._running.pop(name, None)
            self._outlived.pop(name, None)
        elif event == "failed":
            self.failed = self.failed or name
        elif event == "timed-out":
            self.timed_out = self.timed_out or name
            self._tests.setdefault(name, _Test()).outcome = "hung"

    def _take_fact(self, event: str, fact: _Fact) -> None:
        if event == "invoked":
            if self._running and not self.is_finished:
                self._outlived[next(iter(self._running))] = self.left
            self._running.clear()
            self.invoked, self._collected, self._starts_before = fact, 0, self.starts
        elif event == "collected":
            self._collected = fact.count
        elif event == "offsets":
            self._tests.setdefault(fact.test, _Test()).offsets.append(fact.offsets)
        elif event == "raised":
            test = self._tests.setdefault(fact.test, _Test())
            test.cause = test.cause or fact
        elif event == "report":
            self._take_report(self._tests.setdefault(fact.test, _Test()), fact)

    def _take_report(self, test: _Test, report: _Fact) -> None:
        test.seconds = round((test.seconds or 0) + report.seconds, 6)
        test.printed = report.printed or test.printed
        test.cause = test.cause or (report if report.message else None)
        outcome = _OUTCOMES.get(report.outcome)
        if report.when not in ("setup", "call", "teardown"):
            # xdist reports so for a worker that has died, and then never ends the test.
            self._running.pop(report.test, None)
            outcome, self.crashed = "crashed", self.crashed or report.test
        elif report.when != "call" and outcome in ("passed", "failed"):
            outcome = "error" if outcome == "failed" else None
        if outcome and test.outcome not in ("failed", "error", "hung", "crashed"):
            test.outcome = outcome


def _pccs(text: str) -> Iterator[float]:
    """Yield each PCC that was measured, and none that was asked for."""
    if "pcc" in text.lower():
        numbers = (number for wanted, number in _PCC.findall(printable(text)) if not wanted)
        yield from (0.0 if number.lower() == "nan" else float(number) for number in numbers)
