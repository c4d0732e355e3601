"""Builds a one-node Conv model, with an input and its expected output."""

import hashlib
import math
from pathlib import Path

from ...core.cache import cache_entry
from ...core.errors import BenchmarkError
from ...core.files import cannot_write, drafted_folder
from ...core.tensors import Array, Tensor, to_array
from ...results.conv_shape import ConvShape, shape_named

PREFIX = "conv:"
_CACHE_VERSION = 1  # increase this when the cached files change


def reference(shape: ConvShape, image: Array, weights: Array) -> Array:
    """Computes a convolution directly in float64, independently of ONNX Runtime's kernels."""
    import numpy as np

    rank, sizes = len(shape.input), shape.output_shape[2:]
    padding = [(0, 0), (0, 0), *zip(shape.pads[:rank], shape.pads[rank:], strict=True)]
    padded = np.pad(image, padding)
    taps = weights.astype(np.float64).reshape(shape.groups, shape.filters, shape.channels, -1)
    total = np.zeros((shape.batch, shape.groups, shape.filters, math.prod(sizes)))
    for number, tap in enumerate(np.ndindex(shape.kernel)):
        window = [
            slice(offset * dilation, offset * dilation + (size - 1) * stride + 1, stride)
            for offset, dilation, size, stride in zip(
                tap, shape.dilations, sizes, shape.strides, strict=True
            )
        ]
        patch = padded[(slice(None), slice(None), *window)].astype(np.float64)
        columns = patch.reshape(shape.batch, shape.groups, shape.channels, -1)
        total += np.ascontiguousarray(taps[..., number]) @ columns
    return total.reshape(shape.output_shape).astype(np.float32)


def build(name: str) -> Path:
    digest = hashlib.sha256(f"{_CACHE_VERSION} {name}".encode()).hexdigest()[:16]
    folder = cache_entry("examples", f"conv-{digest}")
    if not folder.exists():
        try:
            with drafted_folder(folder) as draft:
                _write(shape_named(name.removeprefix(PREFIX)), draft)
        except MemoryError as error:
            raise BenchmarkError("its tensors do not fit in memory; use a smaller shape") from error
        except OSError as error:
            raise cannot_write(folder, error) from error
    return folder / "model.onnx"


def _write(shape: ConvShape, folder: Path) -> None:
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    image = to_array(Tensor("float32", shape.input_shape, (-2, 2), seed=1))
    weights = to_array(Tensor("float32", shape.weight_shape, (-1, 1), seed=2))
    node = helper.make_node(
        "Conv",
        ["input", "weights"],
        ["output"],
        group=shape.groups,
        kernel_shape=shape.kernel,
        pads=shape.pads,
        strides=shape.strides,
        dilations=shape.dilations,
    )
    graph = helper.make_graph(
        [node],
        "conv",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape.input_shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, shape.output_shape)],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    data = folder / "test_data_set_0"
    data.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.save(data / "input_0.npy", image)
    np.save(data / "output_0.npy", reference(shape, image, weights))
