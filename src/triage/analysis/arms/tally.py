"""An arm's trials, counted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from triage.analysis.stats.proportions import Rate
from triage.model.failure import Verdict
from triage.model.plan import Arm, Phase
from triage.session.model import Session, Trial


@dataclass(frozen=True)
class Tally:
    arm: Arm
    label: str
    trials: tuple[Trial, ...]

    @cached_property
    def outcomes(self) -> list[bool]:
        """Whether each valid trial failed, in the order they ran."""
        return [trial.failed for trial in self.trials if trial.valid]

    @cached_property
    def outcomes_by_card(self) -> dict[int, list[bool]]:
        by_card = defaultdict(list)
        for trial in self.trials:
            if trial.valid:
                by_card[trial.card].append(trial.failed)
        return dict(by_card)

    @cached_property
    def rates_by_card(self) -> dict[int, Rate]:
        return {card: Rate(sum(failed), len(failed)) for card, failed in self.outcomes_by_card.items()}

    @cached_property
    def rate(self) -> Rate:
        return Rate(sum(self.outcomes), len(self.outcomes))

    @property
    def failures(self) -> Counter[tuple[Verdict | None, Phase]]:
        return Counter(
            (trial.end.verdict, trial.end.phase) for trial in self.trials if trial.end and trial.failed
        )

    @property
    def not_valid(self) -> Counter[Verdict]:
        return Counter(trial.verdict for trial in self.trials if trial.verdict and not trial.valid)

    @property
    def counted(self) -> int:
        """Trials toward the plan's count. One that was cut short is run again."""
        return sum(
            not trial.start.extra and trial.end is not None and not trial.end.is_cut_short
            for trial in self.trials
        )


@dataclass(frozen=True)
class FactorRate:
    """All arms with one value of one factor, pooled."""

    factor: str
    value: str
    rate: Rate


def tallies_of(session: Session) -> tuple[Tally, ...]:
    by_arm: dict[str, list[Trial]] = defaultdict(list)
    for trial in session.trials:
        # The rest of a suite is part of a trial that has been counted as failed.
        if not trial.start.continues:
            by_arm[trial.arm].append(trial)
    plan = session.plan
    return tuple(
        Tally(arm, arm.name if plan.search else plan.label(arm.name), tuple(by_arm[arm.name]))
        for arm in plan.arms
    )


def ran_as_written(session: Session, tallies: Sequence[Tally]) -> bool:
    """Whether the number of trials was fixed before any was seen, as Fisher's test and a t interval need."""
    plan = session.header.plan
    if session.schedule.altered or plan.until_decided or plan.until_fail:
        return False
    # A card is retired for what its trials did, and the others then run more.
    if plan.spreads_over_cards and any(worker.is_retired for worker in session.workers.values()):
        return False
    return all(tally.counted == len(tally.trials) == plan.trials for tally in tallies)


def factor_rates(tallies: Sequence[Tally]) -> tuple[FactorRate, ...]:
    """Empty unless several factors vary, since the arms' own rates would say the same."""
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for tally in tallies:
        for factor, value in tally.arm.factors.items():
            outcomes[factor][value] += tally.outcomes
    varied = {factor: by_value for factor, by_value in outcomes.items() if len(by_value) > 1}
    return tuple(
        FactorRate(factor, value, Rate(sum(failed), len(failed)))
        for factor, by_value in varied.items()
        for value, failed in by_value.items()
        if len(varied) > 1
    )
