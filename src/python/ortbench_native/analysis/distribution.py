"""Any number of samples in bounded memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..records import PERCENTILES, Latency

Integers = NDArray[np.int64]

EXACT_SAMPLES = 250_000
_KEPT_BITS = 13  # beyond EXACT_SAMPLES, a percentile is within 2**-13 of the true one
_SAVED_BUCKETS = 256
SAMPLES_BEYOND_A_PERCENTILE = 10


def median(samples: Integers) -> int:
    """By nearest rank, and at least 1 so that ratios exist on a coarse clock."""
    middle = (len(samples) - 1) // 2
    return max(1, int(np.partition(samples, middle)[middle]))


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


def _rounded(values: Integers, bits: int) -> Integers:
    shift = np.maximum(np.frexp(values)[1] - bits, 0).astype(np.int64)
    half_step = (1 << shift) >> 1
    return np.asarray(((values + half_step) >> shift) << shift)


def _merged(values: Integers, counts: Integers) -> tuple[Integers, Integers]:
    distinct, position = np.unique(values, return_inverse=True)
    return distinct, np.bincount(position, counts).astype(np.int64)


class Distribution:
    """The count, extremes, mean and deviation are always exact."""

    def __init__(self) -> None:
        self.count = 0
        self.total = 0
        self._least = self._greatest = 0
        self._squared_deviations = 0.0
        self._values: Integers = np.empty(0, np.int64)
        self._counts: Integers = np.empty(0, np.int64)
        self._pending: list[Integers] = []
        self._pending_count = 0

    def add(self, samples: Integers) -> None:
        """Cheap, since it runs between the blocks of a comparison."""
        self._pending.append(samples)
        self._pending_count += len(samples)
        self.count += len(samples)
        self.total += int(samples.sum())
        if self._pending_count > EXACT_SAMPLES:
            self._absorb_pending()

    def percentile(self, share: float) -> int:
        """The least sample that at least this share of all samples do not exceed."""
        return self.ranked(max(1, math.ceil(round(share * self.count, 6))))

    def ranked(self, rank: int) -> int:
        """The sample at this place in rising order, counted from 1."""
        self._absorb_pending()
        value = int(self._values[np.searchsorted(np.cumsum(self._counts), rank)])
        return max(1, min(max(value, self._least), self._greatest))

    def latency(self) -> Latency:
        self._absorb_pending()
        spread = math.sqrt(self._squared_deviations / (self.count - 1)) if self.count > 1 else None
        percentiles = {name: self.percentile(share) for name, share in PERCENTILES.items()}
        mean = self.total / self.count
        return Latency(min=self._least, mean=mean, stddev=spread, max=self._greatest, **percentiles)

    def histogram(self) -> tuple[tuple[int, int], ...]:
        """As fine as a few hundred buckets allow."""
        self._absorb_pending()
        values, counts, bits = self._values, self._counts, _KEPT_BITS
        while len(values) > _SAVED_BUCKETS:
            values, counts = _merged(_rounded(self._values, bits), self._counts)
            bits -= 1
        return tuple(zip(values.tolist(), counts.tolist(), strict=True))

    def _absorb_pending(self) -> None:
        if not self._pending:
            return
        samples = np.concatenate(self._pending)
        self._absorb_moments(samples)
        values, counts = np.unique(samples, return_counts=True)
        values = np.concatenate([self._values, values])
        if self.count > EXACT_SAMPLES:
            values = _rounded(values, _KEPT_BITS)
        self._values, self._counts = _merged(values, np.concatenate([self._counts, counts]))
        self._pending, self._pending_count = [], 0

    def _absorb_moments(self, samples: Integers) -> None:
        count, total = len(samples), int(samples.sum())
        self._squared_deviations += float(samples.var()) * count
        least, greatest = int(samples.min()), int(samples.max())
        if before := self.count - count:
            gap = total / count - (self.total - total) / before
            self._squared_deviations += gap * gap * count * before / self.count
            least, greatest = min(least, self._least), max(greatest, self._greatest)
        self._least, self._greatest = least, greatest
