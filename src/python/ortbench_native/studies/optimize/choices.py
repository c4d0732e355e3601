"""Which recipes are worth trying, by what the graph holds. The likeliest come first."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from ...core.recipe import Recipe
from ...models.graph import Graph

_DENSE = ("MatMul", "Gemm", "Attention", "LSTM")


class Contents(NamedTuple):
    convolutions: bool
    dense: bool
    attention: bool
    tables: bool


def contents_of(graph: Graph) -> Contents:
    def float_weights(operators: tuple[str, ...], position: int) -> int:
        names = {node.input(position) for node in graph.nodes if node.op in operators}
        # An exporter may put a copy or a transposition between a weight and its node.
        names |= {node.input(0) for name in names for node in graph.producers.get(name, ())}
        types = (graph.weights[name].tensor_type for name in names if name in graph.weights)
        floats = (each for each in types if each.elem_type == 1)
        return sum(math.prod(axis.dim_value for axis in each.shape.dim) for each in floats)

    convolutions, dense = float_weights(("Conv",), 1), float_weights(_DENSE, 1)
    operators = {node.op for node in graph.nodes}
    return Contents(
        convolutions=convolutions > 0,
        dense=dense > 0 and dense >= convolutions / 5,  # less is only a classifier's head
        attention={"Softmax", "MatMul"} <= operators and dense > 0,
        tables=float_weights(("Gather",), 0) > (convolutions + dense) / 20,
    )


def recipes_for(
    contents: Contents, objective: str, is_generation: bool, is_on_cpu: bool, may_lose: bool
) -> list[Recipe]:
    fuses = contents.attention and not is_generation  # the optimiser knows few modern decoders
    exact = [Recipe(fusions=True)] if fuses else []
    lossy = _lossy(contents, fuses, is_generation, is_on_cpu) if may_lose else []
    if objective in ("size", "memory") and contents.tables:
        lossy = [replace(each, tables=True) for each in lossy if each.dense == "int8"] + lossy
    if objective == "size":
        halved = [Recipe(float16=True)] if may_lose and is_on_cpu else []
        return [*lossy, *halved, Recipe()]
    if objective in ("memory", "cold-start"):
        bases = [Recipe(), *exact, *lossy[:3]]
        return [replace(base, layout=form) for base in bases for form in ("prepacked", "mapped")]
    return [*lossy, *exact]


def _lossy(contents: Contents, fuses: bool, is_generation: bool, is_on_cpu: bool) -> list[Recipe]:
    blocks = [Recipe(dense="int8-weights"), Recipe(dense="int4-weights")] if contents.dense else []
    if not is_on_cpu:
        halved = [Recipe(fusions=True, float16=True)] if fuses else []
        return [*halved, Recipe(float16=True), *blocks]
    dynamic = Recipe(dense="int8" if contents.dense else None)
    if is_generation:
        return [*blocks[:1], dynamic, *blocks[1:]] if contents.dense else []
    found = []
    if contents.convolutions:
        # Dynamic int8 makes convolutions several times slower, so they are calibrated.
        static = replace(dynamic, convolutions="int8")
        found += [static, replace(static, calibration="percentile")]
        found.append(replace(static, weights="unsigned"))
    if contents.dense:
        found += [replace(dynamic, fusions=True)] if fuses else []
        found += [dynamic, replace(dynamic, weights="unsigned"), *blocks]
        found += [] if contents.attention else [Recipe(dense="int8-static")]
    return found
