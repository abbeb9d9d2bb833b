"""Failure rates: intervals, tests between two arms, and how many trials an answer takes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

from triage.analysis.stats.distributions import beta_quantile, log_beta

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Rate:
    failed: int
    valid: int

    @property
    def fraction(self) -> float:
        return self.failed / self.valid if self.valid else 0.0

    @property
    def interval(self) -> tuple[float, float] | None:
        """Clopper and Pearson (1934), 95%. No valid trial is neither 0% nor 100%."""
        failed, passed = self.failed, self.valid - self.failed
        if not self.valid:
            return None
        low = beta_quantile(ALPHA / 2, failed, passed + 1) if failed else 0.0
        high = beta_quantile(1 - ALPHA / 2, failed + 1, passed) if passed else 1.0
        return low, high

    @property
    def interval_text(self) -> str:
        interval = self.interval
        return "–" if interval is None else f"{percent(interval[0])[:-1]}–{percent(interval[1])}"


def pooled(rates: Iterable[Rate]) -> Rate:
    each = list(rates)
    return Rate(sum(rate.failed for rate in each), sum(rate.valid for rate in each))


def log_likelihood(failed: int, valid: int) -> float:
    """Of these outcomes, at the rate that explains them best."""
    return sum(count * math.log(count / valid) for count in (failed, valid - failed) if count)


def percent(fraction: float) -> str:
    """Never rounded to 0% or 100%, which would claim certainty."""
    value = 100 * fraction
    if 0 < value < 1:
        return f"{value:.{1 - math.floor(math.log10(value))}f}".rstrip("0").rstrip(".") + "%"
    return f"{min(value, 99.9):.1f}%" if 99 < value < 100 else f"{value:.0f}%"


@lru_cache(maxsize=64)
def fisher_p(one: Rate, other: Rate) -> float:
    """Fisher's exact test, two-sided: the weight of all tables that are no likelier than this one."""
    failures = one.failed + other.failed
    weights = {
        failed: math.comb(one.valid, failed) * math.comb(other.valid, failures - failed)
        for failed in range(max(0, failures - other.valid), min(failures, one.valid) + 1)
    }
    return sum(weight for weight in weights.values() if weight <= weights[one.failed]) / sum(weights.values())


def sequential_p(one: Sequence[bool], other: Sequence[bool]) -> float:
    """A p-value that holds however often one looks: one over an e-value.

    The n-th trials of two arms make a pair. With equal arms, a pair in which only one failed is a fair
    coin (Wald 1947, chapter 6). The e-value is the likelihood ratio against that, mixed over Jeffreys'
    prior (Robbins 1970), and by Ville's inequality it ever reaches 20 in at most 5% of sessions.
    """
    pairs = list(zip(one, other, strict=False))
    only_one, only_other = pairs.count((True, False)), pairs.count((False, True))
    mixed = log_beta(only_one + 0.5, only_other + 0.5) - log_beta(0.5, 0.5)
    return math.exp(-max(mixed + (only_one + only_other) * math.log(2), 0.0))


def unpaired_sequential_p(one: Rate, other: Rate) -> float:
    """Like `sequential_p`, for groups of any sizes: two rates, each mixed over Jeffreys' prior, against the
    one rate that fits best (Wasserman, Ramdas and Balakrishnan 2020).
    """
    apart = sum(log_beta(r.failed + 0.5, r.valid - r.failed + 0.5) - log_beta(0.5, 0.5) for r in (one, other))
    return math.exp(min(log_likelihood(one.failed + other.failed, one.valid + other.valid) - apart, 0.0))


def rate_ruled_out(clean_trials: int) -> float:
    """After so many trials with no failure, a rate above this is ruled out (95%, one-sided)."""
    return -math.expm1(math.log(ALPHA) / clean_trials)


def clean_trials_needed(rate: float) -> int:
    return 1 if rate >= 1 else math.ceil(math.log(ALPHA) / math.log1p(-rate))


def trials_needed(one: float, other: float, alpha: float = ALPHA) -> int:
    """Trials per arm that tell two true rates apart four times in five (Fleiss, Tytun and Ury 1980)."""
    gap, mean, quantile = abs(one - other), (one + other) / 2, NormalDist().inv_cdf
    if_equal = quantile(1 - alpha / 2) * math.sqrt(2 * mean * (1 - mean))
    if_apart = quantile(POWER) * math.sqrt(one * (1 - one) + other * (1 - other))
    plain = ((if_equal + if_apart) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)
