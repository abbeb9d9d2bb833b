"""Latency between arms. Each trial gives one sample: its median with the warm-up left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, linear_regression, median, stdev

from triage.analysis.stats.distributions import t_critical
from triage.analysis.stats.proportions import ALPHA
from triage.analysis.trial.stats import stats_of
from triage.model.plan import Plan
from triage.model.trial_stats import Latency, series_name
from triage.session.model import Trial
from triage.text.humanize import listed

_FEWEST_ROUNDS = 3
_DRIFT_WITHIN = 1.2
_DRIFT_ACROSS = 1.05
_DRIFT_ALONE = 2.0
_DRIFTING_SHARE = 0.75
SHORTEST_MS = 1.0


@dataclass(frozen=True)
class Sample:
    trial: int
    # The trial's place within its arm on its card, which is its round while the arms alternate.
    index: int
    latency: Latency
    card: int = 0
    # How many trials its card has run before it; None where there is only one card.
    earlier: int | None = None

    @property
    def position(self) -> int:
        return self.trial if self.earlier is None else self.earlier


@dataclass(frozen=True)
class ArmLatency:
    """One arm on one series. The percentiles are medians over its trials."""

    series: str
    trials: int
    p50: float
    p99: float
    max: float
    max_trial: int
    max_at: int
    spikes: int


@dataclass(frozen=True)
class LatencyRatio:
    series: str
    arm: str
    baseline: str
    ratio: float
    # None with too few rounds in which the two ran back to back.
    interval: tuple[float, float] | None
    # The faster arm, if the trials show one.
    winner: str | None
    text: str


# By series name, then by arm.
Samples = Mapping[str, Mapping[str, Sequence[Sample]]]


def samples_of(trials: Sequence[Trial]) -> Samples:
    samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    on_card: Counter[int] = Counter()
    of_arm: Counter[tuple[int, str]] = Counter()
    for trial in trials:
        card = trial.card
        index, earlier = (of_arm[card, trial.arm], on_card[card]) if card else (trial.start.index, None)
        on_card[card] += 1
        of_arm[card, trial.arm] += 1
        for series in stats_of(trial).series:
            if trial.end and series.latency and series.latency.steady > 0:
                sample = Sample(trial.number, index, series.latency, card, earlier)
                samples[series_name(series.case, series.rank)][trial.arm].append(sample)
    return samples


def arm_latency(samples: Samples, arm: str) -> tuple[ArmLatency, ...]:
    return tuple(_arm_latency(series, by_arm[arm]) for series, by_arm in samples.items() if arm in by_arm)


def _arm_latency(series: str, samples: Sequence[Sample]) -> ArmLatency:
    slowest = max(samples, key=lambda sample: sample.latency.max)
    return ArmLatency(
        series=series,
        trials=len(samples),
        p50=median(sample.latency.steady for sample in samples),
        p99=median(sample.latency.steady_p99 for sample in samples),
        max=slowest.latency.max,
        max_trial=slowest.trial,
        max_at=slowest.latency.max_at,
        spikes=sum(sample.latency.spike_count for sample in samples),
    )


def latency_ratios(samples: Samples, plan: Plan, fixed_count: bool) -> tuple[LatencyRatio, ...]:
    """Each arm against the first. A t interval holds for one look, so only a fixed count names a winner."""
    pairs = []
    for series, by_arm in samples.items():
        baseline, *others = [arm.name for arm in plan.arms if arm.name in by_arm]
        pairs += [(series, baseline, arm) for arm in others]
    ratios = []
    for series, baseline, arm in pairs:
        ratio, interval = estimate_ratio(
            samples[series][baseline], samples[series][arm], len(plan.arms), ALPHA / len(pairs)
        )
        is_apart = interval is not None and not interval[0] <= 1 <= interval[1]
        winner = (arm if ratio < 1 else baseline) if fixed_count and is_apart else None
        text = _ratio_text(plan, series, arm, baseline, ratio, interval)
        verdict = f"{plan.label(winner)} is faster" if winner else "no winner" + (" yet" if is_apart else "")
        ratios.append(LatencyRatio(series, arm, baseline, ratio, interval, winner, f"{text}: {verdict}."))
    return tuple(ratios)


def estimate_ratio(
    baseline: Sequence[Sample], other: Sequence[Sample], arms: int, alpha: float
) -> tuple[float, tuple[float, float] | None]:
    """The crossover estimator (Hills and Armitage 1979): the two orders weigh the same, so drift cancels.

    Pairs are taken within a card.
    The spread is taken over both orders together, so drift widens the interval as well.
    """
    partners = {(sample.card, sample.index): sample for sample in baseline}
    by_order: dict[bool, list[float]] = {True: [], False: []}
    for sample in other:
        partner = partners.get((sample.card, sample.index))
        if partner and abs(sample.position - partner.position) < arms:
            by_order[sample.trial > partner.trial].append(
                math.log(sample.latency.steady / partner.latency.steady)
            )
    after, before = by_order.values()
    if not after or not before or len(after + before) < _FEWEST_ROUNDS:
        return _typical(other) / _typical(baseline), None
    centre = (fmean(after) + fmean(before)) / 2
    error = stdev(after + before) * math.sqrt(1 / len(after) + 1 / len(before)) / 2
    margin = min(t_critical(alpha, len(after + before) - 1) * error, 50)
    return math.exp(centre), (math.exp(centre - margin), math.exp(centre + margin))


def _typical(samples: Sequence[Sample]) -> float:
    return median(sample.latency.steady for sample in samples)


def _ratio_text(
    plan: Plan, series: str, arm: str, baseline: str, ratio: float, interval: tuple[float, float] | None
) -> str:
    spread = f"an interval needs {_FEWEST_ROUNDS} alternating rounds"
    if interval:
        spread = f"95% interval {interval[0]:.3g} to {interval[1]:.3g}"
    where = f" in {series}" if series else ""
    return f"{plan.label(arm)} takes {ratio:.3g} times as long as {plan.label(baseline)}{where} ({spread})"


def drift_warnings(trials: Sequence[Trial], arms: int) -> list[str]:
    """Only of times that the repro measured itself, and that are long enough not to be noise."""
    samples = samples_of([trial for trial in trials if not stats_of(trial).is_inferred])
    timed = [
        by_arm
        for by_arm in samples.values()
        if median(each.latency.steady for of_arm in by_arm.values() for each in of_arm) >= SHORTEST_MS
    ]
    warnings = []
    if drifts := next(filter(None, map(_drifts_within, timed)), None):
        trial, drift = max(drifts.items(), key=lambda item: item[1])
        noun = "trials" if len(drifts) > 1 else "trial"
        warnings.append(
            f"Latency drifts within {noun} {listed(map(str, sorted(drifts)))}: "
            f"the last third of trial {trial} takes {drift:.2f} times as long as its first."
        )
    # A small trend matters only to a comparison of arms.
    least = _DRIFT_ACROSS if arms > 1 else _DRIFT_ALONE
    changes = [change for by_arm in timed if (change := _change_across(by_arm)) and _is_far(change, least)]
    if changes:
        warnings.append(
            f"Latency drifts across the session: the last trial takes {changes[0]:.2f} times as long as the "
            "first, whatever its arm. Check the machine's clocks, heat and load."
        )
    return warnings


def _drifts_within(by_arm: Mapping[str, Sequence[Sample]]) -> dict[int, float]:
    """By trial, for an arm whose trials mostly slow down. One that speeds up is still warming up."""
    for samples in by_arm.values():
        least = _DRIFT_WITHIN if len(samples) >= _FEWEST_ROUNDS else _DRIFT_ALONE
        drifts = {each.trial: drift for each in samples if (drift := each.latency.drift or 0) >= least}
        if len(drifts) >= _DRIFTING_SHARE * len(samples):
            return drifts
    return {}


def _change_across(by_arm: Mapping[str, Sequence[Sample]]) -> float | None:
    """The trend over the session, with each arm's and card's level taken out, where it is clear."""
    groups = defaultdict(list)
    for arm, of_arm in by_arm.items():
        for sample in of_arm:
            groups[arm, sample.card].append(sample)
    when, level = [], []
    for samples in groups.values():
        logs = [math.log(sample.latency.steady) for sample in samples]
        middle, mean = fmean(sample.trial for sample in samples), fmean(logs)
        when += [sample.trial - middle for sample in samples]
        level += [value - mean for value in logs]
    degrees = len(when) - len(groups) - 1
    if degrees < 2:
        return None
    slope = linear_regression(when, level).slope
    residual = sum((y - slope * x) ** 2 for x, y in zip(when, level, strict=True)) / degrees
    is_clear = abs(slope) > t_critical(0.01, degrees) * math.sqrt(residual / sum(x * x for x in when))
    numbers = [sample.trial for samples in by_arm.values() for sample in samples]
    change = math.exp(max(min(slope * (max(numbers) - min(numbers)), 50), -50))
    return change if is_clear else None


def _is_far(ratio: float, factor: float) -> bool:
    return not 1 / factor < ratio < factor
