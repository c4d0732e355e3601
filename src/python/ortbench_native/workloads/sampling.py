"""Which of the user's sets are timed, and in which order. Answers are judged on all of them."""

import random
from collections.abc import Sequence

from ..core.samples import AllData, DataSet
from ..core.tensors import InputSet, byte_size_of

_MOST_SETS, _MOST_BYTES = 1000, 500_000_000
_GOLDEN_SHARE = 0.6180339887498949


def timed_sets(data: AllData, seed: int, most: int = _MOST_SETS) -> list[DataSet]:
    """Beyond the limits, this takes one set at random from each stretch of the data.

    A fixed stride would miss whatever repeats at another place, such as every second row.
    """
    chance, count = random.Random(seed), min(data.total, most)
    edges = [place * data.total // count for place in range(count + 1)]
    numbers = [chance.randrange(edges[place], edges[place + 1]) for place in range(count)]
    kept: dict[float, DataSet] = {}  # by a random priority, in the data's order
    total_bytes, lowest_dropped = 0, 1.0
    for number in numbers:
        if (priority := chance.random()) >= lowest_dropped:
            continue
        kept[priority] = data.read(number)
        total_bytes += byte_size_of(kept[priority].feeds)
        while total_bytes > _MOST_BYTES and len(kept) > 1:
            lowest_dropped = max(kept)
            total_bytes -= byte_size_of(kept.pop(lowest_dropped).feeds)
    return list(kept.values())


def timing_order(sets: Sequence[InputSet], seed: int) -> tuple[int, ...]:
    """A random order, any stretch of which holds its share of the small sets and of the large."""
    chance = random.Random(seed)
    places = chance.sample(range(len(sets)), len(sets))
    by_size = sorted(places, key=lambda place: byte_size_of(sets[place]))
    # Multiples of the golden ratio fill an interval evenly, however many of them are taken.
    start = chance.random()
    turns = sorted(range(len(sets)), key=lambda turn: (start + turn * _GOLDEN_SHARE) % 1)
    return tuple(place for _, place in sorted(zip(turns, by_size, strict=True)))
