"""A network of dense layers, one of which suffers badly from quantisation."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

LAYERS, WIDTH, ROWS = 6, 512, 48


def save_network(path, bad_layer=None, seed=0):
    """The bad layer's input has one huge channel that it ignores, which takes the whole range."""
    rng, nodes, weights = np.random.default_rng(seed), [], {}
    for n in range(LAYERS):
        weights[f"w{n}"] = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
        source = f"v{n}"
        if n == bad_layer:
            weights["outlier"], weights[f"w{n}"][0] = np.eye(WIDTH)[0] * 300, 0
            nodes.append(helper.make_node("Add", [source, "outlier"], [source := "shifted"]))
        nodes.append(helper.make_node("MatMul", [source, f"w{n}"], [f"m{n}"], f"layer{n}"))
        nodes.append(helper.make_node("LeakyRelu", [f"m{n}"], [f"v{n + 1}"], alpha=0.9))
    ends = [[helper.make_tensor_value_info(f"v{n}", 1, [1, "rows", WIDTH])] for n in (0, LAYERS)]
    tensors = [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "network", *ends, tensors)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"licence": "none"})
    onnx.save(model, path)
    return path


def save_samples(folder, count, seed=1):
    folder.mkdir()
    rng = np.random.default_rng(seed)
    for number in range(count):
        np.savez(folder / f"{number}.npz", v0=rng.normal(size=(1, ROWS, WIDTH)).astype("f4"))
    return folder
