"""What each part of the analysis finds in a session. The conclusion and the next steps draw on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from triage.analysis.answer.op_findings import OpFindings, op_findings
from triage.analysis.arms.tally import Tally, tallies_of
from triage.analysis.cards.table import CardFindings, card_findings
from triage.analysis.failures.causes import FailureGroup, failure_groups
from triage.analysis.trial.digests import ArmDigests, arm_digests, disagreement
from triage.model.finding import Finding
from triage.session.model import Session


@dataclass(frozen=True, eq=False)
class Observations:
    session: Session
    tallies: tuple[Tally, ...]
    # By the arms' labels.
    digests: Mapping[str, ArmDigests]
    cards: CardFindings
    ops: OpFindings
    # The most common first.
    failures: tuple[FailureGroup, ...]
    # Those of the journal, the most important first.
    findings: tuple[Finding, ...]

    @cached_property
    def digests_failure(self) -> str | None:
        """Digests that should agree and do not, beyond those that made a trial a mismatch."""
        must_agree, bits = self.session.plan.same_digests, self.cards.bits
        return disagreement(self.digests, must_agree) or (bits.text if must_agree and bits else None)

    @property
    def bits_vary(self) -> bool:
        is_found = any(finding.is_failure for finding in self.findings)
        return is_found or self.ops.is_failure or self.digests_failure is not None


def observe(session: Session) -> Observations:
    tallies = tallies_of(session)
    return Observations(
        session,
        tallies,
        {tally.label: arm_digests(tally.trials) for tally in tallies},
        card_findings(session, tallies),
        op_findings(session),
        failure_groups(session.trials),
        _merged(finding for findings in session.findings.values() for finding in findings),
    )


def _merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Makes one finding of those of one kind on one line, or else with one text, and ranks them."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: (-finding.priority, not finding.is_failure)):
        alike[finding.kind, finding.is_failure, finding.file, finding.line or finding.text].append(finding)
    return tuple(
        replace(same[0], trials=tuple(sorted({trial for finding in same for trial in finding.trials})))
        for same in alike.values()
    )
