"""What planning adds on a 430 MB model with the size and layout of BERT-base."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import conclude, footprint

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Everything between knowing the cases and starting the first measuring process.
PLAN = """
import sys, time
from ortbench_native.core.case import Case, Workload
from ortbench_native.measure.resolve import Resolver
from ortbench_native.targets.local import LocalTarget
start = time.monotonic()
Resolver(LocalTarget()).program(Case(Workload(model=sys.argv[1])))
print(time.monotonic() - start)
"""


def save_model(path: Path) -> None:
    random, nodes, weights = np.random.default_rng(0), [], []

    def weight(*shape: int) -> str:
        values = (random.random(shape, np.float32) - 0.5) / 20
        weights.append(numpy_helper.from_array(values, f"w{len(weights)}"))
        return weights[-1].name

    def node(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def dense(value: str, rows: int, columns: int) -> str:
        value = node("Add", node("MatMul", value, weight(rows, columns)), weight(columns))
        return node("Reshape", value, node("Shape", value))

    x = node("Gather", weight(28996, 768), "ids")
    for _ in range(12):
        query, key, value = (dense(x, 768, 768) for _ in range(3))
        scores = node("Softmax", node("MatMul", query, node("Transpose", key, perm=[0, 2, 1])))
        x = node("Add", x, dense(node("MatMul", scores, value), 768, 768))
        x = node("Add", x, dense(node("Relu", dense(x, 768, 3072)), 3072, 768))
        x = node("LayerNormalization", x, weight(768))
    ports = [helper.make_tensor_value_info("ids", 7, ["batch", "sequence"])]
    graph = helper.make_graph(
        nodes, "g", ports, [helper.make_tensor_value_info(x, 1, None)], weights
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )


def main() -> None:
    """Give a model's path to use that instead."""
    with tempfile.TemporaryDirectory() as folder:
        model, record = Path(folder, "model.onnx"), Path(folder, "r.json")
        model = Path(sys.argv[1]) if sys.argv[1:] else (save_model(model) or model)
        command = [sys.executable, "-c", PLAN, str(model)]
        seconds = median(float(subprocess.check_output(command)) for _ in range(7))
        parent = footprint("run", model, "--runs", 3, "--json", record).parent_bytes / 1e6
        (result,) = json.loads(record.read_bytes())["results"]
    conclude([
        (f"{result['model_bytes'] / 1e6:.0f} MB: planning takes {seconds:.2f} s (2)", seconds < 2),
        (f"the parent peaks at {parent:.0f} MB (300)", parent < 300 and result["status"] == "ok"),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
