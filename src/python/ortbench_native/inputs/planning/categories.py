"""Draws input values from lists in the graph: categories, vocabularies and map keys."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ...core.dtypes import NAMES_IN_ONNX
from ...core.errors import BenchmarkError
from ...core.tensors import Feed, Port, Shape, Tensor, from_array, numpy_dtype, to_array
from ...models.graph import Graph, Node
from .choices import Choice
from .facts import Facts
from .tracing import NOT_OURS, uses

_LISTS = {
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "LabelEncoder": (
        "keys_strings",
        "keys_int64s",
        "keys_floats",
        "keys_tensor",
        "classes_strings",
    ),
    "CategoryMapper": ("cats_strings", "cats_int64s"),
    "TfIdfVectorizer": ("pool_strings", "pool_int64s"),
    "DictVectorizer": ("string_vocabulary", "int64_vocabulary"),
}
_SPLITTERS = frozenset({"Tokenizer", "StringSplit", "StringRegexSplitWithOffsets"})
_SENTENCE_WORDS, _MAX_COLUMNS, _MAX_ELEMENTS, _DEFAULT_KEY_COUNT = 32, 128, 1 << 22, 8


def _listed(node: Node, is_text: bool) -> list[Any]:
    for name in _LISTS.get(node.op, ()):
        values = node.attribute(name) or []
        if isinstance(values, TensorProto):
            values = numpy_helper.to_array(values).ravel().tolist()
        if values and isinstance(values[0], bytes | str) == is_text:
            return [each.encode() if isinstance(each, str) else each for each in values]
    return []


def has_lists(graph: Graph) -> bool:
    return any(
        node.op in _LISTS or "Tokenizer" in node.op or node.op in _SPLITTERS for node in graph.nodes
    )


def _sentences(splitter: Node, graph: Graph, shape: Shape, seed: int) -> Choice:
    later = (
        n for n in graph.nodes[splitter.index :] if splitter.outputs[0] in graph.ancestors([n])
    )
    known = next(filter(None, (_listed(node, True) for node in later if node.op in _LISTS)), None)
    count, random = math.prod(shape), np.random.default_rng(seed)
    words = known or [w.encode() for w in to_array(Tensor("string", (1000,), (3, 8), seed))]
    delimiter = splitter.attribute("delimiter") or b" "
    picks = random.integers(len(words), size=(count, _SENTENCE_WORDS))
    texts = tuple(delimiter.join(words[n] for n in row) for row in picks)
    reason = f"{_SENTENCE_WORDS} words{' of its vocabulary' if known else ''}, for {splitter.op}"
    return Choice(Tensor("string", shape, contents=texts), reason, guessed=True)


def listed_choice(port: Port, usual: Tensor, row_facts: Facts, seed: int) -> Choice | None:
    """Returns values drawn from the lists in the graph, or None if none applies to the input.

    `row_facts` must be inferred for a batch of one row, so that each column is traced separately.
    """
    shape, is_text = usual.shape, port.dtype == "string"
    if not 0 < usual.count <= _MAX_ELEMENTS:
        return None
    width = row_facts.count(port.name) or 1
    by_column: dict[int, tuple[Sequence[Any], str]] = {}
    for flow, node, position in uses(port.name, False, row_facts, _MAX_COLUMNS):
        if is_text and (node.op in _SPLITTERS or "Tokenizer" in node.op):
            return _sentences(node, row_facts.graph, shape, seed)
        if (
            not position
            and (flow.scale, flow.least) == (1, 0)
            and (known := _listed(node, is_text))
        ):
            for column in range(width) if flow.slots is None else flow.slots.ravel().tolist():
                by_column.setdefault(column, (known, node.op))
    by_column.pop(NOT_OURS, None)
    if not by_column or usual.count % width:
        return None
    values = (
        to_array(Tensor(usual.dtype, shape, usual.bounds, seed, usual.contents))
        .reshape(-1, width)
        .copy()
    )
    random = np.random.default_rng(seed)
    for column, (listed, _) in by_column.items():
        values[:, column] = [listed[n] for n in random.integers(len(listed), size=len(values))]
    return Choice(
        from_array(values.reshape(shape)), f"the categories of {next(iter(by_column.values()))[1]}"
    )


def map_feed(port: Port, graph: Graph | None, seed: int) -> Feed:
    declared = graph.declared[port.name].map_type if graph else None
    key_type = NAMES_IN_ONNX.get(declared.key_type) if declared else None
    value_type = NAMES_IN_ONNX.get(declared.value_type.tensor_type.elem_type) if declared else None
    if not (graph and key_type and value_type):
        raise BenchmarkError(
            f"input '{port.name}' is a map of an unknown kind; export the model with tensors"
        )
    readers = [node for node, _ in graph.consumers.get(port.name, ())]
    listed = next(filter(None, (_listed(node, key_type == "string") for node in readers)), None)
    count = next(filter(None, (node.attribute("max_map") for node in readers)), _DEFAULT_KEY_COUNT)
    keys = from_array(np.array(listed or range(count), numpy_dtype(key_type)))
    bounds = (-1, 1) if "float" in value_type else (3, 8)
    values = Tensor(value_type, keys.shape, bounds, seed)
    reason = "every key that the graph lists" if listed else "numbered keys"
    return Feed(port.name, (keys, values), reason=reason, is_map=True, guessed=not listed)
