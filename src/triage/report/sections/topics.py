"""Findings of any kind, as blocks under their topics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from triage.analysis.answer.summary import Summary
from triage.model.blocks import Block, Paragraph, with_content
from triage.model.finding import Finding
from triage.text.humanize import as_sentence, plural
from triage.text.sanitize import one_line

_OTHER = "Findings"
# Far more than a session of ours has. A stranger's bundle may have any number.
_MOST_TOPICS, _MOST_FINDINGS, _MOST_BLOCKS = 12, 50, 100


def topic_of(finding: Finding) -> str:
    return one_line(finding.topic, 40) or _OTHER


def topics(summary: Summary, findings: Iterable[Finding] | None = None) -> dict[str, tuple[Block, ...]]:
    """Return the blocks of each topic that has more to say than the conclusion."""
    grouped: dict[str, list[Finding]] = defaultdict(list)
    # A finding that the trials add up to, such as a hang, has a section of its own unless it names a topic.
    stored = {finding.kind for found in summary.session.findings.values() for finding in found}
    for finding in summary.findings if findings is None else findings:
        is_untold = (finding.topic or finding.kind in stored) and not _is_in(summary.conclusion.text, finding)
        if finding.blocks or finding.remedy or is_untold:
            topic = topic_of(finding)
            grouped[topic if topic in grouped or len(grouped) < _MOST_TOPICS else _OTHER].append(finding)
    return {topic: with_content(_blocks(summary, found)) for topic, found in grouped.items()}


def _blocks(summary: Summary, findings: list[Finding]) -> Iterator[Block]:
    for finding in findings[:_MOST_FINDINGS]:
        # Told twice, the answer would leave a small screen no room for its evidence.
        if finding is not findings[0] or not _is_in(summary.conclusion.headline, finding):
            yield Paragraph(as_sentence(finding.text))
        yield Paragraph(finding.remedy or "")
        yield from finding.blocks[:_MOST_BLOCKS]
    if rest := findings[_MOST_FINDINGS:]:
        yield Paragraph(f"The summary JSON has {plural(len(rest), 'more finding')}.")


def _is_in(text: str, finding: Finding) -> bool:
    return finding.text.lower() in text.lower()
