"""The search for a faster model, with the real quantisers."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import tiny_decoders as tiny
from ortbench_native import compare, generate, optimize
from ortbench_native.core.cache import entries_of
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.core.recipe import Recipe
from ortbench_native.core.samples import AllData
from ortbench_native.recipes.builder import Builder
from ortbench_native.recipes.jobs import Layer
from ortbench_native.results.records import Agreement, Loss
from ortbench_native.studies.optimize import choices, limits
from ortbench_native.studies.optimize.ranking import FloatLayers, RankedLayer
from ortbench_native.studies.optimize.splitting import split_data
from ortbench_native.studies.optimize.timing import Timer
from planted import save_network, save_samples
from support import ROOT
from tiny_models import floats

SAVED_RECIPE = ROOT / "tests/samples/recipe-format-1.json"
PLAIN_COSINE = """
import sys, numpy as np, onnxruntime as ort
sessions = [ort.InferenceSession(path) for path in sys.argv[1:]]
feeds = {"v0": np.random.default_rng(99).normal(size=(1, 400, 512)).astype("f4")}
a, b = (each.run(None, feeds)[0].ravel() for each in sessions)
print(1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b))
"""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    return save_network(folder / "model.onnx", bad_layer=2), save_samples(folder / "data", 24)


def only(monkeypatch, *recipes):
    monkeypatch.setattr(choices, "recipes_for", lambda *_: list(recipes))


@pytest.mark.slow
def test_only_the_bad_layer_stays_in_float(cli, network, tmp_path, monkeypatch):
    only(monkeypatch, Recipe(dense="int8"), Recipe(convolutions="int8", dense="int4-weights"))
    (path, data), output = network, tmp_path / "fast.onnx"
    flags = "--data", data, "--threads", 1, "--objective", "size", "--html", tmp_path / "r.html"
    ran = cli("optimize", path, "-o", output, *flags, "--json", "-")
    found = ran.report["optimization"]
    assert (ran.status, found["kept_float"], found["file"]) == (0, ["layer2"], str(output))
    (loss,) = (each["outputs"]["loss"] for each in ran.report["comparisons"])
    assert loss["samples"] == found["sets"]["confirmation"] and sum(found["sets"].values()) == 24
    plain = subprocess.check_output([sys.executable, "-c", PLAIN_COSINE, path, output])
    assert float(plain) == pytest.approx(loss["value"], rel=0.2) and loss["value"] < 0.01
    old, new = onnx.load(path), onnx.load(output)
    for part in (lambda m: m.graph.input, lambda m: m.graph.output, lambda m: m.metadata_props):
        assert part(new) == part(old)
    assert json.loads((tmp_path / "fast.recipe.json").read_text())["kept_float"] == ["layer2"]
    assert "The trade-off" in (tmp_path / "r.html").read_text() and not entries_of("optimizing")


def test_a_saved_recipe_applies_to_a_retrained_model(network, tmp_path):
    retrained, output = save_network(tmp_path / "new.onnx", 2, seed=5), tmp_path / "fast.onnx"
    report = optimize(retrained, output=output, recipe=SAVED_RECIPE, data=network[1], budget=4)
    products = [node.name for node in onnx.load(output).graph.node if node.op_type == "MatMul"]
    assert (products, len(report.optimization.candidates)) == (["layer2"], 1)
    assert "on 24 samples" in str(report)


def test_a_recipe_that_now_loses_too_much_writes_nothing(cli, network, tmp_path):
    moved = save_network(tmp_path / "new.onnx", bad_layer=4)
    flags = "--recipe", SAVED_RECIPE, "--data", network[1], "-o", tmp_path / "fast.onnx"
    ran = cli("optimize", moved, *flags)
    assert (ran.status, list(tmp_path.iterdir())) == (3, [moved])
    assert "Keep the original" in ran.out and "beyond 1%" in ran.out


def test_without_data_no_answer_may_change(cli, network, tmp_path):
    ran = cli("optimize", network[0], "-o", tmp_path / "fast.onnx")
    assert (ran.status, list(tmp_path.iterdir())) == (3, []) and "give --data" in ran.out


@pytest.mark.slow
def test_a_broken_recipe_is_a_row_and_an_interrupted_search_goes_on(
    cli, network, tmp_path, monkeypatch
):
    only(monkeypatch, Recipe(fusions=True), Recipe(dense="int8-weights"))
    flags = (
        "--data",
        network[1],
        "--objective",
        "size",
        "-o",
        tmp_path / "small.onnx",
        "--budget",
        30,
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Timer, "confirm", interrupt)
        ran = cli("optimize", network[0], *flags, "--details")
    assert (ran.status, list(tmp_path.iterdir())) == (130, [])
    assert "did not finish" in ran.out and "fusions failed: the optimiser found nothing" in ran.out
    built, build = [], Builder.build
    monkeypatch.setattr(Builder, "build", lambda *a: built.append(a[1].title) or build(*a))
    assert cli("optimize", network[0], *flags, "--resume").status == 0
    assert built == ["fusions"] and (tmp_path / "small.onnx").exists()


def test_a_step_that_hangs_costs_only_its_recipe(network, tmp_path):
    builder = Builder(network[0], tmp_path / "steps", (), ())
    with pytest.raises(BenchmarkError, match="making the model"):
        builder.build(Recipe(), tmp_path / "a.onnx", timeout_s=0.001)
    builder.build(Recipe(layout="mapped"), tmp_path / "b.onnx", timeout_s=60)
    builder.close()
    assert (tmp_path / "b.onnx").stat().st_size < 10_000 < (tmp_path / "b.onnx.data").stat().st_size


def test_a_detectors_head_stays_in_float(model, tmp_path):
    path = model(
        """g (float[1, 3, 16, 16] x) => (float[1, 16, 16, 16] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1)  b = Relu(a)  c = Add(b, b)
        d = Conv <pads = [1, 1, 1, 1]> (c, w2)  scores = Sigmoid(d)  boxes = Mul(d, scale)
        y = Concat <axis = 1> (boxes, scores) }""",
        w1=floats(8, 3, 3, 3) - 0.5,
        w2=(floats(8, 8, 3, 3) - 0.5) / 4,
        scale=floats(1) + 640,
    )
    data = [{"x": np.random.default_rng(n).random((1, 3, 16, 16), "f4")} for n in range(12)]
    (recipe := tmp_path / "r.json").write_text('{"recipe_version": 1, "convolutions": "int8"}')
    optimize(path, output=tmp_path / "q.onnx", recipe=recipe, data=data, max_loss=0.5, budget=3)
    nodes = onnx.load(tmp_path / "q.onnx").graph.node
    quantised = {node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}
    assert {"x", "c", "d"} <= quantised and not {"boxes", "scores", "y"} & quantised
    found = (
        compare(path, tmp_path / "q.onnx", data=data, layers=True, runs=1).comparisons[0].outputs
    )
    assert found.layers[0].loss < 0.05 and "Conv" in {each.operator for each in found.layers[:3]}


def test_a_language_model_keeps_its_companions(tmp_path):
    (source := tmp_path / "source").mkdir()
    (tmp_path / "out").mkdir()
    tiny.save_genai(source)
    (recipe := tmp_path / "r.json").write_text('{"recipe_version": 1, "layout": "mapped"}')
    (path,) = source.glob("*.onnx")
    report = optimize(path, output=tmp_path / "out/new.onnx", recipe=recipe, budget=3)
    assert report.comparisons[0].metric == "decode_step_ns"
    old, new = generate(source, tmp_path / "out", prompt=4, tokens=4, runs=1).results
    assert old.generated_ids == new.generated_ids and new.model.endswith("new.onnx")


@pytest.mark.slow
def test_a_recording_gives_the_data_and_the_applications_gain(cli, network, tmp_path):
    script = (
        "import sys, numpy as np, onnxruntime as ort; s = ort.InferenceSession(sys.argv[1])\n"
        "for n in range(12): s.run(None, {'v0': np.random.randn(1, 40, 512).astype('f4')})"
    )
    cli("record", tmp_path / "calls", "--", sys.executable, "-c", script, network[0])
    flags = "-o", tmp_path / "fast.onnx", "--recipe", SAVED_RECIPE, "--budget", 8
    ran = cli("optimize", tmp_path / "calls", *flags)
    assert ran.status == 0 and "on 12 samples" in ran.out and "The application spent" in ran.out


@pytest.mark.parametrize("name", ["fast.onnx", "fast.onnx.data", "fast.recipe.json"])
def test_no_file_is_replaced_unasked(cli, dense, tmp_path, name):
    (tmp_path / name).write_text("mine")
    cli("optimize", dense, "-o", tmp_path / "fast.onnx").assert_refused(2, "--overwrite")
    cli("optimize", dense, "-o", dense, "--overwrite").assert_refused(2, "overwrite an input")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "damaged"),
        ("[]", "no recipe"),
        ('{"recipe_version": 2}', "upgrade"),
        ('{"recipe_version": 1, "dence": "int8"}', "dence"),
    ],
)
def test_a_bad_recipe_is_refused(cli, dense, tmp_path, text, cause):
    (recipe := tmp_path / "r.json").write_text(text)
    cli("optimize", dense, "-o", tmp_path / "o.onnx", "--recipe", recipe).assert_refused(2, cause)


def test_a_recipe_for_another_graph_is_refused(cli, dense, tmp_path):
    recipe = shutil.copy(SAVED_RECIPE, tmp_path)
    ran = cli("optimize", dense, "-o", tmp_path / "o.onnx", "--recipe", recipe)
    assert ran.status == 1 and "keeps layer2 in float" in ran.err


@pytest.mark.parametrize("total", [3, 10, 1000])
def test_the_parts_share_no_sample(total):
    parts = split_data(AllData(total, lambda n: n), 0, True, 300, True)
    numbers = [n for part in parts for n in part.sets()]
    assert len(set(numbers)) == len(numbers) and all(part.total for part in parts)


@pytest.mark.parametrize(
    ("value", "upper", "expected"),
    [
        (0.002, 0.008, (True, True, True)),
        (0.009, 0.02, (False, False, True)),
        (0, 0.2, (True, False, False)),
    ],
)
def test_a_limit_is_shown_only_by_the_whole_interval(value, upper, expected):
    loss = Loss(name="top1", value=value, interval=(0, upper), samples=9)
    checks = limits.passes_search, limits.is_shown, limits.has_enough_data
    found = Agreement(status="different", loss=loss)
    assert tuple(check(found, 0.01) for check in checks) == expected
    assert not limits.is_within(found, 0)


def test_the_cheapest_layers_that_suffice_are_kept():
    harms = {
        "tiny": (0.0001, 1),
        "bad": (0.03, 1000),
        "costly": (0.004, 9000),
        "cheap": (0.003, 500),
    }
    layers = [RankedLayer(Layer((name,), 1, 1), *each) for name, each in harms.items()]
    assert FloatLayers(layers, "cosine", 0.01).after(0.0371, False) == ("bad",)
    assert set(FloatLayers(layers, "cosine", 0.005).after(0.0371, False)) == {"bad", "cheap"}
