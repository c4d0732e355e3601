"""Infers a decoder's properties from its graph and the shapes of its weights."""

import math
from collections.abc import Iterable

from ...core.dtypes import DTYPES, NAMES_IN_ONNX
from ..graph import SYNTHETIC_OPS, Graph, Node
from ..operators import VALUE_PRESERVING

# This operator can use one buffer as both past and present cache, writing only the new positions.
_GROUP_QUERY_ATTENTION = "GroupQueryAttention"
_LOOKUPS = ("Gather", "GatherBlockQuantized")


def _shape(graph: Graph, name: str) -> list[int]:
    weight = graph.weights.get(name)
    return [axis.dim_value for axis in weight.tensor_type.shape.dim] if weight else []


def _attentions(graph: Graph) -> Iterable[Node]:
    return (node for node in graph.nodes if node.op == _GROUP_QUERY_ATTENTION)


def table_rows(graph: Graph, input_name: str) -> int | None:
    """Returns the number of rows in the smallest embedding table that an input indexes."""
    pending, rows = [input_name], []
    for name in pending:
        for node, position in graph.consumers.get(name, ()):
            if node.op in _LOOKUPS and position == 1 and len(_shape(graph, node.input(0))) > 1:
                rows.append(_shape(graph, node.input(0))[0])
            elif (
                position == 0
                and node.op in (*VALUE_PRESERVING, *SYNTHETIC_OPS)
                and len(pending) < 64
            ):
                pending += node.outputs[:1]
    return min(rows, default=None)


def rotary_positions(graph: Graph) -> int | None:
    tables = (_shape(graph, node.input(7)) for node in _attentions(graph))
    return next((shape[0] for shape in tables if shape), None)


def head_size(graph: Graph) -> int | None:
    """Infers the head size from the width of the first attention layer's query projection."""
    if (attention := next(iter(_attentions(graph)), None)) is None:
        return None
    heads = attention.attribute("num_heads", 1)
    if not attention.input(1):  # the keys and values are packed with the queries
        heads += 2 * attention.attribute("kv_num_heads", 0)
    name = attention.input(0)
    for _ in range(8):
        if not (producers := graph.producers.get(name)):
            break
        node, name = producers[0], producers[0].input(0)
        if node.op.startswith("MatMul") and (shape := _shape(graph, node.input(1))):
            return int(node.attribute("N", shape[-1]) // heads)
    return None


def can_share(graph: Graph, caches: Iterable[str]) -> bool:
    readers = [node for name in caches for node, _ in graph.consumers.get(name, ())]
    return bool(readers) and all(node.op == _GROUP_QUERY_ATTENTION for node in readers)


def bytes_read(graph: Graph) -> int:
    """Returns the bytes of weights that one step reads.

    Lookup tables and rotary tables are not counted, since a step reads only one row of each.
    """
    total = 0
    for name, weight in graph.weights.items():
        readers = graph.consumers.get(name, ())
        is_rotary = all(node.op == _GROUP_QUERY_ATTENTION for node, _ in readers)
        if not is_rotary and any(node.op not in _LOOKUPS for node, _ in readers):
            dtype = DTYPES.get(NAMES_IN_ONNX.get(weight.tensor_type.elem_type, ""))
            total += dtype.byte_size(math.prod(_shape(graph, name))) if dtype else 0
    return total
