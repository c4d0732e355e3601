"""Benchmark ONNX models on ONNX Runtime. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import compare, run
    from .core.errors import BenchmarkError
    from .core.tensors import fill
    from .records import Comparison, Report, Result
    from .store.result_file import load_results

__all__ = [
    "BenchmarkError",
    "Comparison",
    "Report",
    "Result",
    "compare",
    "fill",
    "load_results",
    "run",
]

# Imported on first use, so that `--help` and workers start quickly.
_HOMES = {
    "BenchmarkError": "core.errors",
    "Comparison": "records",
    "Report": "records",
    "Result": "records",
    "compare": "api",
    "fill": "core.tensors",
    "load_results": "store.result_file",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
