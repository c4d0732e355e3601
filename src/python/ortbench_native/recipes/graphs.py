"""Finds and rearranges the parts of a graph that the quantisers are to work on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from ..core.recipe import Recipe
from .jobs import SWITCH_INPUT

DENSE_OPERATORS = {
    "int8": ("MatMul", "Gemm", "Attention", "LSTM"),
    "int8-static": ("MatMul", "Gemm"),
    "int8-weights": ("MatMul",),
    "int4-weights": ("MatMul",),
}
_FLOAT16_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention")
_ACTIVATIONS = ("Relu", "Clip")  # a quantiser folds these into the range of the node before them
# Between two convolutions, these stay in int8 too, which saves two conversions each.
_BETWEEN_CONVOLUTIONS = (
    *_ACTIVATIONS, "Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "MaxPool",
    "Mul", "Resize", "Sigmoid",
)  # fmt: skip


class Weighted(NamedTuple):
    node: NodeProto
    graph: GraphProto
    weight: TensorProto


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_in(model: ModelProto) -> Iterator[NodeProto]:
    return (node for graph in graphs_in(model.graph) for node in graph.node)


def weights_of(model: ModelProto) -> dict[str, TensorProto]:
    return {each.name: each for graph in graphs_in(model.graph) for each in graph.initializer}


def name_nodes(model: ModelProto) -> None:
    """Gives each node a name of its own, since the quantisers choose nodes by name."""
    taken: set[str] = set()
    for node in nodes_in(model):
        name = node.name if node.name and node.name not in taken else next(iter(node.output), "")
        while not name or name in taken:
            name += "_"
        node.name = name
        taken.add(name)


def expose_weights(model: ModelProto) -> None:
    """Makes every weight a plain constant. The quantisers skip those that are inputs or copies."""
    weights = weights_of(model)
    for info in [each for each in model.graph.input if each.name in weights]:
        model.graph.input.remove(info)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs
    copies = [n for n in model.graph.node if n.op_type == "Identity" and n.input[0] in weights]
    originals = {node.output[0]: node.input[0] for node in copies}
    for node in nodes_in(model):
        node.input[:] = [originals.get(name, name) for name in node.input]
    outputs = {each.name for graph in graphs_in(model.graph) for each in graph.output}
    for node in copies:
        if node.output[0] not in outputs:
            model.graph.node.remove(node)


def weighted_nodes(model: ModelProto, operators: Sequence[str]) -> list[Weighted]:
    weights = weights_of(model)
    return [
        Weighted(node, graph, weight)
        for graph in graphs_in(model.graph)
        for node in graph.node
        if node.op_type in operators and len(node.input) > 1
        if (weight := weights.get(node.input[1])) and weight.data_type == TensorProto.FLOAT
    ]


def layers_of(model: ModelProto, recipe: Recipe) -> list[list[Weighted]]:
    """Returns the nodes whose precision the recipe lowers, grouped by their weight."""
    operators = [*DENSE_OPERATORS.get(recipe.dense or "", ())]
    operators += ["Conv"] if recipe.convolutions else []
    operators += _FLOAT16_OPERATORS if recipe.float16 else ()
    by_weight: dict[str, list[Weighted]] = {}
    for each in weighted_nodes(model, operators):
        by_weight.setdefault(each.weight.name, []).append(each)
    return list(by_weight.values())


def static_region(model: ModelProto, layers: Sequence[str]) -> list[str]:
    """Returns these layers, with the nodes that lie between them.

    What follows the last convolution stays in float. A detector's head joins coordinates and
    scores there, and one scale for both would round the scores to zero.
    """
    nodes, weights, chosen = model.graph.node, weights_of(model), set(layers)
    feeds_a_convolution: set[str] = set()
    for node in reversed(nodes):
        if node.op_type == "Conv" or not feeds_a_convolution.isdisjoint(node.output):
            feeds_a_convolution.update(node.input)
    region, quantized = [], set[str]()
    for node in nodes:
        inputs = [name for name in node.input if name and name not in weights]
        data = inputs[:1] if node.op_type == "Resize" else inputs
        is_needed = node.op_type in _ACTIVATIONS or not feeds_a_convolution.isdisjoint(node.output)
        is_between = node.op_type in _BETWEEN_CONVOLUTIONS and data and quantized.issuperset(data)
        if node.name in chosen or (is_between and is_needed):
            region.append(node.name)
            quantized.update(node.output)
    return region


def add_switches(model: ModelProto, layers: Sequence[Sequence[Weighted]]) -> list[str]:
    """Doubles each layer, and returns the names of the copies that are to stay in float.

    A new input says which layer's original is used. Once the originals are quantised, one session
    shows what each of them does to the answers.
    """
    graph, float_nodes = model.graph, []
    graph.input.append(helper.make_tensor_value_info(SWITCH_INPUT, TensorProto.INT64, []))
    weights, replacements = weights_of(model), dict[str, list[NodeProto]]()
    for number, layer in enumerate(layers):
        index, is_on = f"{SWITCH_INPUT}/{number}", f"{SWITCH_INPUT}/is_{number}"
        graph.initializer.append(helper.make_tensor(index, TensorProto.INT64, [], [number]))
        for each in layer:
            test = helper.make_node("Equal", [SWITCH_INPUT, index], [f"{is_on}/{each.node.name}"])
            replacements[each.node.name] = [test, *_switched(each, test.output[0], weights)]
            float_nodes.append(f"{each.node.name}/float")
    for inner in reversed(list(graphs_in(graph))):
        nodes = [new for node in inner.node for new in replacements.get(node.name, [node])]
        del inner.node[:]
        inner.node.extend(nodes)
    name_nodes(model)
    return float_nodes


def _switched(layer: Weighted, is_on: str, weights: Mapping[str, TensorProto]) -> list[NodeProto]:
    name, low, exact = layer.node.name, NodeProto(), NodeProto()
    low.CopyFrom(layer.node)
    exact.CopyFrom(layer.node)
    exact.name = f"{name}/float"
    # A quantiser rewires every reader of a tensor, so the two must share none.
    low.input[0] = f"{name}/input"
    for place, used in enumerate(exact.input):
        if used in weights:
            (copy := layer.graph.initializer.add()).CopyFrom(weights[used])
            copy.name = exact.input[place] = f"{name}/float/{place}"
    choices = []
    for place, output in enumerate(layer.node.output):
        if output:
            low.output[place], exact.output[place] = f"{output}/low", f"{output}/float"
            inputs = [is_on, low.output[place], exact.output[place]]
            choices.append(helper.make_node("Where", inputs, [output]))
    private = helper.make_node("Identity", [layer.node.input[0]], [low.input[0]])
    return [private, low, exact, *choices]


def work_of(layer: Sequence[Weighted], output_sizes: Mapping[str, int]) -> float:
    """Returns a layer's multiplications, or one for each weight if its output was not seen."""
    node, _, weight = layer[0]
    is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
    channels = weight.dims[0 if node.op_type == "Conv" or is_transposed else -1]
    uses = sum(output_sizes.get(each.node.output[0], 0) for each in layer) / max(channels, 1)
    return math.prod(weight.dims) * max(uses, 1)


def restore_interface(model: ModelProto, original: ModelProto) -> None:
    """Puts back the inputs, outputs and metadata, which the tools rewrite or drop."""
    weights = weights_of(original)
    inputs = [each for each in original.graph.input if each.name not in weights]
    added = [each for each in model.graph.input if each.name == SWITCH_INPUT]
    for ours, wanted in (
        (model.graph.input, [*inputs, *added]),
        (model.graph.output, original.graph.output),
    ):
        if {each.name for each in ours} != {each.name for each in wanted}:
            raise ValueError("a step changed the model's inputs or outputs")
        copies = [onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in wanted]
        del ours[:]
        ours.extend(copies)
    del model.metadata_props[:]
    model.metadata_props.extend(original.metadata_props)
    for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        setattr(model, field, getattr(original, field))
    model.graph.name, model.graph.doc_string = original.graph.name, original.graph.doc_string
