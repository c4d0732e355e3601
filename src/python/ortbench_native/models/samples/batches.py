"""Groups samples into batches, and pads each batch to its longest sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import NoBatchAxis
from ...core.samples import SampleFacts
from ...core.tensors import Array, Feed, Port, Shape, from_array
from ..sharing import check_fit
from .reading import Sample, Samples


def batch_size(ports: Sequence[Port], asked: int | None) -> int:
    """`ports` are those that the samples give."""
    fixed = [port.shape[0] for port in ports if port.shape and isinstance(port.shape[0], int)]
    fixed += [1 for port in ports if port.kind == "map" or port.shape == ()]
    if fixed and asked not in (None, fixed[0]):
        raise NoBatchAxis(f"its batch is fixed at {fixed[0]}, so --batch {asked} cannot apply")
    return fixed[0] if fixed else asked or 1


def read_batch(
    samples: Samples, ports: Mapping[str, Port], size: int, number: int
) -> tuple[dict[str, Feed], list[SampleFacts]]:
    """The last batch is filled up from the first samples, which then get no facts."""
    numbers = range(number * size, (number + 1) * size)
    members, facts = list[Sample](), list[SampleFacts]()
    for each in numbers:
        members.append(samples.read(each % samples.total))
        if each < samples.total:
            facts.append(SampleFacts(samples.name(each), samples.labels(each)))
    feeds = {name: _feed(ports[name], members, samples) for name in members[0]}
    return feeds, [
        each._replace(shapes=_padded_shapes(member, feeds))
        for each, member in zip(facts, members, strict=False)
    ]


def _padded_shapes(member: Sample, feeds: Mapping[str, Feed]) -> dict[str, Shape]:
    return {
        name: values.shape
        for name, values in member.items()
        if not isinstance(values, dict) and values.shape[1:] != feeds[name].tensors[0].shape[1:]
    }


def _feed(port: Port, members: Sequence[Sample], samples: Samples) -> Feed:
    values: list[Any] = [member[port.name] for member in members]
    reason = "; ".join(filter(None, (samples.reason, samples.sources.get(port.name))))
    if port.kind == "map":
        columns = np.array(list(values[0])), np.array(list(values[0].values()))
        return Feed(port.name, tuple(map(from_array, columns)), False, reason, is_map=True)
    array = _joined(values, port, samples.padding.get(port.name, 0))
    feed = Feed(port.name, (from_array(array),), reason=reason, guessed=samples.guessed)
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
