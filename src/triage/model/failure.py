"""How a trial ended, what its failure was, and the one test of whether two failures are the same."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from triage.model.stacks import Frame
from triage.text.sanitize import one_line

Verdict = Literal["pass", "mismatch", "hang", "crash", "error", "setup", "stopped", "interrupted"]
FAILED: frozenset[Verdict | None] = frozenset({"mismatch", "hang", "crash", "error"})
VALID: frozenset[Verdict | None] = FAILED | {"pass"}

# What differs between two occurrences of one message: paths and file names, ids, and numbers.
_VARYING = re.compile(
    r"\S*/\S*|[\w-]+\.[a-z]\w{0,11}:\d+|\b(?=[0-9a-f-]*\d)(?:0x)?[0-9a-f-]{6,}\b|[-+]?\d[\d.,]*(?:e[-+]?\d+)?"
)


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

    def __str__(self) -> str:
        cause = self.signal or self.type or (self.exit_code and f"exit {self.exit_code}")
        parts = [cause and f"({cause})", self.frame and f"at {self.frame.location}"]
        parts.append(self.test and f"in {self._test_name}")
        return one_line(" ".join([self.verdict, *(part for part in parts if isinstance(part, str))]), 300)

    def is_same(self, other: Failure, across_commits: bool = False) -> bool:
        """Tell whether the two agree in all that both know. Between commits, a line may move."""
        pairs = zip(self._marks(across_commits), other._marks(across_commits), strict=True)
        return all(ours == theirs or None in (ours, theirs) for ours, theirs in pairs)

    def _marks(self, across_commits: bool) -> tuple[object, ...]:
        """Leaves out the rank and the folders, which differ between trials and between machines."""
        frame = self.frame
        file = frame and frame.file.rpartition("/")[2]
        place = frame and (file, frame.function if across_commits else frame.line)
        words = self.message and " ".join(_VARYING.sub(" ", self.message).split())
        cause = self.signal or self.type or self.exit_code
        return self.verdict, cause, place, words if self.verdict == "error" else None, self._test_name

    @property
    def _test_name(self) -> str | None:
        return self.test and re.sub(r"^[^:\[]*/", "", self.test)
