from .api import (
    Report,
    bisect,
    compare,
    generate,
    load_results,
    optimize,
    profile,
    run,
    study,
    tune,
)
from .core.errors import BenchmarkError, GateError
from .core.tensors import fill
from .recording.capture import record
from .results.records import Comparison, Result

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
    "optimize",
    "profile",
    "record",
    "run",
    "study",
    "tune",
]
