"""The user's own data, and the check of outputs."""

import json
from functools import partial

import numpy as np
import pytest

from hard_cases import CASES
from ortbench_native import compare, run
from support import QUICK
from tiny_models import PAIR, floats, put_tensor

X = floats(2, 4)
Y = X @ floats(4, 3)


@pytest.fixture
def pair(model):
    return model(PAIR, w=floats(4, 3))


def save_set(dense, expected, number=0):
    put_tensor(dense.parent / f"test_data_set_{number}/input_0.pb", X)
    put_tensor(dense.parent / f"test_data_set_{number}/output_0.pb", expected)


def test_expected_outputs_are_verified(dense, run_one):
    save_set(dense, Y)
    result = run_one(dense)
    assert (result.verified, result.data_sets) == (True, 1)


@pytest.mark.parametrize("wrong", [Y * 1.01, Y[:1], Y.astype(np.float64), Y * np.nan])
def test_a_mismatch_in_any_set_fails_the_row_untimed(dense, run_one, wrong):
    save_set(dense, Y)
    save_set(dense, wrong, 1)
    result = run_one(dense)
    assert (result.status, result.verified, result.latency_ns) == ("failed", False, None)
    assert "test_data_set_1: output 'y'" in result.error


def test_tolerances_are_adjustable(dense, run_one):
    save_set(dense, Y * np.float32(1.01))
    assert run_one(dense, rtol=0.02).verified
    assert run_one(dense, atol=0.1).verified


def test_nan_equals_nan(model, run_one, tmp_path):
    path = model("g (float[2] x) => (float[2] y) { y = Sqrt(x) }")
    np.savez(tmp_path / "d.npz", x=np.float32([-1, 4]), y=np.float32([np.nan, 2.0001]))
    assert run_one(path, data=tmp_path / "d.npz").verified


@pytest.mark.parametrize("options", [{"random_inputs": True}, {"batch": 5}])
def test_flags_that_shape_the_inputs_set_the_data_aside(dense, run_one, options):
    save_set(dense, Y * 2)
    result = run_one(dense, **options)
    assert (result.status, result.data_sets, result.verified) == ("ok", 0, None)


def test_numpy_files_bind_by_name_or_number(pair, dense, run_one, tmp_path):
    np.savez(tmp_path / "named.npz", bias=floats(3), x=X)
    np.savez_compressed(tmp_path / "numbered.npz", np.asfortranarray(X), floats(3).astype(">f4"))
    np.save(tmp_path / "one.npy", X)
    results = [run_one(pair, data=tmp_path / name) for name in ("named.npz", "numbered.npz")]
    assert results[0].inputs[0].values == results[1].inputs[0].values
    assert results[0].inputs[1].values == results[1].inputs[1].values
    assert run_one(dense, data=tmp_path / "one.npy").outputs[0].shape == (2, 3)
    assert run_one(pair, data=tmp_path).data_sets == 2


def test_items_are_averaged_over_sets_of_different_batches(run_one, tmp_path):
    next(case for case in CASES if case.name == "sets_of_different_shapes").write(tmp_path)
    result = run_one(tmp_path / "model.onnx", runs=30)
    assert result.batch is None
    assert result.items_per_s == pytest.approx(result.throughput_per_s * (1 + 9 + 4) / 3)


@pytest.fixture
def uneven(tmp_path):
    (tmp_path / "sets").mkdir()
    for number, batch in enumerate((1, 1, 99)):
        np.savez(tmp_path / "sets" / f"{number}.npz", x=floats(batch, 4))
    return tmp_path / "sets"


def test_a_partial_cycle_counts_only_the_items_that_ran(dense, run_one, uneven):
    results = [run_one(dense, data=uneven, runs=2, seed=seed) for seed in range(6)]
    assert {round(each.items_per_s / each.throughput_per_s) for each in results} == {1, 50}


