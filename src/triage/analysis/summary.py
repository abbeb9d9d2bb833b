"""All that a session's trials show. The console, the reports and the JSON each draw from this."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from triage.analysis.cards.table import CardFindings, card_findings
from triage.analysis.conclusion import Conclusion, conclude, digests_failure
from triage.analysis.digests import ArmDigests, arm_digests, difference_across_arms
from triage.analysis.hang_sites import HangSite, hang_sites
from triage.analysis.latency import (
    ArmLatency,
    LatencyRatio,
    arm_latency,
    drift_warnings,
    latency_ratios,
    samples_of,
)
from triage.analysis.next_steps import NextStep
from triage.analysis.notes import session_notes
from triage.analysis.tally import FactorRate, Tally, factor_rates, ran_as_written, tallies_of
from triage.analysis.trial_stats import stats_of
from triage.model.ops import Op
from triage.session.model import Session, Trial
from triage.text.humanize import plural

FAILED_STATUS, UNTESTED_STATUS = 1, 125
_SEARCH_STATUSES = {"found": 0, "cannot-run": UNTESTED_STATUS}


@dataclass(frozen=True)
class ArmSummary:
    tally: Tally
    digests: ArmDigests
    latency: tuple[ArmLatency, ...]

    @property
    def name(self) -> str:
        return self.tally.arm.name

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
    next_steps: tuple[NextStep, ...] = ()

    @property
    def first_difference(self) -> Op | None:
        return next((each.difference.op for each in self.session.op_comparisons if each.difference), None)

    @property
    def first_nan(self) -> Op | None:
        return next((t.ops.first_nan for t in self.session.trials if t.ops and t.ops.first_nan), None)

    @property
    def exit_status(self) -> int:
        if self.session.plan.search:
            search = self.session.search
            return _SEARCH_STATUSES.get(search.status, FAILED_STATUS) if search else FAILED_STATUS
        digests = {arm.tally.label: arm.digests for arm in self.arms}
        varies = digests_failure(self.session, digests, self.cards)
        if varies or any(trial.failed for trial in self.session.trials):
            return FAILED_STATUS
        return UNTESTED_STATUS if self.conclusion.kind == "no-valid-trials" else 0


def summarise(session: Session) -> Summary:
    tallies = tallies_of(session)
    samples = samples_of(session.trials)
    arms = tuple(
        ArmSummary(tally, arm_digests(tally.trials), arm_latency(samples, tally.arm.name))
        for tally in tallies
    )
    digests = {arm.tally.label: arm.digests for arm in arms}
    cards = card_findings(session, tallies)
    if session.plan.search:
        # A search chooses its arms by what they did, so a comparison between them would mislead.
        return Summary(
            session=session,
            conclusion=conclude(session, tallies, digests, cards),
            cards=cards,
            arms=arms,
            factors=(),
            places=hang_sites(session.trials),
            latency_ratios=(),
            notes=(*session_notes(session), *cards.retirements),
        )
    difference = None if session.plan.same_digests else difference_across_arms(digests)
    return Summary(
        session=session,
        conclusion=conclude(session, tallies, digests, cards),
        cards=cards,
        arms=arms,
        factors=factor_rates(tallies),
        places=hang_sites(session.trials),
        latency_ratios=latency_ratios(samples, session.plan, ran_as_written(session, tallies)),
        notes=(
            *session_notes(session),
            *cards.retirements,
            *([f"T{difference[1:]}; --same-digests would make that a failure."] if difference else []),
            *drift_warnings(samples),
        ),
    )


def _iterations_per_rank(trial: Trial) -> int:
    """Of the rank that got least far."""
    counts: Counter[str | None] = Counter()
    for series in stats_of(trial).series:
        counts[series.rank] += series.iterations
    return min(counts.values(), default=0)
