"""Groups samples into batches, and pads each batch to its longest sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import NoBatchAxis
from ..core.samples import SampleFacts
from ..core.tensors import Array, Feed, Port, Shape, from_array
from .reading import Sample, Samples
from .sharing import check_fit


def batch_size(ports: Sequence[Port], asked: int | None) -> int:
    """Returns the batch size that the model fixes, or else the one asked for, or else 1.

    `ports` are the inputs that the samples provide values for.
    """
    fixed = [port.shape[0] for port in ports if port.shape and isinstance(port.shape[0], int)]
    fixed += [1 for port in ports if port.kind == "map" or port.shape == ()]
    if fixed and asked not in (None, fixed[0]):
        raise NoBatchAxis(f"its batch is fixed at {fixed[0]}, so --batch {asked} cannot apply")
    return fixed[0] if fixed else asked or 1


def read_batch(
    samples: Samples, ports: Mapping[str, Port], size: int, number: int
) -> tuple[dict[str, Feed], list[SampleFacts]]:
    """Returns the feeds of batch `number`, and the facts about each sample in it.

    A short last batch is filled up by repeating the first samples. The repeats get no facts.
    """
    numbers = range(number * size, (number + 1) * size)
    members, facts = list[Sample](), list[SampleFacts]()
    for each in numbers:
        members.append(samples.read(each % samples.total))
        if each < samples.total:
            facts.append(SampleFacts(samples.name(each), samples.labels(each)))
    feeds = {name: _feed(ports[name], members, samples) for name in members[0]}
    return feeds, [
        each._replace(shapes=_shapes_before_padding(member, feeds))
        for each, member in zip(facts, members, strict=False)
    ]


def _shapes_before_padding(member: Sample, feeds: Mapping[str, Feed]) -> dict[str, Shape]:
    """Returns a sample's original shape for each input in which the batch has padded it."""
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
    array = _pad_and_stack(values, port, samples.padding.get(port.name, 0))
    feed = Feed(port.name, (from_array(array),), reason=reason, guessed=samples.guessed)
    check_fit(feed, port, "give data that suits this model")
    return feed


def _pad_and_stack(arrays: Sequence[Array], port: Port, pad_value: float) -> Array:
    sizes = np.max([array.shape for array in arrays], axis=0)
    if port.shape and len(port.shape) == len(sizes):
        for axis, declared in enumerate(port.shape[1:], 1):
            if isinstance(declared, int):
                sizes[axis] = max(sizes[axis], declared)
    is_text = arrays[0].dtype.kind in "OSU"
    joined = np.full(
        (len(arrays), *sizes[1:]),
        "" if is_text else pad_value,
        object if is_text else arrays[0].dtype,
    )
    for row, array in enumerate(arrays):
        joined[(slice(row, row + 1), *map(slice, array.shape[1:]))] = array
    return joined.reshape(()) if port.shape == () else joined
