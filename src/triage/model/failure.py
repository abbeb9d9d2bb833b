"""How a trial or a test ended, what its failure was, and whether two failures are the same."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from triage.model.plan import Phase
from triage.model.stacks import Frame
from triage.text.sanitize import one_line

Verdict = Literal["pass", "mismatch", "hang", "crash", "error", "setup", "stopped", "interrupted"]
FAILED: frozenset[Verdict | None] = frozenset({"mismatch", "hang", "crash", "error"})
VALID: frozenset[Verdict | None] = FAILED | {"pass"}
# The first six are pytest's. A test is "stopped" if its trial ended under it, through no fault of its own.
TestOutcome = Literal[
    "passed", "failed", "error", "skipped", "xfailed", "xpassed", "hung", "crashed", "stopped"
]

# What differs between two occurrences of one message: quoted names, paths, ids and numbers.
_VARYING = re.compile(r"""(?<!\w)(['"]).*?\1|(?<!\S)(?=\S*(?:[\d/]|\w\.\w))\S+|\b(?i:nan|inf)\b""")
# A long message is cut, at a word that depends on the length of its numbers.
_WORDS_COMPARED = 12
_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*([A-Z]\w*[a-z]\w*|(?<=\.)\w+)(?:: ?(.*))?")


@dataclass(frozen=True)
class Failure:
    """What is unknown is None."""

    verdict: Verdict
    # The exception's class, without its module.
    type: str | None = None
    # The program's own words.
    message: str | None = None
    # The user's own innermost frame.
    frame: Frame | None = None
    signal: str | None = None
    # Who failed first, if the trial had several processes: its rank, or a role such as `DataLoader worker`.
    rank: str | None = None
    process: str | None = None
    test: str | None = None
    exit_code: int | None = None
    phase: Phase = "loop"
    # What happened, as a clause for the session's answer. It has no count that differs between trials.
    text: str = ""
    # The most telling other words of the program, after its last progress.
    said: str | None = None
    # Of a hang: a clause on the death of another of its processes.
    earlier: str | None = None

    def __str__(self) -> str:
        cause = self.signal or self.type or (self.exit_code and f"exit {self.exit_code}")
        place = f" at {self.frame.location}" if self.frame else ""
        test = f" in {self._test_name}" if self.test else ""
        return one_line(
            f"{self.verdict}{f' ({cause})' if cause else ''}{place + test or f' in {self.phase}'}", 300
        )

    def is_same(self, other: Failure, across_commits: bool = False) -> bool:
        """Tells whether the two agree in all that both know. Between commits, a line may move."""
        if self.verdict == "hang" and self.phase != other.phase and not (self.frame and other.frame):
            return False
        ours, theirs = (failure._code if across_commits else (failure.place,) for failure in (self, other))
        pairs = zip((*self.what, *ours), (*other.what, *theirs), strict=True)
        return all(one == another or None in (one, another) for one, another in pairs)

    @cached_property
    def what(self) -> tuple[object, ...]:
        """What went wrong, without the rank and all else that differs from one occurrence to the next."""
        words = re.findall(r"[^\W\d]+", _VARYING.sub(" ", self.message or ""))[:_WORDS_COMPARED]
        said = tuple(word.removesuffix("s") for word in words) if self.verdict == "error" else None
        return self.verdict, self.signal or self.type or self.exit_code, said, self._test_name

    @property
    def place(self) -> str | None:
        """The line, without its folder, which differs between machines."""
        return self.frame.location if self.frame else None

    @property
    def _code(self) -> tuple[str | None, str | None]:
        return (self.frame.function, self.frame.source) if self.frame else (None, None)

    @property
    def _test_name(self) -> str | None:
        return self.test and re.sub(r"^[^:\[]*/", "", self.test)


@dataclass(frozen=True, slots=True)
class TestResult:
    __test__ = False

    id: str
    outcome: TestOutcome
    # The exception's class and words, or why it was skipped.
    type: str | None = None
    message: str | None = None
    seconds: float | None = None
    # The user's own frame of that exception.
    frame: Frame | None = None
    # The one in its message, or else the lowest that it printed. A nan is 0.
    pcc: float | None = None

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "error", "hung", "crashed")

    @property
    def said(self) -> str:
        return ": ".join(filter(None, [self.type, self.message]))


def split_exception(line: str) -> tuple[str | None, str | None]:
    """Returns the class and the message of a traceback's last line. Other text is all message."""
    found = _EXCEPTION.fullmatch(line)
    return (found[1], found[2]) if found else (None, line)
