"""Intel's OpenVINO, on the CPU."""

from ..engine import Engine

_CODE = """\
import openvino as ov

config = {{"INFERENCE_NUM_THREADS": {threads}, "INFERENCE_PRECISION_HINT": "f32"}}
model = ov.Core().compile_model(model_path, "CPU", config)"""

ENGINES = [
    Engine(
        "openvino",
        title="OpenVINO",
        library="OpenVINO",
        loader=f"{__name__}.loader:OpenVinoLoader",
        suffixes=(".onnx", ".xml"),
        side_suffixes=(".bin",),
        settings=frozenset({"runtime", "config", "rate"}),
        loop="C++",
        code=_CODE,
        has_profiler=True,
    )
]
