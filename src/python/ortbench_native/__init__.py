"""Benchmark ONNX models on ONNX Runtime. Only the names in `__all__` are public."""

from importlib import import_module

# Each name is imported on first use, so that `--help` and workers start quickly. __init__.pyi
# gives the same names to type checkers.
_NAMES = {
    "api": (
        "Report", "bisect", "compare", "generate", "load_results", "optimize", "profile", "run",
        "study", "tune",
    ),
    "core.errors": ("BenchmarkError", "GateError"),
    "core.tensors": ("fill",),
    "recording.capture": ("record",),
    "results.records": ("Comparison", "Result"),
}  # fmt: skip
__all__ = sorted(name for names in _NAMES.values() for name in names)


def __getattr__(name: str) -> object:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
