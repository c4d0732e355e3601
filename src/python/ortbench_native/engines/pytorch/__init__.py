"""PyTorch, on a Hugging Face model: eager, traced or compiled."""

from ..engine import Engine

EAGER, TRACED, COMPILED = "torch", "torchscript", "torch2"
ENGINES = [
    Engine(
        name,
        title=name,
        library="PyTorch",
        loader=f"{__name__}.loader:TorchLoader",
        suffixes=(),
        reads_pretrained=True,
        settings=frozenset({"provider", "tensors"}),
    )
    for name in (EAGER, TRACED, COMPILED)
]
