"""Collects what a model's file says about its outputs."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ... import _core
from ...core.tensors import Port, Value
from ...models.decoders.files import config_beside
from ...models.decoders.ports import roles_of
from ...models.source import Source
from ...quality.arrays import is_zip_map
from ...quality.subject import Head, Subject

_REARRANGING = ("Transpose", "Reshape", "Flatten")
# These operators change an output's form or scale, but not its meaning. Add and Mul are included
# because they finish a dense layer.
_PASS_THROUGH = (
    *_REARRANGING, "Add", "Cast", "DequantizeLinear", "Div", "GlobalAveragePool", "Identity", "Mul",
    "QuantizeLinear", "Resize", "Squeeze", "Unsqueeze", "Upsample",
)  # fmt: skip


def subject_of(
    source: Source, inputs: Sequence[Port], outputs: Sequence[Port], is_on_data: bool
) -> Subject:
    subject = Subject(inputs, outputs, is_on_data=is_on_data)
    if (skeleton := source.file.skeleton) is None:
        return subject
    subject = subject._replace(
        heads=_heads(skeleton.content, [port.name for port in outputs]),
        operators=frozenset(_core.model_operators(skeleton.content)),
    )
    tokens = [name for name, role in roles_of(inputs, {}).items() if role == "ids"]
    if not (tokens and source.graph):
        return subject
    from ...models.decoders.weights import table_rows  # it imports onnx, which is slow

    caches = frozenset(port.name for port in outputs if port.name.startswith("present"))
    vocabulary = table_rows(source.graph, tokens[0])
    predicts = is_on_data and vocabulary and (caches or config_beside(source.file.name).is_causal)
    return subject._replace(
        vocabulary=vocabulary, next_token_input=tokens[0] if predicts else None, uncounted=caches
    )


def _heads(content: bytes, outputs: Sequence[str]) -> dict[str, Head]:
    """Finds the last operator that does real work for each output.

    A node is a tuple of its operator, its inputs and its outputs.
    """
    nodes = _core.flat_nodes(content) or ()
    producers = {name: node for node in nodes if node[0] != "Constant" for name in node[2]}
    heads = {}
    for output in outputs:
        node, is_rearranged = producers.get(output), False
        while node and node[0] in _PASS_THROUGH:
            earlier = next((producers[name] for name in node[1] if name in producers), None)
            if earlier is None:
                break
            node, is_rearranged = earlier, is_rearranged or node[0] in _REARRANGING
        if node:
            heads[output] = Head(node[0], is_rearranged)
    return heads


def with_classes(source: Source, outputs: Mapping[str, Value]) -> Mapping[str, Value]:
    """Adds the class labels, in the graph's order, to each ZipMap output.

    A map is sorted by its keys, so only the graph has the original order of the scores.
    """
    if not any(map(is_zip_map, outputs.values())) or source.graph is None:
        return outputs
    classes: list[int | str] = []
    for node in source.graph.nodes:
        if node.op == "ZipMap":
            texts = [
                text.decode(errors="replace") for text in node.attribute("classlabels_strings", ())
            ]
            classes = [*texts, *node.attribute("classlabels_int64s", ())]
    return {
        name: replace(value, classes=tuple(classes)) if is_zip_map(value) else value
        for name, value in outputs.items()
    }
