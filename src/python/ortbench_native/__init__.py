"""Benchmark ONNX models on ONNX Runtime. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import bisect, compare, generate, profile, run, tune
    from .core.errors import BenchmarkError, GateError
    from .core.tensors import fill
    from .recording.capture import record
    from .records import Comparison, Report, Result
    from .store.result_file import load_results

__all__ = [
    "BenchmarkError",
    "Comparison",
    "GateError",
    "Report",
    "Result",
    "bisect",
    "compare",
    "fill",
    "generate",
    "load_results",
    "profile",
    "record",
    "run",
    "tune",
]

# Imported on first use, so that `--help` and workers start quickly.
_MODULES = (
    "core.errors",
    "records",
    "core.tensors",
    "store.result_file",
    "recording.capture",
    "api",
)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f".{each}", __name__) for each in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
