"""The engines that call ONNX Runtime: one C++ loop and three Python loops."""

from functools import partial

from ...core.schema import SESSION
from ..engine import Engine

_SETTINGS = frozenset(option.field or option.name for option in SESSION)
_PYTHON_SETTINGS = _SETTINGS - {"streams", "rate"}
_engine = partial(
    Engine,
    library="ONNX Runtime",
    loader=f"{__name__}.loader:OnnxRuntimeLoader",
    counts_all_threads=True,
    has_profiler=True,
)
_on_c_library = partial(
    _engine,
    has_native_worker=True,
    reuses_outputs=True,
    binary="the C library",
    other_binary="python",
)
# The Python package does not call the C library. It contains its own build of the whole runtime.
_on_python_package = partial(
    _engine,
    settings=_PYTHON_SETTINGS - {"pool"},
    binary="the Python package",
    other_binary="native",
)

NATIVE = _on_c_library("native", "C++ loop", settings=_SETTINGS, loop="C++", runs_any_program=True)
BINDING = _on_c_library("python-binding", "Python loop over our binding", settings=_PYTHON_SETTINGS)
IO_BINDING = _on_python_package(
    "python-iobinding", "Python run_with_iobinding", reuses_outputs=True
)
SESSION_RUN = _on_python_package("python", "Python session.run")
ENGINES = [NATIVE, BINDING, IO_BINDING, SESSION_RUN]
