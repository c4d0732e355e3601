"""PyTorch, on a .pt2 file or on a Hugging Face model: eager, traced or compiled."""

from functools import partial

from ..engine import Engine

EAGER, COMPILED = "torch", "torch-compile"
# The names that the transformers benchmark gives to its traced and compiled models.
TRACED, COMPILED_PRETRAINED = "torchscript", "torch2"

_engine = partial(
    Engine,
    library="PyTorch",
    loader=f"{__name__}.loader:TorchLoader",
    suffixes=(".pt2",),
    settings=frozenset({"provider", "tensors"}),
    code="import torch\n\ntorch.set_num_threads({threads})",
)
ENGINES = [
    _engine(EAGER, "PyTorch", reads_pretrained=True, model_class="torch.nn.modules.module.Module"),
    _engine(COMPILED, "torch.compile"),
    _engine(TRACED, TRACED, suffixes=(), reads_pretrained=True),
    _engine(COMPILED_PRETRAINED, COMPILED_PRETRAINED, suffixes=(), reads_pretrained=True),
]
