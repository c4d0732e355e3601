"""Chooses which of the user's sets are timed, and in which order.

Answers are still judged on all the sets.
"""

import random
from collections.abc import Sequence

from ..core.samples import AllData, DataSet
from ..core.tensors import InputSet, byte_size_of

_MOST_SETS, _MOST_BYTES = 1000, 500_000_000
_INVERSE_GOLDEN_RATIO = 0.6180339887498949


def timed_sets(data: AllData, seed: int, most: int = _MOST_SETS) -> list[DataSet]:
    """Returns the sets to time: all of them, or a stratified random sample beyond the limits.

    The sample takes one set at random from each equal part of the data. A fixed stride would miss
    periodic patterns, such as a difference in every second row.
    """
    rng, count = random.Random(seed), min(data.total, most)
    edges = [index * data.total // count for index in range(count + 1)]
    numbers = [rng.randrange(edges[index], edges[index + 1]) for index in range(count)]
    kept: dict[float, DataSet] = {}  # keyed by a random priority, and in the data's order
    total_bytes, lowest_dropped = 0, 1.0
    for number in numbers:
        if (priority := rng.random()) >= lowest_dropped:
            continue
        kept[priority] = data.read(number)
        total_bytes += byte_size_of(kept[priority].feeds)
        while total_bytes > _MOST_BYTES and len(kept) > 1:
            lowest_dropped = max(kept)
            total_bytes -= byte_size_of(kept.pop(lowest_dropped).feeds)
    return list(kept.values())


def timing_order(sets: Sequence[InputSet], seed: int) -> tuple[int, ...]:
    """Returns a random order in which any run of consecutive sets mixes small and large evenly."""
    rng = random.Random(seed)
    shuffled = rng.sample(range(len(sets)), len(sets))
    by_size = sorted(shuffled, key=lambda index: byte_size_of(sets[index]))
    # Multiples of the golden ratio fill an interval evenly, however many of them are taken.
    start = rng.random()
    turns = sorted(range(len(sets)), key=lambda turn: (start + turn * _INVERSE_GOLDEN_RATIO) % 1)
    return tuple(index for _, index in sorted(zip(turns, by_size, strict=True)))
