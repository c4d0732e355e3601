"""Splits ready-made tensors into rows, so that --batch can regroup them."""

import bisect
import itertools
from functools import lru_cache

from ..core.errors import UsageError
from ..core.samples import AllData, DataSet, row_of
from ..core.tensors import Array, to_array
from .reading import Sample, Samples


def _row_count(data_set: DataSet) -> int:
    feeds = data_set.feeds
    counts = {feed.tensors[0].shape[:1] for feed in feeds if feed.tensors}
    if len(counts) != 1 or counts & {(), (0,)} or any(f.sequence or f.is_map for f in feeds):
        raise UsageError("the data's inputs share no first axis to batch; leave out --batch")
    return counts.pop()[0]


def from_sets(data: AllData) -> Samples:
    starts = [0, *itertools.accumulate(map(_row_count, data.sets()))]
    read_set = lru_cache(maxsize=1)(data.read)  # a set's rows are read one after another

    def find(number: int) -> tuple[DataSet, int, int]:
        """Returns a sample's data set, its row in that set, and the set's number of rows."""
        set_index = bisect.bisect(starts, number) - 1
        return (
            read_set(set_index),
            number - starts[set_index],
            starts[set_index + 1] - starts[set_index],
        )

    def sample(number: int) -> Sample:
        data_set, row, rows = find(number)
        arrays = {feed.name: to_array(feed.tensors[0]) for feed in data_set.feeds if feed.tensors}
        return row_of(arrays, row, rows)

    def name(number: int) -> str:
        data_set, row, rows = find(number)
        return f"{data_set.name}, row {row + 1}" if rows > 1 else data_set.name

    def labels(number: int) -> dict[str, Array]:
        data_set, row, rows = find(number)
        return row_of(data_set.arrays, row, rows)

    return Samples(starts[-1], sample, "rows of the data, padded with zeros", name, labels=labels)
