"""Loads a Hugging Face model into PyTorch. Only child processes import this."""

import inspect
import os
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto
from transformers.pytorch_utils import Conv1D

from ..core.errors import BenchmarkError
from .pretrained import Pretrained, check_converted


def hub_options(pretrained: Pretrained) -> dict[str, Any]:
    options: dict[str, Any] = {"trust_remote_code": pretrained.trust_remote_code}
    if not pretrained.is_local:
        options |= {"revision": pretrained.revision, "cache_dir": pretrained.cache}
    return options


def load(pretrained: Pretrained, attention: str | None = None) -> Any:
    """Loads the model in float32. `attention` replaces its default attention implementation."""
    # Without this, a background thread asks the hub to convert an old checkpoint to safetensors,
    # and downloads the weights again.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    options = hub_options(pretrained)
    try:
        config = transformers.AutoConfig.from_pretrained(pretrained.place, **options)
    except ValueError as error:
        if "trust_remote_code" in str(error):
            raise BenchmarkError(
                "it brings code of its own, which is not run unasked; "
                "read that code, then add --trust_remote_code"
            ) from error
        raise
    if config.is_encoder_decoder:
        raise BenchmarkError("it has an encoder and a decoder; export it, and use 'ortbench run'")
    if pretrained.layers:
        if not isinstance(getattr(config, "num_hidden_layers", None), int):
            raise BenchmarkError("it has no one number of layers; leave out --force_num_layers")
        config.num_hidden_layers = pretrained.layers
        if kinds := getattr(config, "layer_types", None):
            config.layer_types = (kinds * pretrained.layers)[: pretrained.layers]
    name = _class_name(pretrained, config)
    if name.endswith("SequenceClassification") and getattr(config, "pad_token_id", 0) is None:
        # A decoder's classification head needs a padding token to run on batches.
        config.pad_token_id = config.vocab_size - 1
    if attention:
        options["attn_implementation"] = attention
    torch.manual_seed(0)  # weights that the checkpoint lacks must be the same in every process
    model = getattr(transformers, name).from_pretrained(pretrained.place, config=config, **options)
    return model.float().eval()


def _class_name(pretrained: Pretrained, config: Any) -> str:
    if pretrained.model_class == "AutoModelWithLMHead":  # transformers 5 splits this class in two
        is_masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return "AutoModelForMaskedLM" if is_masked else "AutoModelForCausalLM"
    if pretrained.model_class:
        return pretrained.model_class
    if any(name.endswith("ForImageClassification") for name in config.architectures or ()):
        return "AutoModelForImageClassification"
    return "AutoModelForQuestionAnswering" if pretrained.place.endswith("-squad") else "AutoModel"


class Positional(torch.nn.Module):  # type: ignore[misc]
    """Wraps a model to take and return only tensors, as tracing and exporting require."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, tuple(names)
        has_cache = "use_cache" in inspect.signature(model.forward).parameters
        self.options = {"use_cache": False} if has_cache else {}

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        outputs = self.model(**dict(zip(self.names, tensors, strict=True)), **self.options)
        values = outputs if isinstance(outputs, tuple) else outputs.to_tuple()
        return tuple(value for value in values if isinstance(value, torch.Tensor))


def quantized(model: Any, per_channel: bool) -> Any:
    """Returns the model with dynamic int8 quantisation in every linear layer."""
    # GPT-2's linear layers are a class of their own, which PyTorch would leave in float32.
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Conv1D):
                linear = torch.nn.Linear(*child.weight.shape, device="meta")
                linear.weight = torch.nn.Parameter(child.weight.T.contiguous())
                linear.bias = child.bias
                setattr(parent, name, linear)
    nn = torch.nn
    layers = [
        each for each in model.modules() if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d)
    ]
    linear_weights = sum(each.weight.numel() for each in layers if type(each) is nn.Linear)
    check_converted(linear_weights, sum(each.weight.numel() for each in layers), "int8")
    quantization = torch.ao.quantization
    qconfig = (
        quantization.per_channel_dynamic_qconfig
        if per_channel
        else quantization.default_dynamic_qconfig
    )
    return quantization.quantize_dynamic(model, {torch.nn.Linear: qconfig}, inplace=True)
