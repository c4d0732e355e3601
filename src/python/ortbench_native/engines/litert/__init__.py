"""Google's LiteRT, formerly TensorFlow Lite, on the CPU."""

from ..engine import Engine

_CODE = """\
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter(model_path, num_threads={threads})"""

ENGINES = [
    Engine(
        "litert",
        title="LiteRT",
        library="LiteRT",
        loader=f"{__name__}.loader:LiteRtLoader",
        suffixes=(".tflite",),
        settings=frozenset({"runtime", "rate"}),
        loop="C++",
        code=_CODE,
    )
]
