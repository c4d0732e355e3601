"""The steps that make a model's files. They run in a process of their own."""

import argparse
import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
import transformers

from ... import _core
from ...core.errors import BenchmarkError
from ...core.recipe import Recipe
from ...models.pretrained import Facts, Pretrained
from ...models.torch_model import Positional, hub_options, load
from ...recipes import graphs, tools
from ...workers.protocol import Message, encode
from .jobs import BATCH, FACTS, MODEL, REFERENCE, SEQUENCE, Job, output_name, reference_key

# The (batch, length) for export and for validation. Both numbers must differ, so that the dynamic
# output axes can be found.
_EXPORT_SHAPE, _VALIDATION_SHAPE = (2, 8), (3, 21)
_TEXTS = (
    "The ferry left the harbour before dawn, and by the time the fog had lifted, most of the "
    "passengers were asleep on the benches of the upper deck.",
    "Measure twice before you cut, because a board that is too long can still be trimmed, but one "
    "that is too short will only ever be firewood for the winter.",
    "Rain is expected in the north on Tuesday, with strong winds along the coast and a chance of "
    "snow on the higher roads later in the evening and overnight.",
)
_OPTIMIZER_TYPES = ("gpt2", "gpt_neox", "qwen3", "swin", "vit")  # the rest are fused as BERT is


@lru_cache(maxsize=1)
def _load_eager(pretrained: Pretrained) -> Any:
    """Loads with eager attention. The optimiser cannot fuse an export of PyTorch's fused kind."""
    return load(pretrained, attention="eager")


def _input_names(model: Any) -> tuple[str, ...]:
    if model.main_input_name == "pixel_values":
        return ("pixel_values",)
    if model.main_input_name != "input_ids":
        raise BenchmarkError(
            f"it takes {model.main_input_name}, not text or images; export it for 'ortbench run'"
        )
    has_mask = "attention_mask" in inspect.signature(model.forward).parameters
    has_types = has_mask and (getattr(model.config, "type_vocab_size", 0) or 0) > 1
    return ("input_ids", "attention_mask", "token_type_ids")[: 1 + has_mask + has_types]


def _image_shape(config: Any) -> tuple[int, ...]:
    size = getattr(config, "image_size", 224)
    return (getattr(config, "num_channels", 3), *((size, size) if isinstance(size, int) else size))


