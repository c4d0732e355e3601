"""The registry of engines. An engine is the code that calls the model."""

from functools import cache
from importlib import import_module

from .engine import Engine

# Maps each engine to the subpackage whose `ENGINES` list defines it. The `overhead` command shows
# the engines in this order, and the first is the default.
FOLDERS = {
    "native": "onnxruntime",
    "python-binding": "onnxruntime",
    "python-iobinding": "onnxruntime",
    "python": "onnxruntime",
    "openvino": "openvino",
    "litert": "litert",
    "wasm": "wasm",
    "torch": "pytorch",
    "torch-compile": "pytorch",
    "torchscript": "pytorch",
    "torch2": "pytorch",
}


@cache
def find(name: str) -> Engine:
    """Returns the engine with this name.

    A result file from a later release may name an unknown engine. That gets a placeholder, which
    has only the name.
    """
    if name not in FOLDERS:
        return Engine(name, name, library=name, loader="")
    known: list[Engine] = import_module(f".{FOLDERS[name]}", __name__).ENGINES
    return next(engine for engine in known if engine.name == name)


def default() -> Engine:
    return find(next(iter(FOLDERS)))


def every() -> list[Engine]:
    return list(map(find, FOLDERS))


def file_engine_names() -> list[str]:
    """Returns the names of the engines that read model files. These are the values of --engine."""
    return [engine.name for engine in every() if engine.suffixes]


def for_suffix(model: str) -> Engine:
    """Returns the first engine that reads files with this suffix, or else the default engine."""
    readers = (each for each in map(find, FOLDERS) if model.lower().endswith(each.suffixes))
    return next(readers, default())


def for_object(model: object) -> Engine | None:
    """Returns the engine that can save this Python object as a model file, if there is one."""
    classes = {f"{each.__module__}.{each.__qualname__}" for each in type(model).__mro__}
    return next((engine for engine in every() if engine.model_class in classes), None)
