"""An engine is who calls the model. Each module named here has ENGINES, a list of them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine import Engine

# The module of each engine that --engine takes, in the order in which `overhead` shows them.
OFFERED = {
    "native": "native",
    "python-binding": "python_binding",
    "python-iobinding": "python_api",
    "python": "python_api",
}
# These do not run ONNX models, so only their suite can choose them.
PYTORCH = dict.fromkeys(("torch", "torchscript", "torch2"), "pytorch")


def find(name: str) -> Engine:
    """A result file may name an engine of a later release. It is described by its name."""
    from .engine import Engine

    module = (OFFERED | PYTORCH).get(name)
    known: list[Engine] = import_module(f".{module}", __name__).ENGINES if module else []
    return next((engine for engine in known if engine.name == name), Engine(name, name))
