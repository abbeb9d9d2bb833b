"""The probability that each commit is the first bad one, and how much a trial would tell.

A commit is bad if it descends from the first bad one. Bad commits fail at one unknown rate, and good ones at
an unknown share of that rate, which is most likely none.
"""

import numpy as np

from triage.searches.bisect.history import History
from triage.searches.engine import Count
from triage.searches.posterior import RATE_PRIOR, RATES, Floats, Integers, coin_bits, trials_to_settle

_SHARES = np.array([0.0, 0.2, 0.4])
# One column for each pair of rates.
_BAD, _GOOD = np.repeat(RATES, len(_SHARES)), np.outer(RATES, _SHARES).ravel()
# Trials are chosen for what is usual. An answer must also hold where good commits are expected to fail.
USUAL, WARY = (np.log(np.outer(RATE_PRIOR, odds)).ravel() for odds in ([0.97, 0.02, 0.01], [0.3, 0.6, 0.1]))
_LOG_CHANCES = np.log(np.maximum([_BAD, 1 - _BAD, _GOOD, 1 - _GOOD], 1e-100))


class CommitPosterior:
    def __init__(
        self, history: History, prior: Floats, failed: Integers, passed: Integers, log_rate_prior: Floats
    ) -> None:
        """The counts are of each commit and its descendants, so commit 0 has them all."""
        self._history, self._prior = history, prior
        total = Count(int(failed[0]), int(passed[0]))
        # Commits with the same counts have the same likelihood, and there are few such groups.
        keys, self._group = np.unique(failed * (total.passed + 1) + passed, return_inverse=True)
        failures, passes = np.divmod(keys, total.passed + 1)
        counts = np.column_stack([failures, passes, total.failed - failures, total.passed - passes])
        logs = counts @ _LOG_CHANCES + log_rate_prior
        weights = np.exp(np.maximum(logs - logs.max(), -200))
        group_priors = np.bincount(self._group, prior)
        # For each group and pair of rates, the probability per unit of prior.
        self._weights: Floats = weights / (group_priors @ weights).sum()
        self.probabilities = self._spread(self._weights.sum(axis=1))
        # The geometric mean, since the trials needed go with one over the rate.
        self.rate = float(np.exp(group_priors @ self._weights @ _LOG_CHANCES[0]))

    def gains(self, seconds: tuple[float, float], repeats: int) -> tuple[Floats, Floats]:
        """Returns, for each commit, the bits that its trials tell, and their seconds.

        It is run `repeats` times or until it fails. `seconds` are those of a failure and of a pass.
        """
        weights = self._weights.sum(axis=1)
        if_bad, if_good = (self._weights @ (1 - (1 - rates) ** repeats) for rates in (_BAD, _GOOD))
        fails = self._expected(if_bad, if_good)
        noise = self._expected(*(weights * coin_bits(failing / weights) for failing in (if_bad, if_good)))
        lengths = (((1 - rates) ** np.arange(repeats)[:, None]).sum(axis=0) for rates in (_BAD, _GOOD))
        trials = self._expected(*(self._weights @ length for length in lengths))
        cost = fails * seconds[0] + (trials - fails) * seconds[1]
        return np.maximum(coin_bits(fails) - noise, 1e-100), cost

    def trials_left(self, confidence: float) -> float:
        return trials_to_settle(
            self.probabilities, int(self.probabilities.argmax()), self.rate, 1 - confidence
        )

    def _expected(self, if_bad: Floats, if_good: Floats) -> Floats:
        """Sums, for each commit, the first over the answers that make it bad and the second over the rest."""
        if_all_good = float(self._spread(if_good).sum())
        return if_all_good + self._history.sum_over_ancestors(self._spread(if_bad - if_good))

    def _spread(self, by_group: Floats) -> Floats:
        return self._prior * by_group[self._group]
