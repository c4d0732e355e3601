"""What an axis is for, and a size like real use."""

from collections.abc import Sequence
from typing import NamedTuple

from ..graph import Node
from .facts import Dims, Facts
from .operators import CARRIERS, CONVOLUTIONS, POOLS, PRODUCTS, RECURRENCES


class Size(NamedTuple):
    value: int
    reason: str
    guessed: bool = False  # it rests on a default alone


BATCH = Size(1, "the batch axis")
SEQUENCE = Size(128, "a usual length", guessed=True)
IMAGE = Size(224, "a usual image side", guessed=True)
AUDIO = Size(16000, "a second of audio", guessed=True)
_VOLUME = Size(64, "a usual volume side", guessed=True)


def roles_at(node: Node, shape: Dims, facts: Facts) -> Sequence[Size | None]:
    """What an operator takes the axes of its first input to be."""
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
    # Rows that an input picks from, such as a graph's nodes, are no batch.
    if node.op.startswith(("Gather", "Scatter")) and shape and _is_picked_by_input(node, facts):
        axis = node.attribute("axis", node.attribute("batch_dims", 0))
        return *[None] * (axis % len(shape)), SEQUENCE
    return ()


def _is_picked_by_input(node: Node, facts: Facts) -> bool:
    name, producers = node.input(1), facts.graph.producers
    for _ in range(8):
        if not producers.get(name) or producers[name][0].op not in CARRIERS:
            break
        name = producers[name][0].input(0)
    return name in facts.graph.input_names
