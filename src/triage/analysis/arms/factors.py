"""Which factors the failure depends on, when a plan runs every combination of several.

The arms of the rule that fits best are tested against all others. Since the rule was picked from many, its
p-value is divided by its weight (weighted Bonferroni). So with no effect, at most 5% of sessions name one.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from triage.analysis.arms.pairwise import Test
from triage.analysis.arms.tally import Tally
from triage.analysis.stats.proportions import ALPHA, Rate, pooled, unpaired_sequential_p
from triage.analysis.stats.rules import FactorLevels, best_rule
from triage.analysis.stats.stratified import excess_p
from triage.text.humanize import listed
from triage.text.settings import setting_words, with_and_without


@dataclass(frozen=True)
class FactorFinding:
    # A clause with no subject: "fails only with batch=32 and --fused (16 of 16, against 0 of 48)".
    text: str
    p: float
    # The arm that fails most among those that the text describes.
    worst: str


def is_factorial(tallies: Sequence[Tally]) -> bool:
    """Whether several factors vary, in all combinations. Else one factor's effect may be another's."""
    return len(_factors([tally.arm.factors for tally in tallies])) > 1


def by_factor(tallies: Sequence[Tally], test: Test) -> FactorFinding | None:
    factors = _factors([tally.arm.factors for tally in tallies])
    failed = sum(tally.rate.failed for tally in tallies)
    if len(factors) < 2 or failed in (0, sum(tally.rate.valid for tally in tallies)):
        return None
    tallies = [tally for tally in tallies if tally.rate.valid]
    settings = [tally.arm.factors for tally in tallies]
    positions = tuple(
        tuple(factor.values.index(each[factor.name]) for factor in factors) for each in settings
    )
    rule = best_rule(factors, positions, tuple(tally.rate for tally in tallies))
    if rule is None:
        return None
    worse = [tally for tally, at in zip(tallies, positions, strict=True) if rule.matches(at)]
    others = [tally for tally, at in zip(tallies, positions, strict=True) if not rule.matches(at)]
    p = _p(worse, others, test) / rule.weight
    if p > ALPHA:
        return None
    named = {factor: sorted(at) for factor, at in zip(factors, rule.values, strict=True) if at}
    inside, outside = pooled(tally.rate for tally in worse), pooled(tally.rate for tally in others)
    how = "more often" if outside.failed else "only"
    counts = f"{inside.failed} of {inside.valid}, against {outside.failed} of {outside.valid}"
    return FactorFinding(
        f"fails {how} {_conditions(named, rule.is_any_of)} ({counts})",
        p,
        worst=max(worse, key=lambda tally: tally.rate.fraction).arm.name,
    )


def _factors(settings: Sequence[Mapping[str, str]]) -> tuple[FactorLevels, ...]:
    if not settings or any(each.keys() != settings[0].keys() for each in settings):
        return ()
    values = {name: tuple(dict.fromkeys(each[name] for each in settings)) for name in settings[0]}
    combinations = {tuple(each[name] for name in values) for each in settings}
    if len(combinations) != math.prod(map(len, values.values())):
        return ()
    return tuple(_factor(name, each) for name, each in values.items() if len(each) > 1)


def _factor(name: str, values: tuple[str, ...]) -> FactorLevels:
    try:
        is_numeric = all(math.isfinite(float(value)) for value in values)
    except ValueError:
        is_numeric = False
    return FactorLevels(name, tuple(sorted(values, key=float)) if is_numeric else values, is_numeric)


def _p(worse: Sequence[Tally], others: Sequence[Tally], test: Test) -> float:
    """Within each card, so that a bad card favours no rule."""
    by_card: dict[int, tuple[list[Rate], list[Rate]]] = defaultdict(lambda: ([], []))
    for side, tallies in enumerate((worse, others)):
        for tally in tallies:
            for card, rate in tally.rates_by_card.items():
                by_card[card][side].append(rate)
    tables = [(pooled(inside), pooled(outside)) for inside, outside in by_card.values()]
    if test == "fisher":
        return excess_p(tables)
    inside, outside = (pooled(side) for side in zip(*tables, strict=True))
    return max(excess_p(tables), unpaired_sequential_p(inside, outside))


def _conditions(named: Mapping[FactorLevels, Sequence[int]], is_any_of: bool) -> str:
    phrases = [_condition(factor, chosen) for factor, chosen in named.items()]
    if len(phrases) > 1:
        phrases = [f"({phrase})" if " or " in phrase and not is_any_of else phrase for phrase in phrases]
    return with_and_without(phrases, "or" if is_any_of else "and")


def _condition(factor: FactorLevels, chosen: Sequence[int]) -> str:
    values = [factor.values[at] for at in chosen]
    if len(values) == 1:
        return setting_words(factor.name, values[0], factor.values)
    if factor.is_numeric and chosen[-1] - chosen[0] == len(chosen) - 1:
        if chosen[-1] == len(factor.values) - 1:
            return f"{factor.name} ≥ {values[0]}"
        if chosen[0] == 0:
            return f"{factor.name} ≤ {values[-1]}"
    return f"{factor.name}={listed((value or 'empty' for value in values), 12).replace(' and ', ' or ')}"
