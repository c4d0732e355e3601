"""Models on which careless inputs would time the wrong work, and twins of them."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import QUICK, codes
from tiny_models import build, floats, ints

FOLDER = Path(__file__).with_name("wrong_work")
CASES = {each["model"]: each["expect"] for each in json.loads((FOLDER / "cases.json").read_text())}


def renamed(path, target):
    """Saves the model with names that say nothing, and returns the new name of each port."""
    model, names = onnx.load(path), {}
    for port in (*model.graph.input, *model.graph.output):
        names[port.name] = port.name = names.setdefault(port.name, f"v{len(names)}")
        for axis in port.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_param = names.setdefault(f"axis {axis.dim_param}", f"d{len(names)}")

    def rename(graph, shadowed=()):
        for node in graph.node:
            for values in (node.input, node.output):
                values[:] = [n if n in shadowed else names.get(n, n) for n in values]
            for inner in (each.g for each in node.attribute if each.HasField("g")):
                rename(inner, {port.name for port in inner.input})

    rename(model.graph)
    onnx.save(model, target)
    return names


@pytest.mark.parametrize("is_renamed", [False, True], ids=["as given", "renamed"])
@pytest.mark.parametrize("name", CASES)
def test_the_work_is_done(run_one, tmp_path, name, is_renamed):
    path, names, expected = FOLDER / name, {}, CASES[name]
    if is_renamed:
        names, path = renamed(path, tmp_path / "twin.onnx"), tmp_path / "twin.onnx"
    result = run_one(path)
    assert result.error is None
    assert not codes(result) & {"data_dependent_work", "empty_output"}
    shapes = {each.name: each.shape for each in (*result.inputs, *result.outputs)}
    if "input" in expected:
        assert list(shapes[names.get(expected["input"], expected["input"])]) == expected["shape"]
    if "output" in expected:
        size = math.prod(shapes[names.get(expected["output"], expected["output"])])
        assert size >= expected["min_elements"]


def selector(threshold):
    graph = """g (float[1, 64] x) => (float[?] y) {
        flat = Reshape(x, line)
        chosen = Greater(flat, threshold)
        picked = Compress(flat, chosen)
        y = Concat <axis = 0> (picked, threshold)
    }"""
    return build(graph, line=ints([-1]), threshold=np.float32([threshold]))


def test_values_are_searched_for_and_otherwise_the_node_is_named(run_one, model, dense):
    found = run_one(model(selector(100)))
    assert found.outputs[0].shape[0] > 20
    assert "data_dependent_work" not in codes(found)
    (notice,) = (
        n for n in run_one(model(selector(1e9))).warnings if n.code == "data_dependent_work"
    )
    assert "Compress 'picked'" in notice.message
    assert "data_dependent_work" in codes(run_one(model(selector(100)), input={"x": "0..1"}))
    assert "data_dependent_work" not in codes(run_one(dense))


@pytest.mark.parametrize(("threshold", "warns"), [(50, False), (1e9, True)])
def test_a_branch_that_the_values_choose(run_one, model, threshold, warns):
    graph = """g (float[8, 8] x) => (float[8, 8] y) {
        level = ReduceMax <keepdims = 0> (x)
        is_loud = Greater(level, threshold)
        y = If(is_loud) <
            then_branch = work () => (float[8, 8] a) { a = MatMul(x, w) },
            else_branch = skip () => (float[8, 8] b) { b = Identity(x) }>
    }"""
    result = run_one(model(graph, w=floats(8, 8), threshold=np.float32(threshold)))
    assert ("data_dependent_work" in codes(result)) == warns
    assert (result.inputs[0].values == "-1..1") == warns


def test_a_selection_by_shape_alone_gets_no_warning(run_one, model):
    graph = """g (float[n, 4] x) => (int64[?, ?] y) {
        sizes = Shape(x)
        zeros = ConstantOfShape(sizes)
        y = NonZero(zeros)
    }"""
    assert "data_dependent_work" not in codes(run_one(model(graph)))


def test_a_model_that_is_folded_to_a_constant_is_said_to_be(run_one, model, dense):
    path = model("g (float[2, 3] x) => (int64[2] y) { s = Shape(x) y = Add(s, s) }")
    assert "constant_model" in codes(run_one(path))
    assert "constant_model" not in codes(run_one(path, optimization="none")) | codes(run_one(dense))


def test_categories_come_from_the_encoder_of_their_column(run_one, model):
    graph = """g (string[n, 2] x) => (float[?, ?, ?] a, float[?, ?, ?] b) {
        left = Gather <axis = 1> (x, first)
        right = ai.onnx.ml.ArrayFeatureExtractor(x, second)
        a = ai.onnx.ml.OneHotEncoder <zeros = 0, cats_strings = ["US", "DE"]> (left)
        b = ai.onnx.ml.OneHotEncoder <zeros = 0, cats_strings = ["ios", "web"]> (right)
    }"""
    result = run_one(model(graph, first=ints([0]), second=ints([1])), batch=50)
    assert (result.error, result.inputs[0].reason[:14]) == (None, "the categories")


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("position_ids", "y = Gather(table, position_ids)"),
        ("p", "f = Cast <to = 1> (p) c = Unsqueeze(f, last) a = Mul(c, rates) y = Sin(a)"),
    ],
)
def test_positions_count_up(run_one, model, name, nodes):
    graph = f"g (int64[b, s] {name}) => (float[?, ?, ?] y) {{ {nodes} }}"
    path = model(graph, table=floats(300, 4), rates=floats(4), last=ints([2]))
    assert run_one(path, dim={"s": 5}).inputs[0].values == "[0, 1, 2, 3, 4]"


def test_a_grid_that_is_multiplied_out_by_hand(run_one, model):
    graph = """g (float[n, 8] x, int64[2] grid) => (float[?, ?] y) {
        rows = Gather(grid, zero)
        columns = Gather(grid, one)
        count = Mul(rows, columns)
        places = Range(zero, count, one)
        real = Cast <to = 1> (places)
        column = Unsqueeze(real, last)
        y = Sub(x, column)
    }"""
    result = run_one(model(graph, zero=ints(0), one=ints(1), last=ints([1])))
    assert (result.inputs[0].shape, result.inputs[1].values) == ((128, 8), "[8, 16]")


def test_a_state_follows_a_batch_whose_name_a_reshape_has_lost(run_one, model):
    graph = """g (float[?, 8] x, float[2, ?, 4] s) => (float[?, ?] y) {
        halves = Reshape(x, pairs)
        sums = ReduceSum <keepdims = 0> (halves, one)
        first = Gather(s, zero)
        y = Mul(sums, first)
    }"""
    path = model(graph, pairs=ints([-1, 2, 4]), one=ints([1]), zero=ints(0))
    assert run_one(path, batch=5).inputs[1].shape == (2, 5, 4)


PICTURE = "g (float[b, 3, h, w] x) => (float[?, ?, ?, ?] y) { y = Conv(x, k) }"


def test_sizes_come_from_a_file_beside_the_model(run_one, model):
    path = model(PICTURE, k=floats(1, 3, 3, 3))
    assert run_one(path).inputs[0].guessed
    (path.parent / "preprocessor_config.json").write_text('{"size": {"height": 48, "width": 80}}')
    (found,) = run_one(path).inputs
    assert (found.shape, found.guessed) == ((1, 3, 48, 80), False)


def test_a_size_is_guessed_until_it_is_given(run_one, model, dense):
    path = model(PICTURE, k=floats(1, 3, 3, 3))
    assert run_one(path, dim={"h": 32}).inputs[0].guessed
    assert not run_one(path, dim={"h": 32, "w": 32}).inputs[0].guessed
    assert not run_one(dense).inputs[0].guessed


@pytest.mark.parametrize(
    "command",
    [["run"], ["run", "--arena", "on,off"], ["compare", "--arena", "on,off"], ["profile"]],
)
def test_every_view_shows_the_shapes_and_the_guess(cli, model, tmp_path, command):
    page, text = tmp_path / "page.html", tmp_path / "text.md"
    path = model(PICTURE, k=floats(1, 3, 3, 3))
    ran = cli(*command, path, *QUICK, "--html", page, "--markdown", text)
    for shown in (ran.out, page.read_text(), text.read_text()):
        assert "1x3x224x224 (guessed)" in shown
        assert "ortbench record" in shown
    assert ran.out.count("ortbench record") == 1