def _sample(model: Any, batch: int, length: int, tokenizer: Any = None) -> dict[str, Any]:
    """Returns sample inputs, with the last row padded. They are real text if a tokenizer exists."""
    random, names = np.random.default_rng(0), _input_names(model)
    if names[0] == "pixel_values":
        return {names[0]: random.random((batch, *_image_shape(model.config)), np.float32)}
    ids = random.integers(0, model.config.vocab_size - 1, (batch, length))
    with suppress(Exception):  # no tokenizer, or one that does not fit the model
        words = np.array(tokenizer(list(_TEXTS), truncation=True, max_length=length)["input_ids"])
        if words.shape == ids.shape and words.max() < model.config.vocab_size:
            ids = words.astype(np.int64)
    mask, types = np.ones_like(ids), np.zeros_like(ids)
    mask[-1, -(length // 4) :] = 0
    types[0, length // 2 :] = 1
    return dict(zip(names, (ids, mask, types), strict=False))


def _outputs(model: Any, sample: dict[str, Any], count: int) -> list[Any]:
    names = list(sample)[:count]
    with torch.no_grad():
        outputs = Positional(model, names)(*(torch.from_numpy(sample[name]) for name in names))
    return [output.numpy() for output in outputs]


def _max_length(model: Any) -> int | None:
    """Returns the maximum sequence length, or None if the model states none.

    In RoBERTa-style models, position ids start at the padding index plus one.
    """
    positions = getattr(model.config, "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    if not isinstance(positions, int) or positions < 1:
        return None
    return positions - (0 if padding is None else int(padding) + 1)


def examine(job: Job, folder: Path) -> None:
    """Saves the model's facts, and PyTorch's outputs for each number of inputs."""
    model, tokenizer = _load_eager(job.pretrained), None
    names, config, longest = _input_names(model), model.config, _max_length(model)
    if names[0] == "input_ids":
        with suppress(Exception):
            options = hub_options(job.pretrained)
            tokenizer = transformers.AutoTokenizer.from_pretrained(job.pretrained.place, **options)
    batch, length = _VALIDATION_SHAPE[0], min(_VALIDATION_SHAPE[1], longest or _VALIDATION_SHAPE[1])
    sample = _sample(model, batch, length, tokenizer)
    unpadded = sample | {n: np.ones_like(sample[n]) for n in names if n == "attention_mask"}
    arrays = dict(sample)
    for count in range(1, len(names) + 1):
        for is_padded, given in ((True, sample), (False, unpadded)):
            for index, output in enumerate(outputs := _outputs(model, given, count)):
                arrays[reference_key(count, is_padded, index)] = output
    np.savez(folder / REFERENCE, **arrays)
    varying = {(_EXPORT_SHAPE[0], batch): BATCH, (_EXPORT_SHAPE[1], length): SEQUENCE}
    shapes = [
        tuple(
            a if a == b else varying.get((a, b), "") for a, b in zip(x.shape, y.shape, strict=True)
        )
        for x, y in zip(_outputs(model, _sample(model, *_EXPORT_SHAPE), 1), outputs, strict=True)
    ]

    def number(name: str) -> int:
        return value if isinstance(value := getattr(config, name, 0), int) else 0

    activations = ("hidden_act", "activation", "activation_function")
    facts = Facts(
        architecture=config.model_type,
        inputs=names,
        outputs=tuple(shapes),
        image=_image_shape(config) if names[0] == "pixel_values" else None,
        vocabulary=number("vocab_size"),
        longest=longest,
        layers=number("num_hidden_layers"),
        heads=number("num_attention_heads"),
        width=number("hidden_size"),
        activation=" ".join(str(getattr(config, name, "")) for name in activations).strip(),
        weight_bytes=4 * sum(weights.numel() for weights in model.parameters()),
    )
    (folder / FACTS).write_bytes(msgspec.json.encode(facts))


def export(job: Job, folder: Path) -> None:
    assert job.facts is not None
    model = _load_eager(job.pretrained)
    names, sample = job.facts.inputs[: job.inputs], _sample(model, *_EXPORT_SHAPE)
    axes = {name: {0: BATCH} if job.facts.image else {0: BATCH, 1: SEQUENCE} for name in names}
    outputs = {
        output_name(index): {
            place: axis or f"axis_{index}_{place}"
            for place, axis in enumerate(shape)
            if isinstance(axis, str)
        }
        for index, shape in enumerate(job.facts.outputs)
    }
    with torch.no_grad():
        torch.onnx.export(
            Positional(model, names).eval(),
            tuple(torch.from_numpy(sample[name]) for name in names),
            str(folder / MODEL),
            input_names=list(names),
            output_names=list(outputs),
            dynamic_axes=axes | outputs,
            opset_version=17,
            dynamo=False,  # the optimiser's patterns only match the older exporter's graphs
        )


def _is_large(job: Job) -> bool:
    files = Path(job.source).parent.iterdir()
    return sum(path.stat().st_size for path in files) > tools.MOST_INLINE_BYTES


def _fusion_options(model_type: str, switches: Sequence[str]) -> Any:
    from onnxruntime.transformers.fusion_options import FusionOptions

    parser = argparse.ArgumentParser()
    FusionOptions.add_arguments(parser)
    given, unknown = parser.parse_known_args([f"--{switch}" for switch in switches])
    if unknown:
        raise BenchmarkError(f"this ONNX Runtime's optimiser has no {unknown[0]}; upgrade it")
    given.model_type = model_type
    return FusionOptions.parse(given)


def fuse(job: Job, folder: Path) -> None:
    from onnxruntime.transformers.optimizer import MODEL_TYPES

    assert job.facts is not None
    architecture = job.facts.architecture
    is_supported = architecture in _OPTIMIZER_TYPES and architecture in MODEL_TYPES
    model_type = architecture if is_supported else "vit" if job.facts.image else "bert"
    options = _fusion_options(model_type, job.switches)
    heads, width = job.facts.heads, job.facts.width
    # This happens if they differ between stages. With zeros, the optimiser detects them from the
    # graph.
    if not heads or width % heads:
        heads = width = 0
    fused = tools.fuse(Path(job.source), model_type, heads, width, options)
    tools.save(fused, folder / MODEL, _is_large(job))


def quantize(job: Job, folder: Path) -> None:
    graphs.expose_weights(model := onnx.load(job.source))
    per_channel = job.precision != "int8"
    recipe = Recipe(dense="int8", per_channel=per_channel)
    # The suite's plain int8 is the old tool's, which uses the full range.
    tools.quantize_dynamic(model, folder / MODEL, recipe, _is_large(job), reduce_range=per_channel)


def halve(job: Job, folder: Path) -> None:
    tools.save(tools.to_float16(onnx.load(job.source)), folder / MODEL, _is_large(job))


_STEPS = {step.__name__: step for step in (examine, export, fuse, quantize, halve)}


def serve(_: str) -> int:
    def handle(request: bytes) -> bytes:
        try:
            message = Message(request)
            if message.text("op") == "has_cuda":
                return encode({"answer": bool(torch.cuda.is_available())})
            job = msgspec.json.decode(message.view("job"), type=Job)
            _STEPS[message.text("op")](job, Path(message.text("folder")))
        except BenchmarkError as error:
            return encode({"error": str(error)})
        except Exception as error:  # these libraries have no common base class for their errors
            cause = f"{type(error).__name__}: {str(error).strip()[:400]}".rstrip(". ")
            return encode({"error": f"{cause}; check the model, and see --verbose"})
        return b""

    return _core.serve(handle)
