"""The roles that an axis can have, each with a realistic default size."""

from collections.abc import Sequence
from typing import NamedTuple

from ...models.graph import Node
from ...models.operators import CONVOLUTIONS, POOLS, PRODUCTS, RECURRENCES, VALUE_PRESERVING
from .facts import Dims, Facts


class Size(NamedTuple):
    value: int
    reason: str
    guessed: bool = False  # True if the size is only a default


BATCH = Size(1, "the batch axis")
SEQUENCE = Size(128, "a usual length", guessed=True)
IMAGE = Size(224, "a usual image side", guessed=True)
AUDIO = Size(16000, "a second of audio", guessed=True)
_VOLUME = Size(64, "a usual volume side", guessed=True)


def roles_at(node: Node, shape: Dims, facts: Facts) -> Sequence[Size | None]:
    """Returns the role that the operator gives to each axis of its first input."""
    if (node.op in CONVOLUTIONS or node.op in POOLS) and len(shape) > 2:
        audio = shape[1] == 1 and max(node.attribute("strides") or [1]) >= 4
        side = {3: AUDIO if audio else SEQUENCE, 4: IMAGE}.get(len(shape), _VOLUME)
        return BATCH, None, *[side] * (len(shape) - 2)
    if node.op in RECURRENCES:
        return (BATCH, SEQUENCE) if node.attribute("layout", 0) else (SEQUENCE, BATCH)
    if node.op == "STFT":
        return BATCH, AUDIO
    if node.op in PRODUCTS and shape:
        return *[None] * (len(shape) - 1), SEQUENCE
    # An axis that another input indexes, such as the nodes in a graph network, is not a batch axis.
    if node.op.startswith(("Gather", "Scatter")) and shape and _is_indexed_by_input(node, facts):
        axis = node.attribute("axis", node.attribute("batch_dims", 0))
        return *[None] * (axis % len(shape)), SEQUENCE
    return ()


def _is_indexed_by_input(node: Node, facts: Facts) -> bool:
    name, producers = node.input(1), facts.graph.producers
    for _ in range(8):
        if not producers.get(name) or producers[name][0].op not in VALUE_PRESERVING:
            break
        name = producers[name][0].input(0)
    return name in facts.graph.input_names
