"""The rows of ready-made tensors, for --batch to group anew."""

from collections.abc import Sequence

from ...core.errors import UsageError
from ...core.tensors import InputSet, to_array
from .reading import Samples


def from_sets(sets: Sequence[InputSet]) -> Samples:
    rows = []
    for feeds in sets:
        arrays = {feed.name: to_array(feed.tensors[0]) for feed in feeds if feed.tensors}
        counts = {array.shape[:1] for array in arrays.values()}
        if len(counts) != 1 or counts & {(), (0,)} or any(f.sequence or f.is_map for f in feeds):
            raise UsageError("the data's inputs share no first axis to batch; leave out --batch")
        (count,) = counts.pop()
        rows += [{name: each[n : n + 1] for name, each in arrays.items()} for n in range(count)]
    return Samples(len(rows), rows.__getitem__, "rows of the data, padded with zeros")
