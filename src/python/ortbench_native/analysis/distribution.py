"""Any number of samples in bounded memory."""

import itertools
import math
from collections.abc import Iterable, Sequence

from .. import _core
from ..records import PERCENTILES, Latency

_SAVED_BUCKETS = 256
SAMPLES_BEYOND_A_PERCENTILE = 10


def unsupported_percentiles(runs: int) -> tuple[str, ...]:
    return tuple(
        name
        for name, share in PERCENTILES.items()
        if round(runs * (1 - share), 6) < SAMPLES_BEYOND_A_PERCENTILE
    )


def bin_width(
    histograms: Iterable[Sequence[tuple[int, int]]], low: int, high: int, bins: int
) -> int:
    """It holds whole steps of the clock or of the saved buckets, or neighbours would alternate."""
    step = max(_step([pair for pair in each if pair[0] <= high]) for each in histograms)
    return step * max(1, math.ceil((high - low + 1) / (step * bins)))


def _step(histogram: Sequence[tuple[int, int]]) -> int:
    if sum(count for _, count in histogram) < 2 * len(histogram):
        return 1  # times that seldom repeat lie apart by chance, not by a step
    upper = sorted({value for value, _ in histogram})[len(histogram) // 2 :]
    return min((b - a for a, b in itertools.pairwise(upper)), default=1)


class Distribution(_core.Distribution):
    def percentile(self, share: float) -> int:
        """The least sample that at least this share of all samples do not exceed."""
        return self.ranked(max(1, math.ceil(round(share * self.count, 6))))

    def latency(self) -> Latency:
        spread = math.sqrt(self.squared_deviations / (self.count - 1)) if self.count > 1 else None
        percentiles = {name: self.percentile(share) for name, share in PERCENTILES.items()}
        mean = self.total / self.count
        return Latency(min=self.least, mean=mean, stddev=spread, max=self.greatest, **percentiles)

    def histogram(self) -> tuple[tuple[int, int], ...]:
        return tuple(self.buckets(_SAVED_BUCKETS))
