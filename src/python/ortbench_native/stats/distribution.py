"""A latency distribution that holds any number of samples in bounded memory."""

import itertools
import math
from collections.abc import Iterable, Sequence

from .. import _core
from ..results.records import PERCENTILES, Latency
from .intervals import FEWEST_PROCESSES, t_critical

Histogram = tuple[tuple[int, int], ...]  # (nanoseconds, runs)

_SAVED_BUCKETS = 256
SAMPLES_BEYOND_A_PERCENTILE = 10
_MIN_RUNS_ABOVE_LOWER_END = 5


def unsupported_percentiles(runs: int) -> tuple[str, ...]:
    return tuple(
        name
        for name, share in PERCENTILES.items()
        if round(runs * (1 - share), 6) < SAMPLES_BEYOND_A_PERCENTILE
    )


def bin_width(
    histograms: Iterable[Sequence[tuple[int, int]]], low: int, high: int, bins: int
) -> int:
    """Returns a bin width that is a multiple of the clock's or the saved buckets' resolution.

    With any other width, neighbouring bins would be alternately too full and too empty.
    """
    step = max(_resolution([pair for pair in each if pair[0] <= high]) for each in histograms)
    return step * max(1, math.ceil((high - low + 1) / (step * bins)))


def _resolution(histogram: Sequence[tuple[int, int]]) -> int:
    if sum(count for _, count in histogram) < 2 * len(histogram):
        return 1  # if times seldom repeat, their spacing is random and not a resolution
    upper = sorted({value for value, _ in histogram})[len(histogram) // 2 :]
    return min((b - a for a, b in itertools.pairwise(upper)), default=1)


class Distribution(_core.Distribution):
    def percentile(self, share: float) -> int:
        """Returns the smallest sample that is at least as large as this share of all samples."""
        return self.ranked(max(1, math.ceil(round(share * self.count, 6))))

    def latency(self) -> Latency:
        spread = math.sqrt(self.squared_deviations / (self.count - 1)) if self.count > 1 else None
        percentiles = {name: self.percentile(share) for name, share in PERCENTILES.items()}
        mean = self.total / self.count
        return Latency(min=self.least, mean=mean, stddev=spread, max=self.greatest, **percentiles)

    def histogram(self) -> Histogram:
        return tuple(self.buckets(_SAVED_BUCKETS))

    def percentile_intervals(self, processes: Sequence[Histogram]) -> dict[str, tuple[int, int]]:
        """Returns Woodruff's 95% intervals for the percentiles with enough runs and processes.

        The share of runs at or below a percentile varies between processes. The interval of that
        share gives the ranks of the samples at the two ends.
        """
        if len(processes) < FEWEST_PROCESSES:
            return {}
        found, count = {}, self.count
        for name, share in PERCENTILES.items():
            error = _error_of_share(processes, self.percentile(share))
            # The error cannot be smaller than it would be for independent runs.
            error = max(error, math.sqrt(share * (1 - share) / count))
            width = t_critical(0.05, len(processes) - 1) * error
            low, high = math.floor((share - width) * count), math.ceil((share + width) * count)
            if round(count * (1 - share), 6) >= 1:
                low = min(low, count - _MIN_RUNS_ABOVE_LOWER_END)
                found[name] = self.ranked(max(low, 1)), self.ranked(min(high, count))
        return found


def _error_of_share(processes: Sequence[Histogram], ns: int) -> float:
    """The standard error of the share of runs that take at most this long."""
    runs = [sum(count for _, count in each) for each in processes]
    within = [sum(count for value, count in each if value <= ns) for each in processes]
    share = sum(within) / sum(runs)
    squares = sum((hits - share * total) ** 2 for hits, total in zip(within, runs, strict=True))
    return math.sqrt(squares * len(runs) / (len(runs) - 1)) / sum(runs)
