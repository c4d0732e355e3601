"""Groups samples into batches, and pads each batch to its longest sample."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import NoBatchAxis
from ...core.tensors import Array, Feed, Port, from_array
from ..sharing import check_fit
from .reading import Sample, Samples

MOST_SETS, MOST_BYTES = 1000, 500_000_000


def batch_size(ports: Sequence[Port], asked: int | None) -> int:
    """`ports` are those that the samples give."""
    fixed = [port.shape[0] for port in ports if port.shape and isinstance(port.shape[0], int)]
    fixed += [1 for port in ports if port.kind == "map" or port.shape == ()]
    if fixed and asked not in (None, fixed[0]):
        raise NoBatchAxis(f"its batch is fixed at {fixed[0]}, so --batch {asked} cannot apply")
    return fixed[0] if fixed else asked or 1


def batches(samples: Samples, ports: Mapping[str, Port], size: int) -> Iterator[dict[str, Feed]]:
    """Beyond the limits, batches are taken evenly. The last is filled up from the first samples."""

    def batch(number: int) -> dict[str, Feed]:
        members = [samples.read((number * size + n) % samples.total) for n in range(size)]
        return {name: _feed(ports[name], members, samples) for name in members[0]}

    yield (first := batch(0))
    each_bytes = sum(tensor.byte_size for feed in first.values() for tensor in feed.tensors)
    count = math.ceil(samples.total / size)
    kept = min(count, MOST_SETS, max(MOST_BYTES // max(each_bytes, 1), 1))
    yield from (batch(n * count // kept) for n in range(1, kept))


def _feed(port: Port, members: Sequence[Sample], samples: Samples) -> Feed:
    values: list[Any] = [member[port.name] for member in members]
    if port.kind == "map":
        columns = np.array(list(values[0])), np.array(list(values[0].values()))
        return Feed(port.name, tuple(map(from_array, columns)), False, samples.reason, is_map=True)
    array = _joined(values, port, samples.padding.get(port.name, 0))
    feed = Feed(port.name, (from_array(array),), reason=samples.reason, guessed=samples.guessed)
    check_fit(feed, port, "give data that suits this model")
    return feed


def _joined(arrays: Sequence[Array], port: Port, filler: float) -> Array:
    sizes = np.max([array.shape for array in arrays], axis=0)
    if port.shape and len(port.shape) == len(sizes):
        sizes[1:] = [
            max(n, a) if isinstance(a, int) else n for n, a in zip(sizes, port.shape, strict=True)
        ][1:]
    is_text = arrays[0].dtype.kind in "OSU"
    joined = np.full(
        (len(arrays), *sizes[1:]), "" if is_text else filler, object if is_text else arrays[0].dtype
    )
    for place, array in enumerate(arrays):
        joined[(slice(place, place + 1), *map(slice, array.shape[1:]))] = array
    return joined.reshape(()) if port.shape == () else joined
