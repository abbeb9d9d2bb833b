"""The next step that a session's evidence suggests."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class NextStep:
    # What it would tell, such as `Name the op whose bits differ`.
    purpose: str
    # The words after `triage`. They run as they are in the session's working directory.
    words: tuple[str, ...]
