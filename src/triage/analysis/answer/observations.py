"""What each part of the analysis finds in a session. The conclusion and the next steps draw on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from triage.analysis.answer.op_findings import op_findings
from triage.analysis.answer.tests import tests_finding
from triage.analysis.answer.trends import trend_findings
from triage.analysis.arms.latency import LatencyRatio, Samples, latency_ratios, samples_of
from triage.analysis.arms.tally import Tally, ran_as_written, tallies_of
from triage.analysis.cards.table import CardFindings, card_findings
from triage.analysis.failures.causes import FailureGroup, failure_groups
from triage.analysis.failures.timeouts import provocation_of
from triage.analysis.trial.digests import ArmDigests, arm_digests, disagreement
from triage.model.finding import Finding, merged
from triage.session.model import Session
from triage.text.humanize import plural

_CUT_SHORT = {
    "stopped": "was stopped",
    "halted": "halted",
    "needs-reset": "halted for a reset",
    "interrupted": "was interrupted",
}


@dataclass(frozen=True, eq=False)
class Observations:
    session: Session
    tallies: tuple[Tally, ...]
    # By the arms' labels.
    digests: Mapping[str, ArmDigests]
    cards: CardFindings
    # The most common first.
    failures: tuple[FailureGroup, ...]
    # Those of the journal and of the trials that passed, the most important first.
    findings: tuple[Finding, ...]
    samples: Samples
    ratios: tuple[LatencyRatio, ...]

    @cached_property
    def digests_failure(self) -> str | None:
        """Digests that should agree and do not, beyond those that made a trial a mismatch."""
        must_agree, bits = self.session.plan.same_digests, self.cards.bits
        return disagreement(self.digests, must_agree) or (bits.text if must_agree and bits else None)

    @property
    def comparison(self) -> Finding | None:
        """Return the leading comparison of two trials' op logs."""
        return next((finding for finding in self.findings if finding.pair), None)

    @cached_property
    def tests(self) -> Finding | None:
        return tests_finding(self.session, self.failures[0].failure.test if self.failures else None)

    @cached_property
    def unseen(self) -> str | None:
        """Say what part of the plan was not seen, so that a run with no failure is still no pass."""
        session, plan = self.session, self.session.plan
        if plan.search or session.kind == "file":
            return None
        why = session.ending.why if session.ending else session.state
        done = sum(min(tally.counted, plan.trials) for tally in self.tallies)
        planned = plan.trials * len(self.tallies)
        if why in _CUT_SHORT and done < planned:
            return f"the plan was cut short: it {_CUT_SHORT[why]} after {done} of {plural(planned, 'trial')}"
        ends = (trial.end for trial in session.trials if trial.end and not trial.end.is_cut_short)
        lost = sum(end.verdict == "interrupted" for end in ends)
        if lost and any(trial.valid for trial in session.trials):
            return f"{lost} of {plural(planned, 'trial')} could not be seen to the end"
        if (
            plan.provoke
            and session.trials
            and not any(provocation_of(trial).get("acted") for trial in session.trials)
        ):
            return (
                None
                if plan.provoke.startswith("noc")
                else "--provoke changed nothing: no provoked trial ran its line"
            )
        return None

    @property
    def bits_vary(self) -> bool:
        is_found = any(finding.is_failure for finding in self.findings)
        return is_found or self.digests_failure is not None


def observe(session: Session) -> Observations:
    tallies, samples, plan = tallies_of(session), samples_of(session.trials), session.plan
    # A search chooses its arms by what they did, so a comparison between them would mislead.
    ratios = () if plan.search else latency_ratios(samples, plan, ran_as_written(session, tallies))
    return Observations(
        session,
        tallies,
        {tally.label: arm_digests(tally.trials) for tally in tallies},
        card_findings(session, tallies),
        failure_groups(session.trials),
        merged(chain(*session.findings.values(), op_findings(session), trend_findings(session, ratios))),
        samples,
        ratios,
    )
