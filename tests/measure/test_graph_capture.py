"""Graph capture, and the Python engines, on the WebGPU plugin."""

import numpy as np
import pytest

from support import codes
from tiny_models import floats

LAYER = "g (float[batch, 8] x) => (float[batch, 8] y) { a = MatMul(x, w)  y = Tanh(a) }"
WEIGHTS = floats(8, 8) - 0.5


@pytest.fixture
def layer(model):
    return model(LAYER, w=WEIGHTS)


@pytest.mark.parametrize("tensors", ["copied", "resident"])
def test_each_shape_gets_its_own_graph(webgpu, layer, run_one, tmp_path, tensors):
    for number, rows in enumerate((2, 5, 2)):
        x = floats(rows, 8) - number / 3
        np.savez(tmp_path / f"{number}.npz", x=x, y=np.tanh(x @ WEIGHTS))
    options = {"provider": "webgpu", "tensors": tensors, "graph": True, "atol": 1e-5}
    result = run_one(layer, data=tmp_path, runs=12, processes=2, **options)
    assert (result.error, result.verified, result.provider.replays_graph) == (None, True, True)
    assert "replay_unproven" not in codes(result)


@pytest.mark.parametrize("tensors", ["copied", "resident"])
def test_a_replay_whose_inputs_never_arrive_is_caught(webgpu, gpu, layer, run_one, tensors):
    options = {"provider_option": {"enableGraphCapture": 1}, "tensors": tensors}
    options |= {"runtime": gpu.runtime, "provider": webgpu}
    assert run_one(layer, **options).provider.replays_graph
    gpu.script(stale=1)
    assert "the captured graph is stale" in run_one(layer, **options).error


def test_inputs_that_cannot_change_leave_the_replay_unproven(webgpu, layer, run_one):
    result = run_one(layer, provider="webgpu", graph=True, input={"x": 1})
    assert (result.status, "replay_unproven" in codes(result)) == ("ok", True)


def test_a_model_that_cannot_be_captured_says_what_to_do(webgpu, model, run_one):
    path = model("g (float[2, 4, 4] x) => (float[2] y) { a = Relu(x)  d = Det(a)  y = Neg(d) }")
    assert "give --graph off" in run_one(path, provider="webgpu", graph=True).error


def test_every_engine_runs_on_a_provider(webgpu, layer, cli):
    flags = "--provider", "webgpu", "--runs", 4, "--processes", 1, "--json", "-"
    report = cli("overhead", layer, *flags).report
    assert [each["status"] for each in report["results"]] == ["ok"] * 4
    assert {each["outputs"]["status"] for each in report["comparisons"]} == {"identical"}
