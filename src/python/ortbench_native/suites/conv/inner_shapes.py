"""The shapes of values inside a model, found by running a copy that also gives them out."""

import shutil
import tempfile
from pathlib import Path

import onnx
from onnx import helper

from ...core.files import link_or_copy
from ...core.tensors import Shape, to_array
from ...providers.placement import SessionSetup
from ...workloads.program import Program


def observe_shapes(program: Program, names: list[str], setup: SessionSetup) -> dict[str, Shape]:
    """Only values of the main graph can be outputs; other names are passed over."""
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
    with tempfile.TemporaryDirectory() as folder, setup.start() as worker:
        copy = Path(shutil.copyfile(file.path, Path(folder, file.path.name)))
        # Protobuf merges messages that follow each other, so the weights need not be parsed.
        with copy.open("ab") as opened:
            opened.write(onnx.ModelProto(graph=graph).SerializeToString())
        for side in file.side_files:
            link_or_copy(side, Path(folder, side.relative_to(file.path.parent)))
        session = worker.open(copy, setup.runtime.library, setup.settings)
        worker.bind(program.sets[:1])
        values = worker.probe(contents=True).outputs
    return {
        watched[port.name]: tuple(to_array(value.tensor).tolist())
        for port, value in zip(session.outputs, values, strict=True)
        if port.name in watched and value.tensor
    }
