"""Builds a variant's inputs: the original script's for timing, a saved sample for validation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...core.case import Workload
from ...core.tensors import Array, Feed, Port, Tensor, Value, from_array, to_array
from ...models.pretrained import Facts
from ...models.source import Source
from ...results.records import Transformer
from ...workloads.program import Program
from .jobs import BATCH, SEQUENCE, output_name, reference_key

_REASONS = {
    "input_ids": "random ids",
    "attention_mask": "no padding",
    "token_type_ids": "one segment",
    "pixel_values": "random pixels",
}


def timed_arrays(facts: Facts, workload: Workload) -> dict[str, Array]:
    batch = workload.batch or 1
    if facts.image:
        pixels = Tensor("float32", (batch, *facts.image), (0, 1), workload.seed)
        return {"pixel_values": to_array(pixels)}
    shape = batch, workload.dims[SEQUENCE]
    ids = to_array(Tensor("int64", shape, (0, facts.vocabulary - 2), workload.seed))
    return dict(zip(facts.inputs, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=False))


def validation_sample(
    path: Path, facts: Facts, inputs: int, is_padded: bool
) -> tuple[dict[str, Array], dict[str, Value]]:
    """Returns the saved inputs, and PyTorch's outputs for them."""
    with np.load(path) as saved:
        arrays = {name: saved[name] for name in facts.inputs}
        outputs = {
            output_name(n): Value("tensor", from_array(saved[reference_key(inputs, is_padded, n)]))
            for n in range(len(facts.outputs))
        }
    if not is_padded and "attention_mask" in arrays:
        arrays["attention_mask"][...] = 1
    return arrays, outputs


def program_with(
    source: Source, form: Transformer, facts: Facts, arrays: Mapping[str, Array]
) -> Program:
    """Builds a program for these arrays. Fusion may have narrowed or removed some inputs."""
    names = facts.inputs[: form.inputs]
    plain = [Port(name, "tensor", arrays[name].dtype.name, None) for name in names]
    ports = source.graph.inputs if source.graph else plain
    tensors = {port.name: from_array(arrays[port.name].astype(port.dtype)) for port in ports}
    feeds = tuple(Feed(name, (tensor,), False, _REASONS[name]) for name, tensor in tensors.items())
    shape = arrays[names[0]].shape
    dims = {BATCH: shape[0]} | ({} if facts.image else {SEQUENCE: shape[1]})
    outputs = {
        output_name(index): tuple(
            dims.get(axis, "") if isinstance(axis, str) else axis for axis in axes
        )
        for index, axes in enumerate(facts.outputs)
    }
    order = [port.name for port in source.graph.outputs] if source.graph else list(outputs)
    declared = tuple(Port(name, "tensor", "float32", outputs[name]) for name in order)
    return Program((source,), (feeds,), tuple(ports), declared, (dims,), (shape[0],))
