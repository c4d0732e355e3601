"""Calls to ONNX Runtime's quantisers and optimisers. Only a worker imports this."""

import inspect
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import ModelProto

from ..core.recipe import Recipe
from . import graphs

MOST_INLINE_BYTES = 1_900_000_000  # protobuf's limit is 2 GB
_FIRST_PER_CHANNEL_OPSET = 13
_FUSED_DOMAIN = "com.microsoft"


def weights_file(path: Path) -> str:
    return f"{path.name}.data"


def save(model: ModelProto, path: Path, is_external: bool) -> None:
    path.with_name(weights_file(path)).unlink(missing_ok=True)  # ONNX would append to it
    onnx.save(model, path, save_as_external_data=is_external, location=weights_file(path))


def session_options(custom_ops: Sequence[str], level: str) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    for library in custom_ops:
        options.register_custom_ops_library(library)
    return options


def save_optimized(
    source: Path, output: Path, custom_ops: Sequence[str], level: str, prepacks: bool = False
) -> None:
    """Has the runtime save its optimised graph, with a weights file that it can map into memory."""
    options, prefix = session_options(custom_ops, level), "session.optimized_model_external_"
    options.optimized_model_filepath = str(output)
    options.add_session_config_entry(f"{prefix}initializers_file_name", weights_file(output))
    options.add_session_config_entry(f"{prefix}initializers_min_size_in_bytes", "1024")
    key = "save_external_prepacked_constant_initializers" if prepacks else "disable_prepacking"
    options.add_session_config_entry(f"session.{key}", "1")
    # That fusion would rename layers, and hide them from the quantiser of weights.
    skipped = ["MatMulAddFusion"] if level == "ORT_ENABLE_BASIC" else []
    ort.InferenceSession(source, options, ["CPUExecutionProvider"], disabled_optimizers=skipped)


def fuse(
    source: Path, kind: str, heads: int = 0, width: int = 0, options: Any = None
) -> ModelProto:
    """Applies the transformer optimiser. With zeros, it finds the heads and the width itself."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    if options is None:
        options = FusionOptions(kind)
        options.enable_shape_inference = False  # it needs SymPy, and fails on many exports
    fused = optimize_model(str(source), kind, heads, width, options, 0)
    fused.topological_sort()
    model: ModelProto = fused.model
    # The optimiser declares its operators' domain only when it saves the model itself.
    if _FUSED_DOMAIN not in {each.domain for each in model.opset_import}:
        model.opset_import.add(domain=_FUSED_DOMAIN, version=1)
    return model


def _int8_options(recipe: Recipe) -> dict[str, Any]:
    from onnxruntime.quantization import QuantType

    is_signed = recipe.weights == "signed"
    return {
        "per_channel": recipe.per_channel,
        "weight_type": QuantType.QInt8 if is_signed else QuantType.QUInt8,
        "reduce_range": is_signed,
    }


def quantize_dynamic(
    model: ModelProto, output: Path, recipe: Recipe, is_large: bool, **overrides: Any
) -> None:
    from onnxruntime import quantization

    operators = [*graphs.DENSE_OPERATORS["int8"], *(["Gather"] if recipe.tables else [])]
    # Quantising a Gather on activations would only add conversions.
    tables = {n.name for n in graphs.nodes_in(model) if n.op_type == "Gather"}
    weights = graphs.weights_of(model)
    tables -= {n.name for n in graphs.nodes_in(model) if n.input[:1] and n.input[0] in weights}
    quantization.quantize_dynamic(
        model,
        output,
        op_types_to_quantize=operators,
        # The quantiser turns a Gemm into a MatMul with a longer name.
        nodes_to_exclude=[
            *tables,
            *(n + end for n in recipe.kept_float for end in ("", "_MatMul")),
        ],
        use_external_data_format=is_large,
        # Shape inference cannot see through fused operators.
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True},
        **_int8_options(recipe) | overrides,
    )


def with_per_channel_opset(model: ModelProto) -> ModelProto:
    """Upgrades an old model, whose per-channel form the quantiser would write but not load."""
    version = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if version >= _FIRST_PER_CHANNEL_OPSET:
        return model
    return onnx.version_converter.convert_version(model, _FIRST_PER_CHANNEL_OPSET)


class _Calibration:
    """Reads one set at a time, so that memory does not grow with the data."""

    def __init__(self, files: Sequence[str], further: dict[str, Any]) -> None:
        self._files, self._further = files, further
        self.set_range(0, len(files))

    def __len__(self) -> int:
        return len(self._files)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._pending = iter(self._files[start_index:end_index])

    def get_next(self) -> dict[str, Any] | None:
        file = next(self._pending, None)
        return None if file is None else dict(np.load(file)) | self._further


def quantize_static(
    source: Path,
    output: Path,
    recipe: Recipe,
    nodes: Sequence[str],
    files: Sequence[str],
    further_inputs: dict[str, Any],
    ranges: Path,
) -> None:
    """`ranges` keeps the calibration for recipes that differ only in what they leave in float."""
    from onnxruntime import quantization

    by_percentile = recipe.calibration == "percentile"
    methods = quantization.CalibrationMethod
    model = onnx.load(source, load_external_data=False)
    operators = {each.op_type for each in model.graph.node if each.name in set(nodes)}
    can_keep = (
        "calibration_cache_path" in inspect.signature(quantization.quantize_static).parameters
    )
    quantization.quantize_static(
        source,
        output,
        _Calibration(files, further_inputs),
        op_types_to_quantize=sorted(operators),
        nodes_to_quantize=list(nodes),
        activation_type=quantization.QuantType.QUInt8,
        use_external_data_format=True,
        calibrate_method=methods.Percentile if by_percentile else methods.MinMax,
        # Without a stride, a percentile would keep every activation of every set.
        extra_options={"CalibStridedMinMax": 1} if by_percentile else {},
        **_int8_options(recipe),
        **({"calibration_cache_path": ranges} if can_keep else {}),
    )


def quantize_weights(model: ModelProto, recipe: Recipe) -> ModelProto:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        model,
        bits=4 if recipe.dense == "int4-weights" else 8,
        block_size=recipe.block_size,
        accuracy_level=4,  # computes in int8, which is where the speed comes from
        nodes_to_exclude=recipe.kept_float,
    )
    quantizer.process()
    quantized: ModelProto = quantizer.model.model
    return quantized


def to_float16(model: ModelProto, kept_float: Sequence[str] = ()) -> ModelProto:
    from onnxruntime.transformers.onnx_model import OnnxModel

    wrapped = OnnxModel(model)
    # Only symbolic inference sees through fused operators, and it needs SymPy.
    is_fused = any(node.domain == _FUSED_DOMAIN for node in graphs.nodes_in(model))
    is_symbolic = is_fused and find_spec("sympy") is not None
    wrapped.convert_float_to_float16(
        is_symbolic, keep_io_types=True, node_block_list=list(kept_float)
    )
    wrapped.topological_sort()
    halved: ModelProto = wrapped.model
    return halved
