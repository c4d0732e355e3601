"""compare --layers names the nodes at which answers part."""

import numpy as np
import onnx
import pytest

from ortbench_native import compare
from ortbench_native.core.recipe import Recipe
from ortbench_native.recipes.builder import Builder
from planted import save_network, save_samples
from tiny_models import floats


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    original = save_network(folder / "model.onnx", bad_layer=3)
    builder = Builder(original, folder / "steps", (), ())
    builder.build(Recipe(dense="int8"), folder / "int8.onnx", 60)
    builder.close()
    return original, folder / "int8.onnx", save_samples(folder / "data", 4)


def test_the_planted_layer_comes_first(cli, quantised):
    *paths, data = quantised
    found = compare(*paths, data=data, layers=True, runs=1).comparisons[0].outputs
    assert (found.layers[0].node, found.first_different.node) == ("layer3", "layer0")
    assert found.layers[0].loss > 10 * found.layers[1].loss
    assert "layer3" in cli("compare", *paths, "--data", data, "--layers", "--runs", 1).out


def test_renamed_tensors_are_paired_by_their_values(quantised, tmp_path):
    model = onnx.load(quantised[1])
    inner = {name for node in model.graph.node for name in node.output} - {"v6"}
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"t{sorted(inner).index(n)}" if n in inner else n for n in names]
    del model.graph.value_info[:]
    onnx.save(model, tmp_path / "renamed.onnx")
    report = compare(
        quantised[0], tmp_path / "renamed.onnx", data=quantised[2], layers=True, runs=1
    )
    assert report.comparisons[0].outputs.layers[0].node == "layer3"


def test_a_node_that_only_magnifies_an_error_is_not_blamed(model):
    graph = "g (float[64] x) => (float[64] y) { [scale] a = Mul(x, k)  [cancel] y = Sub(a, x) }"
    paths = (model(graph, k=np.float32([factor])) for factor in (1.001, 1.004))
    found = compare(*paths, layers=True, runs=1).comparisons[0].outputs
    assert [(each.node, round(each.loss, 3)) for each in found.layers] == [("scale", 0.003)]


def test_the_first_nan_is_found_on_the_sample_that_has_it(model):
    graph = "g (float[1, 8] x) => (float[1, 8] y) { a = Add(x, k)  [root] b = Sqrt(a)  y = Sin(b) }"
    data = [{"x": floats(1, 8) + (0 if n == 7 else 9)} for n in range(10)]
    paths = (model(graph, k=np.float32([shift])) for shift in (0, -2))
    found = compare(*paths, data=data, layers=True, runs=1).comparisons[0].outputs
    assert found.first_non_finite.node == "root"


def test_equal_models_have_no_layer_to_name(cli, dense):
    assert "are the same" in cli("compare", dense, dense, "--layers", "--runs", 1).out
