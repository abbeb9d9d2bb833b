"""All that a session's trials show. The console, the reports and the JSON each draw from this."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from triage.analysis.answer.conclusion import Conclusion, conclude
from triage.analysis.answer.findings import all_findings
from triage.analysis.answer.next_steps import next_steps
from triage.analysis.answer.notes import session_notes
from triage.analysis.answer.observations import Observations, observe
from triage.analysis.answer.op_findings import checked_nothing, hashed_nothing
from triage.analysis.answer.search import reader_of
from triage.analysis.arms.latency import (
    ArmLatency,
    LatencyRatio,
    arm_latency,
    drift_warnings,
)
from triage.analysis.arms.tally import FactorRate, Tally, factor_rates
from triage.analysis.cards.table import CardFindings, CardSummary
from triage.analysis.failures.causes import FailureGroup
from triage.analysis.failures.hang_sites import HangSite, hang_sites
from triage.analysis.trial.digests import ArmDigests, difference_across_arms, with_op_hashes
from triage.analysis.trial.stats import stats_of
from triage.model.finding import Finding
from triage.model.next_step import NextStep
from triage.session.model import Session, Trial
from triage.text.humanize import capitalised, plural

FAILED_STATUS, UNTESTED_STATUS = 1, 125


@dataclass(frozen=True)
class ArmSummary:
    tally: Tally
    digests: ArmDigests
    latency: tuple[ArmLatency, ...]

    @property
    def name(self) -> str:
        return self.tally.arm.name

    @property
    def has_failed(self) -> bool:
        return self.tally.rate.failed > 0 or self.digests.state.startswith("varies")

    @property
    def iterations_before_hangs(self) -> list[int]:
        return [_iterations_per_rank(trial) for trial in self.tally.trials if trial.verdict == "hang"]

    @property
    def stopped_iterations(self) -> int:
        """The clean iterations of trials that the user stopped."""
        return sum(stats_of(trial).iterations for trial in self.tally.trials if trial.verdict == "stopped")

    @property
    def breakdown(self) -> str:
        """Such as `4 hang in loop, 1 stopped after 212 clean iterations`."""
        parts = [f"{count} {verdict} in {phase}" for (verdict, phase), count in self.tally.failures.items()]
        for verdict, count in self.tally.not_valid.items():
            clean = f" after {plural(self.stopped_iterations, 'clean iteration')}"
            parts.append(f"{count} {verdict}{clean}" if verdict == "stopped" else f"{count} {verdict}")
        return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class Summary:
    session: Session
    conclusion: Conclusion
    arms: tuple[ArmSummary, ...]
    factors: tuple[FactorRate, ...]
    places: tuple[HangSite, ...]
    latency_ratios: tuple[LatencyRatio, ...]
    # Whole sentences, the most pressing first.
    notes: tuple[str, ...]
    cards: CardFindings
    # The most common first.
    failures: tuple[FailureGroup, ...]
    # The most important first.
    findings: tuple[Finding, ...]
    next_steps: tuple[NextStep, ...]
    exit_status: int

    @property
    def failed_first_arms(self) -> list[ArmSummary]:
        """Those that fail most often lead. The others keep the plan's order."""
        return sorted(self.arms, key=lambda arm: (-arm.tally.rate.fraction, not arm.has_failed))

    @property
    def failed_first_cards(self) -> list[CardSummary]:
        return sorted(
            self.cards.cards, key=lambda card: (not card.odd, -card.rate.fraction, not card.retired)
        )


def summarise(session: Session) -> Summary:
    seen, plan = observe(session), session.plan
    conclusion = conclude(seen)
    notes = [*session_notes(session), *seen.cards.retirements]
    factors: tuple[FactorRate, ...] = ()
    # A search chooses its arms by what they did, so a comparison between them would mislead.
    if plan.search is None:
        factors = factor_rates(seen.tallies)
        if not plan.same_digests and (difference := difference_across_arms(seen.digests)):
            notes.append(f"{capitalised(difference)}; --same-digests would make that a failure.")
        notes += drift_warnings(session.trials, len(plan.arms))
    return Summary(
        session=session,
        conclusion=conclusion,
        arms=tuple(
            ArmSummary(
                tally,
                with_op_hashes(seen.digests[tally.label], tally.trials),
                arm_latency(seen.samples, tally.arm.name),
            )
            for tally in seen.tallies
        ),
        factors=factors,
        places=hang_sites(session.trials),
        latency_ratios=seen.ratios,
        notes=tuple(notes),
        cards=seen.cards,
        failures=seen.failures,
        findings=all_findings(seen),
        next_steps=next_steps(seen, conclusion),
        exit_status=_exit_status(seen, conclusion),
    )


def _exit_status(seen: Observations, conclusion: Conclusion) -> int:
    session = seen.session
    if session.search and session.search.is_answered:
        return 0
    if session.plan.search:
        return reader_of(session.plan.search.kind).exit_status(
            session.search.status if session.search else ""
        )
    if seen.failures or seen.bits_vary:
        return FAILED_STATUS
    return (
        UNTESTED_STATUS
        if conclusion.kind == "no-valid-trials"
        or seen.unseen
        or hashed_nothing(session)
        or checked_nothing(session)
        else 0
    )


def _iterations_per_rank(trial: Trial) -> int:
    """Of the rank that got least far."""
    counts: Counter[str | None] = Counter()
    for series in stats_of(trial).series:
        counts[series.rank] += series.iterations
    return min(counts.values(), default=0)
