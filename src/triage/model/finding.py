"""A finding: one thing that a session shows, such as a first nan, a culprit or a search's answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from triage.model.blocks import Block
from triage.model.ops import Op, TrialPair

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
    # The op's call that it names, in full.
    call: Op | None = None
    # Of a comparison. It found a difference if it names a call.
    pair: TrialPair | None = None
    # Facts for code that knows the kind, as JSON.
    data: Mapping[str, Any] = field(default_factory=dict)


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Makes one finding of those of one kind on one line, or else with one text, and ranks them."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: (-finding.priority, not finding.is_failure)):
        alike[finding.kind, finding.is_failure, finding.file, finding.line or finding.text].append(finding)
    return tuple(
        replace(same[0], trials=tuple(sorted({trial for finding in same for trial in finding.trials})))
        for same in alike.values()
    )
