"""Pairs of models that a comparison of answers could easily get wrong."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import QUICK, tune
from tiny_models import build, floats, normal


@pytest.fixture
def gate(cli):
    """Returns the exit status, and what was found of the answers."""

    def call(*arguments):
        ran = cli("compare", *arguments, *QUICK, "--fail-if-different", "--json", "-")
        return ran.status, ran.report["comparisons"][0]["outputs"]

    return call


@pytest.fixture
def data(tmp_path):
    def save(*arrays):
        (folder := tmp_path / "data").mkdir()
        for number, array in enumerate(arrays):
            np.savez(folder / f"{number}.npz", x=array)
        return "--data", folder

    return save


def test_a_stream_is_judged_with_its_state_fed_back(gate, model):
    graph = """g (float[1, 6] x, float[1, 6] h) => (float[1, 6] y, float[1, 6] hn) {
        kept = Mul(h, memory)  hn = Add(x, kept)  y = Tanh(hn) }"""
    old, copy, forgetful = (model(graph, memory=np.float32([w])) for w in (0.5, 0.5, 0))
    assert (gate(old, copy)[0], gate(old, forgetful)[0]) == (0, 3)


def test_outputs_with_no_finite_value_are_no_evidence(cli, gate, model, data):
    graph = "g (float[1, 4] x) => (float[1, 4] y) { y = %s(x) }"
    arguments = model(graph % "Exp"), model(graph % "Neg"), *data(np.full((1, 4), np.nan, "f"))
    status, found = gate(*arguments)
    assert (status, found["status"]) == (1, "unknown")
    assert cli("compare", *arguments, *QUICK, "--max-loss", "50%").status == 1


def test_samples_that_overflow_count_as_the_worst(gate, model, data):
    graph = """g (float[1, 5] x) => (float[1, 5] scores) {
        narrow = Cast <to = %d> (x)  wide = Cast <to = 1> (narrow)  scores = Softmax(wide) }"""
    models = model(graph % TensorProto.FLOAT), model(graph % TensorProto.FLOAT16)
    status, found = gate(*models, *data(*(floats(1, 5) * scale for scale in (1, 2, 1e6, 3))))
    (output,) = found["by_output"]
    assert (status, output["top1_share"], output["worst_cosine"]) == (3, 0.75, 0)


def test_top1_goes_along_the_axis_of_a_convolutions_classes(gate, model, data):
    graph = "g (float[1, 2, t] x) => (float[1, 4, t] logits) { logits = Conv(x, w, b) }"
    x, w, biases = normal(0, 1, 2, 90), normal(1, 4, 2, 1), np.float32([[0] * 4, [0, 2, 0, 0]])
    ours, theirs = ((w[..., 0] @ x[0] + b[:, None]).argmax(0) for b in biases)
    _, found = gate(*(model(graph, w=w, b=b) for b in biases), *data(x))
    assert found["loss"]["value"] == pytest.approx(np.mean(ours != theirs))


def test_detections_in_another_order_are_the_same(gate, model, data):
    graph = "g (float[30, 5] x) => (float[12, 5] detections) { detections = Gather(x, rows) }"
    table = np.hstack([floats(30, 2) * 300, floats(30, 2) * 300 + 80, floats(30, 1)])
    orders = np.arange(12), np.arange(12)[::-1], np.zeros(12, np.int64)
    old, reordered, broken = (model(graph, rows=rows) for rows in orders)
    given = data(table)
    status, found = gate(old, reordered, *given)
    assert (status, found["by_output"][0]["is_reordered"]) == (0, True)
    assert gate(old, broken, *given)[0] == 3


def test_a_zipmap_is_held_against_plain_probabilities(gate, model):
    graph = "g (float[n, 4] x) => (float[n, 3] p) { raw = MatMul(x, w)  p = Softmax(raw) }"
    zipped = build(graph, w=normal(0, 4, 3))
    zipped.graph.node.append(
        helper.make_node(
            "ZipMap", ["p"], ["by_class"], domain="ai.onnx.ml", classlabels_int64s=[7, 2, 5]
        )
    )
    zipped.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    row = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(1, []))
    zipped.graph.output[0].CopyFrom(
        helper.make_value_info("by_class", helper.make_sequence_type_proto(row))
    )
    statuses = [gate(model(zipped), model(graph, w=normal(seed, 4, 3)))[0] for seed in (0, 1)]
    assert statuses == [0, 3]


def test_renamed_and_reordered_outputs_pair_by_shape(gate, model):
    weights = {"u": normal(0, 4, 2), "v": normal(1, 4, 9)}
    graph = "g (float[1, 4] x) => (%s) { %s = MatMul(x, u)  %s = MatMul(x, v) }"
    old = model(graph % ("float[1, 2] few, float[1, 9] many", "few", "many"), **weights)
    new = model(graph % ("float[1, 9] out0, float[1, 2] out1", "out1", "out0"), **weights)
    status, found = gate(old, new)
    assert (status, [each["paired_with"] for each in found["by_output"]]) == (0, ["out1", "out0"])


def test_a_seeded_random_model_is_judged(gate, model):
    graph = """g (float[1, 30] x) => (float[1, 30] y) {
        scaled = Mul(x, w)  drawn = RandomNormalLike <seed = 5.0> (x)  y = Add(scaled, drawn) }"""
    old, copy, other = (model(graph, w=np.float32([w])) for w in (1, 1, 2))
    assert (gate(old, copy)[0], gate(old, other)[1]["status"]) == (0, "different")


def test_randomness_that_only_a_later_sample_shows_is_noticed(gate, model, data):
    graph = """g (float[1, 30] x) => (float[1, 30] y) {
        drawn = RandomNormalLike(x)  y = Mul(x, drawn) }"""
    given = data(np.zeros((1, 30), "f"), floats(1, 30))
    assert gate(model(graph), model(graph), *given)[1]["status"] == "random"


@pytest.mark.parametrize("batch", [1, 2, 4])
def test_expected_outputs_are_checked_whatever_the_batch(dense, run_one, tmp_path, batch):
    x = floats(3, 4)
    for name, error in (("right", 0), ("wrong", 1)):
        np.savez(tmp_path / f"{name}.npz", x=x, y=x @ floats(4, 3) + error)
    assert run_one(dense, data=tmp_path / "right.npz", batch=batch).verified is True
    assert "does not match" in run_one(dense, data=tmp_path / "wrong.npz", batch=batch).error


def test_tune_recommends_no_setting_that_changes_the_answers(cli, dense, scripted, tmp_path):
    def flushes(process):
        return "session.set_denormal_as_zero" in process.config

    machine = scripted(lambda process: 1e8 * (0.5 if flushes(process) else 1))
    machine.answer = lambda process: 0 if flushes(process) else 1
    ran, _, winner = tune(cli, dense, tmp_path)
    assert winner["settings"]["denormals"] == "keep"
    assert "a change of denormals looked faster, but changes the answers" in ran.err