@pytest.mark.parametrize("effort", [{"runs": 20}, {"duration": 0.5}])
def test_a_short_measurement_draws_from_all_of_the_sorted_data(dense, scripted, effort):
    data = [{"x": floats(rows, 4)} for rows in range(1, 101)]
    scripted(lambda process: 5e5 * process.shape[0])
    (result,) = run(dense, data=data, **effort).results
    assert result.latency_ns.mean == pytest.approx(5e5 * 50.5, rel=0.1)


@pytest.mark.parametrize("job", [run, partial(compare, optimization=["basic", "all"])])
def test_sets_are_cycled_across_blocks_and_processes(dense, uneven, scripted, job):
    machine = scripted(lambda _: 1e6)
    sides = len(job(dense, data=uneven, runs=6, processes=6, warmup=0).results)
    timed = [(b.first_set + b.lead_in + n) % 3 for b in machine.blocks for n in range(b.runs)]
    assert timed == [index for index in (0, 1, 2, 0, 1, 2) for _ in range(sides)]


def test_compared_sides_run_the_same_sets(dense, uneven):
    one, other = compare(dense, dense, data=uneven, duration=0.05, processes=2).results
    assert one.runs == other.runs
    assert one.runs % 3 == 0


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": floats(2, 5), "bias": floats(3)}, ["'x'", "[batch, 4]", "[2, 5]"]),
        ({"x": X}, ["'bias'"]),
        ({"x": X, "offset": floats(3)}, ["offset", "'bias'"]),
        ({"x": np.array([{}], object)}, ["pickled"]),
    ],
)
def test_wrong_data_is_refused_by_name(cli, pair, tmp_path, arrays, words):
    np.savez(tmp_path / "set.npz", **arrays)
    cli("run", pair, "--data", tmp_path / "set.npz").assert_refused(1, "set.npz", *words)


@pytest.mark.parametrize("name", ["input_0.pb", "input_0.npy"])
@pytest.mark.parametrize(
    "content", [b"", b"not a tensor", b"\x93NUMPY\x01\x00\x10\x00{'descr': <<<<<\n"]
)
def test_a_damaged_tensor_is_refused(cli, dense, name, content):
    (dense.parent / "test_data_set_0").mkdir()
    (dense.parent / "test_data_set_0" / name).write_bytes(content)
    cli("run", dense).assert_refused(1, "test_data_set_0", name)


@pytest.mark.parametrize(
    "name", ["token_type_table", "string_input", "int4_input", "sequence_input", "optional_input"]
)
def test_saved_inputs_are_used_by_the_next_run(cli, tmp_path, name):
    next(case for case in CASES if case.name == name).write(tmp_path)
    planned = cli(
        "inspect", tmp_path / "model.onnx", "--save-inputs", tmp_path, "--json", "-"
    ).report
    (result,) = cli("run", tmp_path / "model.onnx", *QUICK, "--json", "-").report["results"]
    assert (result["error"], result["data_sets"]) == (None, 1)
    assert [i["shape"] for i in result["inputs"]] == [i["shape"] for i in planned["inputs"]]
    assert cli("inspect", tmp_path / "model.onnx", "--save-inputs", tmp_path).status == 2


@pytest.mark.details
def test_inspect_shows_the_graph_and_the_reasons(cli, tmp_path):
    ran = cli("inspect", "example:encoder", "--batch", 2, "--json", tmp_path / "facts.json")
    for text in ("ai.onnx 17", "MatMul 5", "[batch, sequence]", "2x128", "indexes 1,000 rows"):
        assert text in ran.out
    assert json.loads((tmp_path / "facts.json").read_text())["operators"]["Softmax"] == 1


@pytest.mark.details
def test_inspect_describes_a_model_that_cannot_load(cli, model):
    ran = cli("inspect", model("g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }"))
    assert "org.example.Sparkle 1" in ran.out
    ran.assert_refused(1, "--custom-ops")
