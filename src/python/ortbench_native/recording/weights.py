"""Puts the weights that an application gave its session into a copy of the model."""

from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError
from ..core.files import drafted_folder, link_or_copy, sha256_of
from .boot.ortbench_models import GIVEN_WEIGHTS

_LARGEST_INLINE_BYTES = 1024  # small tensors stay inline, where shape inference can read them


def with_given_weights(model: Path, names: tuple[str, ...]) -> Path:
    if model.suffix == ".ort":
        raise BenchmarkError(
            "the application gave weights to an .ort model, which cannot be replayed; record it "
            "with the .onnx file"
        )
    files = sorted(path for path in model.parent.rglob("*") if path.is_file())
    folder = cache_entry("recorded", sha256_of(files)[:16])
    if not folder.exists():
        proto = onnx.load(model, load_external_data=False)
        with (model.parent / GIVEN_WEIGHTS).open("rb") as stream:
            given = {name: np.load(stream, allow_pickle=False) for name in names}
        for tensor in proto.graph.initializer:
            if tensor.name in given:
                tensor.CopyFrom(numpy_helper.from_array(given[tensor.name], tensor.name))
                if given[tensor.name].nbytes > _LARGEST_INLINE_BYTES and tensor.raw_data:
                    external_data_helper.set_external_data(tensor, "given-weights.data")
        with drafted_folder(folder) as draft:
            for path in set(files) - {model, model.parent / GIVEN_WEIGHTS}:
                link_or_copy(path, draft / path.relative_to(model.parent))
            onnx.save(proto, draft / model.name, format="protobuf")
    return folder / model.name
