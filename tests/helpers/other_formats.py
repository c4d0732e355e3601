"""One small network, as a file of each engine."""

import importlib.util

import flatbuffers
import numpy as np

from ortbench_native.core.case import Settings
from ortbench_native.engines.litert.loader import LiteRtLoader
from ortbench_native.targets.local import LocalTarget
from tiny_models import build

_RNG = np.random.default_rng(0)
KERNELS = _RNG.normal(size=(4, 3, 3, 3)).astype(np.float32)
TABLE = _RNG.normal(size=(50, 6)).astype(np.float32)
GRAPH = """g (float[batch, 3, 8, 10] image, int64[batch, 5] ids)
    => (float[batch, 4, 8, 10] features, float[batch, 5, 6] rows) {
  features = Conv<pads = [1, 1, 1, 1]>(image, kernels)
  rows = Gather(table, ids)
}"""


def save_onnx(path, scale=1):
    path.write_bytes(build(GRAPH, kernels=scale * KERNELS, table=TABLE).SerializeToString())
    return path


def torch_module():
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.table = map(torch.nn.Parameter, map(torch.tensor, (KERNELS, TABLE)))
            self.dropout = torch.nn.Dropout()

        def forward(self, image, ids):
            features = torch.nn.functional.conv2d(self.dropout(image), self.weight, padding=1)
            return {"features": features, "rows": self.table[ids]}

    return Network()


def exported_program():
    import torch

    example = torch.zeros(2, 3, 8, 10), torch.zeros(2, 5, dtype=torch.int64)
    shapes = [{0: torch.export.Dim("batch")}] * 2
    return torch.export.export(torch_module().eval(), example, dynamic_shapes=shapes)


def save_ir(path):
    """OpenVINO's own format: y = x + w, with w in the .bin file."""
    port = '<port id="{}" precision="FP32" names="{}"><dim>1</dim><dim>4</dim></port>'.format
    data = '<data element_type="f32" shape="1,4" {}/>'.format
    layers = [
        ("Parameter", f"{data('')}<output>{port(0, 'x')}</output>"),
        ("Const", data('offset="0" size="16"') + f"<output>{port(0, 'w')}</output>"),
        ("Add", f"<input>{port(0, '')}{port(1, '')}</input><output>{port(2, 'y')}</output>"),
        ("Result", f"<input>{port(0, '')}</input>"),
    ]
    layer = '<layer id="{0}" name="n{0}" type="{1}" version="opset1">{2}</layer>'.format
    edge = '<edge from-layer="{}" from-port="{}" to-layer="{}" to-port="{}"/>'.format
    nodes = "".join(layer(n, *each) for n, each in enumerate(layers))
    edges = edge(0, 0, 2, 0) + edge(1, 0, 2, 1) + edge(2, 2, 3, 0)
    path.write_text(
        f'<net name="n" version="11"><layers>{nodes}</layers><edges>{edges}</edges></net>'
    )
    path.with_suffix(".bin").write_bytes(np.arange(4, dtype=np.float32).tobytes())
    return path


def _schema():
    root = LiteRtLoader(LocalTarget()).package(Settings()).root
    spec = importlib.util.spec_from_file_location(
        "s", root / "ai_edge_litert/schema_py_generated.py"
    )
    spec.loader.exec_module(schema := importlib.util.module_from_spec(spec))
    return schema


def _made(kind, **fields):
    vars(record := kind()).update(fields)
    return record


def save_tflite(path, custom_operator=None):
    """As a converter would write it: channels last, 32-bit ids, other names and another order."""
    s = _schema()
    buffers, tensors = [s.BufferT()], []

    def tensor(name, shape=None, dtype=s.TensorType.FLOAT32, values=None):
        if values is None:
            fields = {"shape": [1, *shape], "shapeSignature": [-1, *shape]}
        else:
            fields = {"shape": list(values.shape), "buffer": len(buffers)}
            buffers.append(_made(s.BufferT, data=np.frombuffer(values.tobytes(), np.uint8)))
        tensors.append(_made(s.TensorT, name=name, type=dtype, hasRank=True, **fields))
        return len(tensors) - 1

    ids, image = tensor("serving_default_ids:0", [5], s.TensorType.INT32), tensor("x", [8, 10, 3])
    rows, features = tensor("Identity", [5, 6]), tensor("Identity_1", [8, 10, 4])
    kernels = tensor("kernels", values=KERNELS.transpose(0, 2, 3, 1))
    bias, table = tensor("bias", values=np.zeros(4, np.float32)), tensor("table", values=TABLE)
    conv = _made(s.OperatorT, inputs=[image, kernels, bias], outputs=[features])
    conv.builtinOptionsType = s.BuiltinOptions.Conv2DOptions
    conv.builtinOptions = _made(s.Conv2DOptionsT, strideW=1, strideH=1)
    gather = _made(s.OperatorT, opcodeIndex=1, inputs=[table, ids], outputs=[rows])
    second = s.BuiltinOperator.CUSTOM if custom_operator else s.BuiltinOperator.GATHER
    codes = [
        _made(s.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code)
        for code in (s.BuiltinOperator.CONV_2D, second)
    ]
    codes[1].customCode = custom_operator
    graph = _made(s.SubGraphT, tensors=tensors, operators=[conv, gather])
    graph.inputs, graph.outputs = [ids, image], [rows, features]
    model = _made(s.ModelT, version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path
