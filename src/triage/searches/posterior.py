"""The probability of each boundary of a `shrink` and each failure rate, and how much a trial would tell.

An answer is a boundary: trials at or past it fail at one unknown rate, and trials before it never do. So a
failure rules out every later boundary, and a pass multiplies each earlier one by one minus the rate. Given
the rate, the boundaries of several factors are independent, so their combinations are never listed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from triage.searches.engine import Count

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

RATES = np.concatenate([np.geomspace(0.02, 0.5, 13), [0.6, 0.7, 0.8, 0.9, 0.97, 1.0]])
_MOST_PASSES = 2047
MOST_BINS = 64
# The chance that the smallest failing setting has a rate of its own: at most, and per unit of its prior.
_RATE_CHANGES, _RATE_CHANGES_PER_PRIOR = 0.005, 5
_TINY = 1e-100


def _rate_prior() -> Floats:
    """A tenth of failures come every time. The rest are spread evenly, half of them on a log scale."""
    even, logarithmic = np.gradient(RATES[:-1]), np.gradient(np.log(RATES[:-1]))
    return np.append(0.45 * (even / even.sum() + logarithmic / logarithmic.sum()), 0.1)


RATE_PRIOR = _rate_prior()
_LOG_FAIL, _LOG_PASS = np.log(RATES), np.log(np.maximum(1 - RATES, _TINY))
# Row k is the chance of k passes at each rate. The floor keeps slow subnormal numbers out.
_ALL_PASS = np.maximum((1 - RATES) ** np.arange(_MOST_PASSES + 1)[:, None], _TINY)


def updated_rates(weights: Floats, count: Count) -> Floats:
    """The probability of each of RATES after trials that could all have failed."""
    return _normalised(np.log(weights + _TINY) + count.failed * _LOG_FAIL + count.passed * _LOG_PASS)


@dataclass(frozen=True)
class Axis:
    """The candidates for the boundary of one factor."""

    prior: Floats
    # The passes at or past each candidate, but for those at or past a failure.
    passes: Integers
    # The position of the smallest candidate that was seen to fail.
    smallest: int


class Posterior:
    def __init__(self, axes: Sequence[Axis], smallest: Count, larger: Count) -> None:
        """The counts are of the smallest setting that failed, and of all others at or past a failure."""
        self._axes = axes
        self._passes = [np.minimum(axis.passes, _MOST_PASSES) for axis in axes]
        priors = [np.bincount(passes, axis.prior) for axis, passes in zip(axes, self._passes, strict=True)]
        self._all_pass = [_ALL_PASS[: len(prior)] for prior in priors]
        self._evidence = [prior @ table for prior, table in zip(priors, self._all_pass, strict=True)]
        log_evidence = np.log([np.ones(len(RATES)), *self._evidence]).sum(axis=0)
        at_smallest = [float(axis.prior[axis.smallest]) for axis in axes]
        # Else a low rate, which leaves more answers open, would win by their number alone.
        changes = min(_RATE_CHANGES, _RATE_CHANGES_PER_PRIOR * math.prod(at_smallest))
        rates = updated_rates(
            (1 - changes) * updated_rates(RATE_PRIOR, larger) + changes * RATE_PRIOR, smallest
        )
        self.rates = _normalised(np.log(rates + _TINY) + log_evidence)
        # That every boundary is at the smallest candidate that was seen to fail.
        self.smallest_probability = float(self.rates @ np.exp(sum(map(math.log, at_smallest)) - log_evidence))

    @property
    def rate(self) -> float:
        """The geometric mean, since the trials needed go with one over the rate."""
        return float(np.exp(self.rates @ _LOG_FAIL))

    def probabilities(self, axis: int) -> Floats:
        return self._spread(axis, self._by_passes(axis, 1.0))

    def gains(self, axis: int, seconds: tuple[float, float]) -> tuple[Floats, Floats]:
        """Returns, for each candidate, the bits that a trial tells about the boundary, and its seconds.

        `seconds` are those of a failure and of a pass.
        """
        weights, failing = self._by_passes(axis, 1.0), self._by_passes(axis, RATES)
        fails = self._spread(axis, failing).cumsum()
        noise = self._spread(axis, weights * coin_bits(failing / weights)).cumsum()
        return np.maximum(coin_bits(fails) - noise, _TINY), fails * seconds[0] + (1 - fails) * seconds[1]

    def trials_left(self, confidence: float) -> float:
        return sum(
            trials_to_settle(
                self.probabilities(at), axis.smallest, self.rate, (1 - confidence) / len(self._axes)
            )
            for at, axis in enumerate(self._axes)
        )

    def _by_passes(self, axis: int, values: Floats | float) -> Floats:
        """For each number of passes, the probability of a candidate per unit of prior, times `values`."""
        return np.asarray(self._all_pass[axis] @ (self.rates * values / self._evidence[axis]))

    def _spread(self, axis: int, by_passes: Floats) -> Floats:
        return self._axes[axis].prior * by_passes[self._passes[axis]]


def trials_to_settle(chances: Floats, best: int, rate: float, risk: float) -> float:
    """Estimates the trials left: the open bits over what a trial carries, or the passes that prove `best`."""
    rate = min(rate, 0.999)
    capacity = np.log2(1 + rate * (1 - rate) ** ((1 - rate) / rate))
    bits = -chances @ np.log2(chances + _TINY)
    proof = np.log(max((1 - chances[best]) / risk, 1.0)) / -np.log1p(-rate)
    return float(max(1.3 * bits / capacity, proof))


def chance_to_run(positions: Integers, ran: Sequence[int], passed_over: Sequence[int]) -> Floats:
    """What cannot run comes in stretches, so the chance falls toward them, and with every miss in one."""
    if not len(passed_over):
        return np.ones(len(positions))
    stretch = np.searchsorted(np.sort(ran), passed_over)
    known = np.concatenate([ran, passed_over])
    chances = np.concatenate([np.ones(len(ran)), np.maximum(0.6 ** np.bincount(stretch)[stretch], _TINY)])
    order = np.argsort(known)
    return np.where(np.isin(positions, passed_over), 0.0, np.interp(positions, known[order], chances[order]))


def binned(positions: Integers, probabilities: Floats, count: int) -> tuple[float, ...]:
    """For a picture of `count` candidates. A probability covers those since the position before."""
    edges = np.linspace(0, count, min(count, MOST_BINS) + 1).round()
    below = np.interp(edges, np.append(0, positions + 1), np.append(0, probabilities.cumsum()))
    return tuple(np.diff(below).round(4).tolist())


def coin_bits(chances: Floats) -> Floats:
    heads = np.minimum(np.maximum(chances, 1e-15), 1 - 1e-15)
    return np.asarray(-heads * np.log2(heads) - (1 - heads) * np.log2(1 - heads))


def _normalised(logs: Floats) -> Floats:
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())
