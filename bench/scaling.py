"""Large models: `inspect` on a forest, planning many inputs, and `profile` on many nodes."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from common import ORTBENCH, conclude

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
MOST_GROWTH = 15
PLAIN_SCRIPT = """
import sys, numpy, onnx, onnxruntime
print(onnx.load(sys.argv[1]).graph.input)
onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": numpy.ones((1, 20), numpy.float32)})
"""


def save(path: Path, nodes: Sequence[NodeProto], inputs: Sequence[ValueInfoProto]) -> Path:
    """The last node's outputs are the model's, and the weights `w` are there for any node."""
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    weights = numpy_helper.from_array(np.eye(8, dtype=np.float32), "w")
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, [weights])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
    path.write_bytes(model.SerializeToString())
    return path


def save_forest(path: Path, trees: int = 100, depth: int = 9) -> Path:
    """About 4 MB, laid out as skl2onnx exports a random forest."""
    size, splits = 2 ** (depth + 1) - 1, 2**depth - 1
    tree_ids, ids = np.divmod(np.arange(trees * size), size)
    is_leaf, random = ids >= splits, np.random.default_rng(0)
    lists = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": random.integers(0, 20, ids.size),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": random.normal(size=ids.size),
        "nodes_hitrates": np.ones(ids.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "nodes_missing_value_tracks_true": np.zeros_like(ids),
        "class_treeids": tree_ids[is_leaf],
        "class_nodeids": ids[is_leaf],
        "class_ids": np.zeros_like(ids[is_leaf]),
        "class_weights": random.random(is_leaf.sum()) / trees,
        "classlabels_int64s": np.arange(2),
    }
    attributes = {name: values.tolist() for name, values in lists.items()}
    node = helper.make_node(
        "TreeEnsembleClassifier", ["x"], ["label", "scores"], domain="ai.onnx.ml", **attributes
    )
    return save(path, [node], [helper.make_tensor_value_info("x", FLOAT, [None, 20])])


def save_inputs(
    path: Path, count: int, dtype: int, axes: Sequence[str | int], join: str, is_chained: bool
) -> Path:
    """`{}` in an axis's name is the input's number. Integers are joined, and then index `w`."""
    names, axis = [f"x{n}" for n in range(count)], {"axis": 1} if join == "Concat" else {}
    shapes = [[a.format(n) if isinstance(a, str) else a for a in axes] for n in range(count)]
    inputs = list(map(helper.make_tensor_value_info, names, [dtype] * count, shapes))
    if is_chained:
        joined = [names[0], *(f"joined{n}" for n in range(1, count))]
        steps = zip(joined, names[1:], joined[1:], strict=False)
        nodes = [helper.make_node(join, [one, other], [made], **axis) for one, other, made in steps]
    else:
        nodes = [helper.make_node(join, names, ["joined"], **axis)]
    if dtype == INT64:
        nodes.append(helper.make_node("Gather", ["w", *nodes[-1].output], ["rows"]))
    return save(path, nodes, inputs)


def save_nodes(path: Path, count: int, is_wide: bool, is_named: bool) -> Path:
    """A chain, or branches of ten nodes that meet in one Concat."""
    length = 10 if is_wide else count
    nodes = []
    for n in range(count):
        source, name = f"v{n - 1}" if n % length else "x", f"node{n}" if is_named else ""
        if n % length == 0:  # or the optimiser would merge the branches
            nodes.append(helper.make_node("Elu", [source], [f"v{n}"], name, alpha=1 + n / count))
        elif n % 2:
            nodes.append(helper.make_node("MatMul", [source, "w"], [f"v{n}"], name))
        else:
            nodes.append(helper.make_node("Tanh", [source], [f"v{n}"], name))
    ends = [f"v{n}" for n in range(length - 1, count, length)]
    nodes.append(helper.make_node("Concat", ends, ["y"], axis=0))
    return save(path, nodes, [helper.make_tensor_value_info("x", FLOAT, ["batch", 8])])


MANY_INPUTS = {
    "floats with a shared axis, in one Concat": (FLOAT, ["batch", 1], "Concat", False),
    "floats with their own axes, in one Concat": (FLOAT, ["rows{}", "columns{}"], "Concat", False),
    "floats with their own axes, in one Sum": (FLOAT, ["rows{}", 4], "Sum", False),
    "floats with their own axes, in chained Adds": (FLOAT, ["rows{}", 4], "Add", True),
    "floats with two long axes each, in one Concat": (FLOAT, [1, "time{}", "len"], "Concat", False),
    "floats of fixed shape, in chained Maxes": (FLOAT, [1, 4], "Max", True),
    "indices with unnamed axes, in one Concat": (INT64, ["", 1], "Concat", False),
    "indices with a shared axis, in chained Concats": (INT64, ["batch", 1], "Concat", True),
    "indices with shared axes, in chained Adds": (INT64, ["batch", "length"], "Add", True),
}
MANY_NODES = {
    "an unnamed chain": (False, False),
    "a named chain": (False, True),
    "unnamed branches": (True, False),
    "named branches": (True, True),
}


def seconds(*command: object) -> float:
    start = perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def ratio(name: str, one: Callable[[], float], other: Callable[[], float], rounds: int) -> float:
    pairs = [(one(), other()) for _ in range(rounds)]
    first, second = map(median, zip(*pairs, strict=True))
    print(f"{name}: {first:.3f} s against {second:.3f} s", flush=True)
    return median(first / second for first, second in pairs)


def planning_seconds(path: Path) -> float:
    """In this process, since starting Python would hide the growth."""
    from ortbench_native.core.case import Workload
    from ortbench_native.inputs.planning.planner import Decisions, Planner
    from ortbench_native.models.discovery import open_model
    from ortbench_native.models.source import Source

    start = perf_counter()
    graph = Source(open_model(str(path))).graph
    Planner(graph.inputs, graph, Workload(model=str(path))).propose(Decisions())
    return perf_counter() - start


def check_forest(folder: Path) -> list[tuple[str, bool]]:
    path = save_forest(folder / "forest.onnx")
    ours = partial(seconds, *ORTBENCH, "inspect", path)
    plain = partial(seconds, sys.executable, "-c", PLAIN_SCRIPT, path)
    share = ratio(f"a forest of {path.stat().st_size / 1e6:.1f} MB", ours, plain, rounds=5)
    return [(f"inspect takes {share:.2f}× a plain script's time (at most 2)", share <= 2)]


def check_inputs(folder: Path) -> list[tuple[str, bool]]:
    checks = []
    for name, form in MANY_INPUTS.items():
        paths = [save_inputs(folder / f"{count}.onnx", count, *form) for count in (1000, 100)]
        growth = ratio(name, *(partial(planning_seconds, path) for path in paths), rounds=5)
        text = f"1,000 {name}: {growth:.1f}× the time of 100 (at most {MOST_GROWTH})"
        checks.append((text, growth <= MOST_GROWTH))
    return checks


def check_nodes(folder: Path) -> list[tuple[str, bool]]:
    checks = []
    for name, form in MANY_NODES.items():
        paths = [save_nodes(folder / f"{count}.onnx", count, *form) for count in (50_000, 5000)]
        sides = (partial(seconds, *ORTBENCH, "profile", path, "--threads", 1) for path in paths)
        growth = ratio(name, *sides, rounds=1)
        text = f"50,000 nodes in {name}: {growth:.1f}× the time of 5,000 (at most {MOST_GROWTH})"
        checks.append((text, growth <= MOST_GROWTH))
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = {"forest": check_forest, "inputs": check_inputs, "nodes": check_nodes}
    parser.add_argument("--only", choices=checks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        chosen = [check for name, check in checks.items() if arguments.only in (None, name)]
        conclude([result for check in chosen for result in check(Path(folder))])


if __name__ == "__main__":
    main()
