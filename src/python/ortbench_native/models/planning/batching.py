"""Reads the sizes of named axes, and the batch size, off a set of inputs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ...core.tensors import InputSet, Port
from .operators import RECURRENCES

if TYPE_CHECKING:
    from ..graph import Graph
    from .axes import Axes


def sizes_in(feeds: InputSet, axes: Axes) -> dict[str, int]:
    return {
        axis: size
        for feed in feeds
        if feed.tensors
        for axis, size in zip(axes.layout.get(feed.name, ()), feed.tensors[0].shape, strict=False)
        if isinstance(axis, str)
    }


def batch_of(sizes: dict[str, int], axes: Axes, batch_axes: Collection[str]) -> int | None:
    leaders = set(batch_axes)
    found = {size for name, size in sizes.items() if axes.leader(name) in leaders}
    return found.pop() or None if len(found) == 1 else None


def fixed_batch(inputs: Sequence[Port], outputs: Sequence[Port], graph: Graph | None) -> int | None:
    """A fixed first axis counts as the batch where all inputs and outputs share it."""
    shaped = [port for port in inputs if port.shape and len(port.shape) > 1]
    leading = {port.shape[0] for port in (*shaped, *outputs) if port.shape}
    readers = [node for port in shaped for node, _ in graph.consumers[port.name]] if graph else []
    time_first = any(node.op in RECURRENCES and not node.attribute("layout") for node in readers)
    is_clear = shaped and len(leading) == 1 and not time_first and not any(map(_is_image, shaped))
    size = leading.pop() if is_clear else None
    return size if isinstance(size, int) and size else None


def _is_image(port: Port) -> bool:
    """One colour image with no batch axis, its channels first or last."""
    return port.shape is not None and len(port.shape) == 3 and 3 in (port.shape[0], port.shape[2])
