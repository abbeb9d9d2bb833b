"""Findings of any kind, as blocks under their topics."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from triage.analysis.answer.summary import Summary
from triage.model.blocks import Block, Paragraph, with_content
from triage.model.command import op_log_mode
from triage.model.finding import SYMPTOM, Finding
from triage.model.op_findings import IN_FLIGHT, TOPIC
from triage.model.plan import Plan
from triage.session.model import Trial
from triage.text.humanize import as_sentence, plural
from triage.text.sanitize import one_line

_OTHER = "Findings"
_NO_OP_FINDING = (
    "At a hang or an error, the op in flight is named here. With --ops hash, so is the first op whose bits "
    "differ between two trials."
)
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


def awaited_topics(plan: Plan) -> dict[str, str]:
    """Return the topics that the plan asks for, each with what to say while it has no finding."""
    return {TOPIC: _NO_OP_FINDING} if any(op_log_mode(plan, arm) for arm in plan.arms) else {}


def leading_topic(summary: Summary, trial: Trial, among: Container[str]) -> str | None:
    """Return the topic to open on. The stack of a stuck trial says more than another trial's finding."""
    if in_flight := trial.finding(IN_FLIGHT):
        return topic_of(in_flight)
    is_stuck = trial.open_stall or trial.verdict in ("hang", "crash")
    telling = (
        topic_of(found)
        for found in summary.findings
        if found.blocks and found.priority >= SYMPTOM and (trial.number in found.trials or not is_stuck)
    )
    return next((topic for topic in telling if topic in among), None)


def _blocks(summary: Summary, findings: list[Finding]) -> Iterator[Block]:
    answer = summary.conclusion.text if summary.session.plan.search else summary.conclusion.headline
    for finding in findings[:_MOST_FINDINGS]:
        # Told twice, the answer would leave a small screen no room for its evidence.
        if finding is not findings[0] or not _is_in(answer, _as_stored(summary, finding)):
            yield Paragraph(as_sentence(finding.text))
        elif finding.kind == IN_FLIGHT and finding.trials and len(summary.session.trials) > 1:
            yield Paragraph(f"In trial {finding.trials[0]}:")
        yield Paragraph(finding.remedy or "")
        yield from finding.blocks[:_MOST_BLOCKS]
    if rest := findings[_MOST_FINDINGS:]:
        yield Paragraph(f"The summary JSON has {plural(len(rest), 'more finding')}.")


def _as_stored(summary: Summary, finding: Finding) -> Finding:
    """The answer quotes the op in flight without the number of its trial."""
    trial = summary.session.trial(finding.trials[0]) if finding.kind == IN_FLIGHT and finding.trials else None
    return (trial and trial.finding(IN_FLIGHT)) or finding


def _is_in(text: str, finding: Finding) -> bool:
    return finding.text.lower() in text.lower()
