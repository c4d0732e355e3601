"""Lists the distinct convolutions of a model, at the sizes that its planned inputs give."""

import shutil
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path, PurePath

import onnx
from onnx import helper

from ...core.case import Case, Settings
from ...core.errors import UsageError, errors_about
from ...core.files import link_or_copy
from ...core.tensors import Shape, to_array
from ...core.text import listing, plural
from ...engines.loader import Loader
from ...inputs.planning.facts import Inference
from ...measure.resolve import Resolver
from ...models.discovery import ModelFile
from ...models.graph import Graph, Node
from ...models.source import Source
from ...results.conv_shape import ConvRow, ConvShape, checked_shape
from ...results.records import Notice
from ...results.warnings import warning
from ...targets.local import LocalTarget
from ...workloads.program import Program
from ..grouping import one_model
from ..options import Options, plan_of, settings_of, workloads_of

# Maps each operator to the index of its weight input. Quantised ones are also timed in float32.
_CONVOLUTIONS = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "QLinearConv": 3}


def convolutions_of(name: str, options: Options) -> tuple[list[ConvRow], list[Notice]]:
    workload, *others = workloads_of(options, one_model(name))
    if others:
        raise UsageError("--from-model takes one size for each axis; give no lists of sizes")
    runtime = "installed" if "on" in options else settings_of(options)[0].runtime
    case = Case(workload, Settings(runtime=runtime), plan_of(options))
    resolver = Resolver(LocalTarget())
    with errors_about(name):
        program = resolver.program(case)
        if (graph := program.source.graph) is None:
            raise UsageError("the graph of an .ort file cannot be read; give the .onnx model")
        shapes = _operand_shapes(graph, program)
        unknown = [value for value, shape in shapes.items() if shape is None]
        shapes |= _observe_shapes(program, unknown, resolver.loader(case.settings), case.settings)
    return rows_of(program.source.file.name, graph, shapes)


def _operands(node: Node) -> tuple[str, str]:
    return node.input(0), node.input(_CONVOLUTIONS[node.op])


def _convolutions(graph: Graph) -> list[Node]:
    plain = ("", "ai.onnx", "com.microsoft")  # other domains have other layouts
    return [
        node
        for node in graph.nodes
        if node.op in _CONVOLUTIONS
        and node.proto.domain in plain
        and not node.attribute("channels_last")
    ]


def _operand_shapes(graph: Graph, program: Program) -> dict[str, Shape | None]:
    """Infers the operands' shapes. One is None if it depends on values computed at run time."""
    shapes = {feed.name: feed.tensors[0].shape for feed in program.sets[0] if feed.tensors}
    facts = Inference(graph, [port for port in program.inputs if port.name in shapes]).facts(shapes)
    names = (name for node in _convolutions(graph) for name in _operands(node))
    return {name: None if (sizes := facts.sizes(name)) is None else tuple(sizes) for name in names}


def _observe_shapes(
    program: Program, names: list[str], loader: Loader, settings: Settings
) -> dict[str, Shape]:
    """Finds these values' shapes by running a copy of the model that outputs them.

    Values inside subgraphs are skipped.
    """
    file = program.source.file
    assert file.skeleton is not None
    visible = {name for node in file.skeleton.model.graph.node for name in node.output}
    watched = {f"{name}:shape": name for name in names if name in visible}
    if not watched:
        return {}
    graph = onnx.GraphProto(
        node=[helper.make_node("Shape", [name], [output]) for output, name in watched.items()],
        output=[helper.make_tensor_value_info(n, onnx.TensorProto.INT64, None) for n in watched],
    )
    with tempfile.TemporaryDirectory() as folder, closing(loader.start(settings)) as worker:
        copy = Path(shutil.copyfile(file.path, Path(folder, file.path.name)))
        # Protobuf merges concatenated messages, so appending avoids parsing the weights.
        with copy.open("ab") as opened:
            opened.write(onnx.ModelProto(graph=graph).SerializeToString())
        for side in file.side_files:
            link_or_copy(side, Path(folder, side.relative_to(file.path.parent)))
        session = loader.open(worker, Source(ModelFile(file.name, copy, None, ())), settings)
        worker.bind(program.sets[:1])
        values = worker.probe(contents=True).outputs
    return {
        watched[port.name]: tuple(to_array(value.tensor).tolist())
        for port, value in zip(session.outputs, values, strict=True)
        if port.name in watched and value.tensor
    }


def rows_of(
    model: str, graph: Graph, shapes: dict[str, Shape | None]
) -> tuple[list[ConvRow], list[Notice]]:
    counts, names, left_out = Counter[ConvShape](), dict[ConvShape, str](), list[str]()
    nodes = _convolutions(graph)
    others = (node for node in graph.nodes if "Conv" in node.op and node not in nodes)
    left_out += [node.proto.name or node.outputs[0] for node in others]
    for node in nodes:
        image, weights = (shapes[name] for name in _operands(node))
        label = node.proto.name or node.outputs[0]
        if image is None or weights is None or not 3 <= len(image) <= 5 or 0 in image:
            left_out.append(label)
            continue
        try:
            shape = _shape_of(node, image, weights)
        except UsageError:
            left_out.append(label)
            continue
        counts[shape] += 1
        names.setdefault(shape, label)
    if not counts:
        what = f"the shape of none of its {len(left_out)} is known" if left_out else "it has none"
        raise UsageError(f"{model} gives no Conv ({what}); name another model, or type a shape")
    table = PurePath(model.rpartition(":")[2]).stem
    rows = [
        ConvRow(table, number, shape, count, names[shape])
        for number, (shape, count) in enumerate(counts.items(), 1)
    ]
    return rows, [
        warning(
            "conv_left_out",
            model=model,
            nodes=plural(len(left_out), "Conv node"),
            names=listing(left_out, 3),
        )
    ] if left_out else []


def _shape_of(node: Node, image: Shape, weights: Shape) -> ConvShape:
    sizes, kernel, groups = image[2:], weights[2:], node.attribute("group", 1)
    strides = node.attribute("strides") or [1] * len(sizes)
    dilations = node.attribute("dilations") or [1] * len(sizes)
    mode = node.attribute("auto_pad", b"NOTSET")
    pads = (node.attribute("pads") if mode != b"VALID" else None) or [0]
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        totals = [
            max((-(-size // stride) - 1) * stride + dilation * (kernel_size - 1) + 1 - size, 0)
            for size, kernel_size, stride, dilation in zip(
                sizes, kernel, strides, dilations, strict=True
            )
        ]
        starts = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
        pads = starts + [total - start for total, start in zip(totals, starts, strict=True)]
    scalars = {"N": image[0], "G": groups, "Cpg": weights[1], "Fpg": weights[0] // groups}
    lists = {"I": sizes, "K": kernel, "P": pads, "S": strides, "D": dilations}
    return checked_shape({**{key: [value] for key, value in scalars.items()}, **lists})
