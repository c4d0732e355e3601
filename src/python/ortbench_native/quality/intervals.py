"""95% intervals from running sums, so that memory does not grow with the data."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from ..core.tensors import Array
from ..core.text import printable
from ..results.records import WorstSample
from ..stats.intervals import t_critical

Interval = tuple[float, float]
_Z = 1.959964
_MAX_DEGREES_OF_FREEDOM = (
    200  # degrees of freedom, beyond which the t critical value changes by under 1%
)
# The items within one sample are correlated. With fewer samples than this, the correlation cannot
# be estimated, so the items are treated as independent.
_MIN_CLUSTERS = 8
_WORST_KEPT = 5


def critical(count: int) -> float:
    return t_critical(0.05, min(count - 1, _MAX_DEGREES_OF_FREEDOM))


def wilson(share: float, count: float) -> Interval:
    spread = _Z * math.sqrt(share * (1 - share) / count + (_Z / count) ** 2 / 4)
    centre, scale = share + _Z**2 / count / 2, 1 + _Z**2 / count
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return min(max(low, 0), share), max(min(high, 1), share)


class Ratio:
    """A ratio estimator: the sum of the samples' amounts divided by the sum of their weights."""

    def __init__(self) -> None:
        self.count, self.amount, self.weight = 0, 0.0, 0.0
        self._amount_squares = self._products = self._weight_squares = 0.0

    def add(self, amounts: Array, weights: Array) -> None:
        amounts, weights = amounts.astype(np.float64), weights.astype(np.float64)
        self.count += len(amounts)
        self.amount += float(amounts.sum())
        self.weight += float(weights.sum())
        self._amount_squares += float(amounts @ amounts)
        self._products += float(amounts @ weights)
        self._weight_squares += float(weights @ weights)

    @property
    def value(self) -> float:
        return self.amount / self.weight

    @property
    def has_clusters(self) -> bool:
        return self.count >= _MIN_CLUSTERS

    def variance(self) -> float:
        """Returns the variance of `value`. It needs at least two samples."""
        value = self.value
        squares = self._amount_squares - 2 * value * self._products
        squares += value**2 * self._weight_squares
        return max(squares, 0) * self.count / (self.count - 1) / self.weight**2

    def mean_interval(self) -> Interval | None:
        if self.count < 2:
            return None
        width = critical(self.count) * math.sqrt(self.variance())
        return self.value - width, self.value + width

    def share_interval(self) -> Interval:
        """Returns Wilson's interval for the effective sample size.

        That is the number of independent items which would have the observed variance.
        """
        share, items = self.value, self.weight
        if self.has_clusters and items > self.count and 0 < share < 1 and self.variance():
            items = min(items, share * (1 - share) / self.variance())
        return wilson(share, items)


class Worst:
    """Keeps the few samples with the highest loss. Those that are lost to a NaN come first."""

    def __init__(self) -> None:
        self._heap: list[tuple[bool, float, int, str]] = []
        self._seen = 0

    def add(self, names: Sequence[str], losses: Array, is_lost: "Array | None" = None) -> None:
        is_lost = np.zeros(len(names), bool) if is_lost is None else is_lost
        threshold = self._heap[0][1] if len(self._heap) == _WORST_KEPT else 0
        for index in map(int, np.flatnonzero((losses > threshold) | is_lost)):
            order = -self._seen - index  # the first wins a tie
            push = heapq.heappush if len(self._heap) < _WORST_KEPT else heapq.heappushpop
            push(self._heap, (bool(is_lost[index]), float(losses[index]), order, names[index]))
        self._seen += len(names)

    def samples(self) -> tuple[WorstSample, ...]:
        ranked = sorted(self._heap, reverse=True)
        return tuple(WorstSample(printable(name), value) for _, value, _, name in ranked)
