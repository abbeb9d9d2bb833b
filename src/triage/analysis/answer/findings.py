"""Every finding of a session, ranked: those that the journal holds, and those that its trials add up to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from triage.analysis.answer.observations import Observations
from triage.analysis.answer.repro_findings import findings_text
from triage.analysis.answer.search import search_findings
from triage.analysis.cards.table import ODD_CARD_REMEDY
from triage.analysis.failures.causes import FailureGroup
from triage.analysis.stacks.culprit import culprit_of
from triage.analysis.stacks.sentence import who_is_where
from triage.analysis.trial.stats import stats_of
from triage.model.finding import CAUSE, DETAIL, REMARK, SYMPTOM, Finding


def all_findings(seen: Observations) -> tuple[Finding, ...]:
    """Returns the most important first. Among equals, a failure comes before what is none."""
    every = [
        *search_findings(seen.session),
        *seen.findings,
        *_of_failures(seen.failures),
        *_of_bits_and_cards(seen),
        *filter(None, [seen.tests]),
    ]
    if text := findings_text(seen.tallies):
        every.append(Finding("repro", text, REMARK))
    return tuple(sorted(every, key=lambda finding: (-finding.priority, not finding.is_failure)))


def _of_failures(groups: Iterable[FailureGroup]) -> Iterator[Finding]:
    for group in groups:
        failure, frame = group.failure, group.failure.frame
        found = Finding(
            group.verdict,
            group.cause,
            SYMPTOM,
            is_failure=True,
            file=frame.file if frame else None,
            line=frame.line if frame else None,
            rank=failure.rank,
            iteration=stats_of(group.example).last_iteration,
            trials=tuple(trial.number for trial in group.trials),
        )
        yield found
        if group.evidence and (culprit := culprit_of(group.evidence)):
            text = who_is_where(group.evidence) or group.cause
            yield replace(found, kind="culprit", text=text, priority=DETAIL, rank=culprit.rank)


def _of_bits_and_cards(seen: Observations) -> Iterator[Finding]:
    cards = seen.cards
    if cards.worse and cards.failures:
        yield Finding("odd-card", cards.failures, CAUSE, is_failure=True, remedy=f"{ODD_CARD_REMEDY}.")
    if cards.bits and cards.bits.text != seen.digests_failure:
        yield Finding("card-bits", cards.bits.text, REMARK)
    if seen.digests_failure:
        yield Finding("digests", seen.digests_failure, SYMPTOM, is_failure=True)
