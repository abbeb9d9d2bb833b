"""One line of the doctor's answer."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    text: str
    # Only a problem has one.
    remedy: str | None = None
