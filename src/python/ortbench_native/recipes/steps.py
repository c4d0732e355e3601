"""The builder's worker, which follows a recipe."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx
import onnxruntime as ort
from msgspec.structs import replace
from onnx import ModelProto

from .. import _core
from ..core.errors import BenchmarkError
from ..core.keys import short_hash
from ..core.recipe import Recipe
from ..core.text import listing
from ..models.skeleton import read_skeleton
from ..workers.protocol import Message, encode
from . import graphs, tools
from .jobs import SWITCH_INPUT, Job, Layer


def _bytes_of(path: Path) -> int:
    files = path, path.with_name(tools.weights_file(path))
    return sum(each.stat().st_size for each in files if each.exists())


def _prepared(job: Job) -> Path:
    """Returns the float model that the recipe starts from. Recipes share it where they can."""
    recipe = job.recipe
    path = Path(job.scratch, short_hash((recipe.fusions, recipe.needs_calibration)), "model.onnx")
    if path.exists():
        return path
    with tempfile.TemporaryDirectory(dir=job.scratch) as scratch:
        basic, draft = Path(scratch, "basic.onnx"), Path(scratch, "new", path.name)
        # The basic level folds constants and batch normalisation, into standard operators. The
        # fusions look for an exporter's own patterns, so they need the graph as it is.
        level = "ORT_DISABLE_ALL" if recipe.fusions else "ORT_ENABLE_BASIC"
        tools.save_optimized(Path(job.source), basic, job.custom_ops, level)
        model = _fused(basic) if recipe.fusions else onnx.load(basic)
        graphs.expose_weights(model)
        if recipe.needs_calibration:
            model = tools.with_per_channel_opset(model)
        graphs.name_nodes(model)
        draft.parent.mkdir()
        tools.save(model, draft, is_external=True)
        draft.parent.rename(path.parent)
    return path


def _fused(source: Path) -> ModelProto:
    skeleton = read_skeleton(source)
    assert skeleton is not None
    has_images = any(len(port.shape or ()) == 4 for port in skeleton.inputs())
    model = tools.fuse(source, "vit" if has_images else "bert")
    before = set(_core.model_operators(skeleton.content))
    if {node.op_type for node in graphs.nodes_in(model)} <= before:
        raise BenchmarkError("the optimiser found nothing to fuse")
    return model


def _lowered(source: Path, job: Job, scratch: Path, is_switchable: bool = False) -> ModelProto:
    """Applies the steps that lower the precision."""
    recipe, is_large = job.recipe, _bytes_of(source) > tools.MOST_INLINE_BYTES
    if recipe.needs_calibration:
        source = _calibrated(source, job, scratch, is_switchable)
    model = onnx.load(source)
    if recipe.dense == "int8":
        tools.quantize_dynamic(model, dynamic := scratch / "dynamic.onnx", recipe, is_large)
        model = onnx.load(dynamic)
    elif recipe.dense in ("int8-weights", "int4-weights"):
        model = tools.quantize_weights(model, recipe)
    return tools.to_float16(model, recipe.kept_float) if recipe.float16 else model


def _calibrated(source: Path, job: Job, scratch: Path, is_switchable: bool) -> Path:
    if not job.calibration:
        raise BenchmarkError("static int8 is calibrated on data; give --data, or more of it")
    recipe, model = job.recipe, onnx.load(source, load_external_data=False)
    static = recipe if recipe.dense == "int8-static" else replace(recipe, dense=None)
    layers = [each.node.name for layer in graphs.layers_of(model, static) for each in layer]
    nodes = graphs.static_region(model, [name for name in layers if name not in recipe.kept_float])
    if not nodes:
        return source
    # The ranges cover every node of these operators, so they serve any choice among those nodes.
    operators = sorted({node.op_type for node in model.graph.node if node.name in set(nodes)})
    key = short_hash((recipe.fusions, recipe.calibration, is_switchable, operators))
    further = {SWITCH_INPUT: np.array(-1)} if is_switchable else {}
    output, ranges = scratch / "static.onnx", Path(job.scratch, f"ranges-{key}.json")
    tools.quantize_static(source, output, recipe, nodes, job.calibration, further, ranges)
    return output


def _check_kept(recipe: Recipe, model: ModelProto) -> None:
    if missing := set(recipe.kept_float) - {node.name for node in graphs.nodes_in(model)}:
        raise BenchmarkError(
            f"the recipe keeps {listing(sorted(missing), 3)} in float, and this model has no such "
            "node; search again, without --recipe"
        )


def _write(model: ModelProto, job: Job, scratch: Path) -> None:
    """Saves the model in the recipe's layout, with the original's interface."""
    output, layout = Path(job.output), job.recipe.layout
    original = read_skeleton(Path(job.source))
    assert original is not None
    if layout != "inline":
        tools.save(model, plain := scratch / "plain.onnx", is_external=True)
        # The highest level would choose layouts that suit only this processor.
        level = "ORT_ENABLE_EXTENDED"
        tools.save_optimized(plain, output, job.custom_ops, level, layout == "prepacked")
        model = onnx.load(output, load_external_data=False)
        graphs.expose_weights(model)
    graphs.restore_interface(model, original.model)
    if layout != "inline":
        output.write_bytes(model.SerializeToString())
    else:
        weights = sum(len(each.raw_data) for each in graphs.weights_of(model).values())
        tools.save(model, output, is_external=weights > tools.MOST_INLINE_BYTES)


def build(job: Job, scratch: Path) -> None:
    source = _prepared(job)
    _check_kept(job.recipe, onnx.load(source, load_external_data=False))
    _write(_lowered(source, job, scratch), job, scratch)


def build_switchable(job: Job, scratch: Path) -> list[Layer]:
    model = onnx.load(source := _prepared(job))
    if not job.recipe.needs_calibration:
        model = tools.with_per_channel_opset(
            model
        )  # the oldest opsets lack the switches' operators
    layers = graphs.layers_of(model, job.recipe)
    sizes = _output_sizes(source, job, [each.node.output[0] for layer in layers for each in layer])
    found = [
        Layer(
            tuple(each.node.name for each in layer),
            math.prod(layer[0].weight.dims),
            graphs.work_of(layer, sizes),
        )
        for layer in layers
    ]
    kept = graphs.add_switches(model, layers)
    if job.recipe.float16:
        lowered = {name for layer in found for name in layer.nodes}
        kept = [node.name for node in graphs.nodes_in(model) if node.name not in lowered]
    recipe = replace(job.recipe, kept_float=tuple(kept), tables=False, layout="inline")
    job = replace(job, recipe=recipe)
    tools.save(model, switchable := scratch / "switchable.onnx", is_external=True)
    del model, layers
    _write(_lowered(switchable, job, scratch, is_switchable=True), job, scratch)
    return found


def _output_sizes(source: Path, job: Job, names: Sequence[str]) -> dict[str, int]:
    """Runs the first set of data, and returns how many elements each of these tensors has."""
    model = onnx.load(source, load_external_data=False)
    wanted = sorted({name for node in model.graph.node for name in node.output} & set(names))
    if not (job.calibration and wanted):
        return {}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    (exposed := source.with_name("exposed.onnx")).write_bytes(model.SerializeToString())
    options = tools.session_options(job.custom_ops, "ORT_DISABLE_ALL")
    session = ort.InferenceSession(exposed, options, ["CPUExecutionProvider"])
    outputs = session.run(wanted, dict(np.load(job.calibration[0])))
    return {name: output.size for name, output in zip(wanted, outputs, strict=True)}


def serve(_: str) -> int:
    def handle(request: bytes) -> bytes:
        message = Message(request)
        job = msgspec.json.decode(message.view("job"), type=Job)
        step = {"build": build, "build_switchable": build_switchable}[message.text("op")]
        try:
            with tempfile.TemporaryDirectory(dir=job.scratch) as scratch:
                tempfile.tempdir = scratch  # the quantisers' own copies may not fit elsewhere
                return encode({"answer": msgspec.json.encode(step(job, Path(scratch)))})
        except BenchmarkError as error:
            return encode({"error": str(error)})
        except Exception as error:  # these libraries have no common base class for their errors
            return encode({"error": f"{type(error).__name__}: {str(error).strip()[:300]}"})

    return _core.serve(handle)
