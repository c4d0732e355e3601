"""ONNX Runtime's WebAssembly build in Node, which stands for a browser."""

from ..engine import Engine

_CODE = """\
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = {threads};  // more than 1 needs a cross-origin isolated page
const session = await ort.InferenceSession.create(modelPath);"""

ENGINES = [
    Engine(
        "wasm",
        title="WebAssembly in Node",
        library="onnxruntime-web",
        loader=f"{__name__}.loader:WasmLoader",
        settings=frozenset({"runtime"}),
        loop="JavaScript",
        code=_CODE,
        compiles_while_running=True,
    )
]
