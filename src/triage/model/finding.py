"""A finding: one thing that a session shows, such as a first nan, a culprit or a search's answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from triage.model.blocks import Block

# Priorities. The answer to the question that was asked leads, and a cause comes before its symptom.
ANSWER, CAUSE, SYMPTOM, REMARK, DETAIL = 100, 80, 60, 40, 20


@dataclass(frozen=True)
class Finding:
    # Any text. A reader shows and counts a finding by its other fields, so it need not know the kind.
    kind: str
    # A clause that stands alone, with no capital and no full stop.
    text: str
    # Higher comes first. A finding at DETAIL or below stays out of the conclusion.
    priority: int = REMARK
    # Whether it fails the session even if every trial passed.
    is_failure: bool = False
    # The user's own line.
    file: str | None = None
    line: int | None = None
    op: str | None = None
    module: str | None = None
    rank: str | None = None
    iteration: int | None = None
    remedy: str | None = None
    # The trials that show it. Empty if it is about the whole session.
    trials: tuple[int, ...] = ()
    # The heading of the section, and the name of the tab, that shows its blocks. Findings may share one.
    topic: str = ""
    blocks: tuple[Block, ...] = ()
    # Facts for code that knows the kind, as JSON.
    data: Mapping[str, Any] = field(default_factory=dict)
