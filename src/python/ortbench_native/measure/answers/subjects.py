"""Gathers what a model's file says of its outputs."""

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
# These change an output's form or scale, and not what it holds. Add and Mul finish a dense layer.
_PASSING = (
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
    nodes = _core.flat_nodes(content) or ()
    makers = {name: node for node in nodes if node[0] != "Constant" for name in node[2]}
    heads = {}
    for output in outputs:
        node, is_rearranged = makers.get(output), False
        while node and node[0] in _PASSING:
            earlier = next((makers[name] for name in node[1] if name in makers), None)
            if earlier is None:
                break
            node, is_rearranged = earlier, is_rearranged or node[0] in _REARRANGING
        if node:
            heads[output] = Head(node[0], is_rearranged)
    return heads


def with_classes(source: Source, outputs: Mapping[str, Value]) -> Mapping[str, Value]:
    """A map is sorted by its keys, so only the graph knows the order of a ZipMap's scores."""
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
