"""The beta and t distributions, as far as the intervals need them."""

import math
from functools import lru_cache

_TINY = 1e-300


def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def beta_cdf(x: float, a: float, b: float) -> float:
    if not 0 < x < 1:
        return float(x >= 1)
    # The fraction converges quickly on this side of the mean only.
    if x > (a + 1) / (a + b + 2):
        return 1 - _lower_tail(1 - x, b, a)
    return _lower_tail(x, a, b)


@lru_cache(maxsize=64)
def beta_quantile(q: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (middle, high) if beta_cdf(middle, a, b) < q else (low, middle)
    return (low + high) / 2


def t_critical(alpha: float, degrees: int) -> float:
    """The value that |t| passes with probability `alpha`."""
    return math.sqrt(degrees * (1 / beta_quantile(alpha, degrees / 2, 0.5) - 1))


def _lower_tail(x: float, a: float, b: float) -> float:
    """The continued fraction of DLMF 8.17.22, by Lentz's method."""
    fraction, above, below = 1.0, 1.0, 0.0
    for term in range(1, 20_000):
        m = term // 2
        numerator = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        coefficient = numerator * x / ((a + term - 1) * (a + term))
        below = 1 / (1 + coefficient * below or _TINY)
        above = 1 + coefficient / above or _TINY
        fraction *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta(a, b)) / (a * fraction)
