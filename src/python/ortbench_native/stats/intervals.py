"""Confidence intervals across processes."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean, variance
from typing import NamedTuple

# An interval needs this many processes. With two, its half-width would be over six times their
# difference.
FEWEST_PROCESSES = 3
WIDEST_SHARE = 0.5  # a wider relative half-width only shows that there were too few processes
_TRIMMED_SHARE = 0.2
_MIN_COUNT_TO_TRIM = 8


class Estimate(NamedTuple):
    centre: float
    standard_error: float
    freedom: int
    upper_error: float | None = None  # the error above the centre, if the interval is asymmetric

    @property
    def error_above(self) -> float:
        return self.standard_error if self.upper_error is None else self.upper_error

    def ends(self, alpha: float) -> tuple[float, float]:
        above = self._replace(standard_error=self.error_above)
        return self.centre - self.half_width(alpha), self.centre + above.half_width(alpha)

    def half_width(self, alpha: float) -> float:
        if self.freedom < 1:
            return math.inf
        return t_critical(alpha, self.freedom) * self.standard_error


def _t_coverage(angle: float, freedom: int) -> float:
    """P(|T| < t) for t = sqrt(freedom) * tan(angle): a finite series for whole `freedom`."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return 2 / math.pi * (angle + series) if odd else series


@lru_cache(maxsize=1024)
def t_critical(alpha: float, freedom: int) -> float:
    """Student's two-sided critical value. SciPy would add 100 MB for this one function."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_coverage(middle, freedom) < 1 - alpha else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def trimmed_mean(values: Sequence[float]) -> Estimate:
    """Returns Tukey and McLaughlin's trimmed mean, which is robust to one outlying process."""
    ordered, count = sorted(values), len(values)
    cut = int(count * _TRIMMED_SHARE) if count >= _MIN_COUNT_TO_TRIM else 0
    kept = ordered[cut : count - cut]
    if count < 2:
        return Estimate(kept[0], math.inf, 0)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    squared_error = variance(winsorised) * (count - 1) / (len(kept) * (len(kept) - 1))
    return Estimate(fmean(kept), math.sqrt(squared_error), len(kept) - 1)


def median_precision(process_medians: Sequence[float]) -> float | None:
    """Returns the relative half-width of the 95% interval of the processes' typical median."""
    if len(process_medians) < FEWEST_PROCESSES:
        return None
    logs = [math.log(value) for value in process_medians]
    precision = math.expm1(trimmed_mean(logs).half_width(0.05))
    return precision if precision <= WIDEST_SHARE else None


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Returns Student's 95% interval for a positive mean, or None if it is too wide to use."""
    if len(values) < FEWEST_PROCESSES:
        return None
    mean = Estimate(fmean(values), math.sqrt(variance(values) / len(values)), len(values) - 1)
    return mean.ends(0.05) if mean.half_width(0.05) <= WIDEST_SHARE * mean.centre else None
