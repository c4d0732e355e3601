"""Makes copies of a model whose inner tensors can be read, or replaced."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import helper

from ..core.files import link_or_copy
from .discovery import ModelFile

_WEIGHTED = ("Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU")
_DEQUANTIZED = "_DequantizeLinear_Output"  # what ONNX Runtime's quantiser adds to a tensor's name


class Step(NamedTuple):
    node: str
    operator: str
    inputs: tuple[str, ...]


def _inputs_of(node: onnx.NodeProto) -> list[str]:
    """Returns a node's inputs, with the outer values that its subgraphs read."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _inputs_of(each))]


def inner_tensors(model: onnx.ModelProto) -> dict[str, Step]:
    """Returns the tensors that depend on an input, in the order in which they are computed."""
    weights = {each.name for each in model.graph.initializer}
    known = {each.name for each in model.graph.input} - weights
    found: dict[str, Step] = {}
    waiting = list(model.graph.node)
    # Some optimisers save the nodes in another order, which takes further passes.
    while len(later := [node for node in waiting if not _add(node, known, found)]) < len(waiting):
        waiting = later
    return found


def _add(node: onnx.NodeProto, known: set[str], found: dict[str, Step]) -> bool:
    if known.isdisjoint(inputs := _inputs_of(node)):
        return False
    for name in filter(None, node.output):
        found[name] = Step(node.name or name, node.op_type, tuple(inputs))
        known.add(name)
    return True


def plain_names(tensors: Sequence[str]) -> dict[str, str]:
    """Maps each tensor's name before quantisation to the tensor that later nodes really read."""
    found = {name: name for name in tensors if not name.endswith(_DEQUANTIZED)}
    return found | {n.removesuffix(_DEQUANTIZED): n for n in tensors if n.endswith(_DEQUANTIZED)}


def main_step(tensor: str, steps: Mapping[str, Step], paired: set[str]) -> Step:
    """Returns the node that stands for those between this paired tensor and the ones before."""
    pending, seen = [tensor], {tensor}
    while pending:
        step = steps[pending.pop(0)]
        if any(operator in step.operator for operator in _WEIGHTED):
            return step
        earlier = [name for name in step.inputs if name in steps and name not in paired | seen]
        pending += earlier
        seen.update(earlier)
    return steps[tensor]


def save_exposed(
    file: ModelFile, path: Path, outputs: Sequence[str], given: Mapping[str, int] | None = None
) -> list[str]:
    """Saves a copy with these tensors as its outputs, and returns the outputs' names.

    The tensors in `given`, which has their element types, become inputs too. Each node then reads
    the values that it is given, and not those that the nodes before it computed.
    """
    model, given = onnx.load(file.path, load_external_data=False), given or {}
    for node in model.graph.node:
        node.output[:] = [f"{name}/computed" if name in given else name for name in node.output]
    model.graph.input.extend(
        helper.make_tensor_value_info(n, kind, None) for n, kind in given.items()
    )
    names = [f"{name}/computed" if name in given else name for name in outputs]
    del model.graph.output[:]
    del model.graph.value_info[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    path.parent.mkdir()
    path.write_bytes(model.SerializeToString())
    for each in file.side_files:
        link_or_copy(each, path.parent / each.relative_to(file.path.parent))
    return names
