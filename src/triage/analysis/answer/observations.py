"""What each part of the analysis finds in a session. The conclusion and the next steps draw on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from triage.analysis.answer.op_findings import op_findings
from triage.analysis.arms.tally import Tally, tallies_of
from triage.analysis.cards.table import CardFindings, card_findings
from triage.analysis.failures.causes import FailureGroup, failure_groups
from triage.analysis.trial.digests import ArmDigests, arm_digests, disagreement
from triage.model.finding import Finding, merged
from triage.session.model import Session


@dataclass(frozen=True, eq=False)
class Observations:
    session: Session
    tallies: tuple[Tally, ...]
    # By the arms' labels.
    digests: Mapping[str, ArmDigests]
    cards: CardFindings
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
    def comparison(self) -> Finding | None:
        """Return the leading comparison of two trials' op logs."""
        return next((finding for finding in self.findings if finding.pair), None)

    @property
    def bits_vary(self) -> bool:
        is_found = any(finding.is_failure for finding in self.findings)
        return is_found or self.digests_failure is not None


def observe(session: Session) -> Observations:
    tallies = tallies_of(session)
    return Observations(
        session,
        tallies,
        {tally.label: arm_digests(tally.trials) for tally in tallies},
        card_findings(session, tallies),
        failure_groups(session.trials),
        merged(chain(*session.findings.values(), op_findings(session))),
    )
