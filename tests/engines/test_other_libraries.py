"""OpenVINO, LiteRT, PyTorch and WebAssembly, each run for real and held against ONNX Runtime."""

import importlib.util
import shutil
import sys

import numpy as np
import pytest

import ortbench_native
from ortbench_native.engines import wheels
from ortbench_native.engines.openvino import loader as openvino_loader
from other_formats import (
    KERNELS,
    TABLE,
    exported_program,
    save_ir,
    save_onnx,
    save_tflite,
    torch_module,
)
from support import QUICK, codes_without_noise, need
from tiny_models import floats

pytestmark = pytest.mark.network
ENGINES = ["openvino", "litert", "wasm", "torch"]
ONCE = {"runs": 4, "processes": 1, "threads": 1}
SPARKLE = "g (float[1, 4] x) => (float[1, 4] y) { y = org.example.Sparkle(x) }"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Maps each engine to a file of the same network."""
    need(shutil.which("node") and shutil.which("npm"), "there is no node and npm on PATH")
    need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    import torch

    folder = tmp_path_factory.mktemp("formats")
    torch.export.save(exported_program(), folder / "model.pt2")
    found = dict.fromkeys(("native", "openvino", "wasm"), save_onnx(folder / "model.onnx"))
    return found | {"litert": save_tflite(folder / "model.tflite"), "torch": folder / "model.pt2"}


def against_native(files, engine, **options):
    if files[engine] == files["native"]:
        return ortbench_native.compare(files[engine], engine=["native", engine], **ONCE | options)
    return ortbench_native.compare(files["native"], files[engine], **ONCE | options)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_gives_onnx_runtimes_answers_on_data_of_several_shapes(files, engine):
    rng = np.random.default_rng(0)
    data = [
        {"image": rng.random((n, 3, 8, 10), np.float32), "ids": rng.integers(0, 50, (n, 5))}
        for n in (2, 3, 2, 4)
    ]
    report = against_native(files, engine, data=data, max_loss=0)
    (comparison,), (_, row) = report.comparisons, report.results
    assert (row.engine, row.threads, row.data_sets) == (engine, 1, 4)
    assert comparison.outputs.agrees and comparison.outputs.by_output[0].samples == 11
    assert row.peak_memory_bytes >= row.kept_memory_bytes > 5e6


@pytest.mark.parametrize("engine", ENGINES)
def test_generated_inputs_are_the_same_in_every_engine(files, engine):
    report = against_native(files, engine, max_loss=0, batch=2, refill=True)
    assert report.comparisons[0].outputs.agrees
    assert report.comparisons[0].outputs.by_output[0].samples == 64


@pytest.mark.parametrize("engine", ["litert", "torch"])
def test_another_network_in_another_format_is_different(files, engine, tmp_path):
    report = ortbench_native.compare(save_onnx(tmp_path / "m.onnx", 2), files[engine], **ONCE)
    statuses = [each.status for each in report.comparisons[0].outputs.by_output]
    assert statuses == ["different", "identical"]


def test_the_answer_says_how_a_converted_model_was_paired(cli, files):
    out = cli("compare", files["native"], files["litert"], *QUICK).out
    assert "input 'serving_default_ids:0' is 'ids', by name" in out
    assert "input 'x' is 'image', by shape, transposed from NCHW to NHWC" in out
    assert "output 'Identity_1' is 'features', transposed from NHWC to NCHW" in out


def test_a_converted_model_may_be_the_baseline(cli, files):
    ran = cli("compare", files["torch"], files["litert"], files["native"], "--batch", 2, *QUICK)
    assert ran.out.count("the same answers") + ran.out.count("identical answers") >= 2
    assert "torch by a Python loop" in ran.out and "runs any code that it holds" in ran.err


def test_within_one_format_another_layout_is_no_agreement(model):
    graph = "g (float[1, 3, 4, 5] x) => (float[{}] y) {{ y = Transpose<perm = [{}]>(x) }}".format
    sides = model(graph("1, 3, 4, 5", "0, 1, 2, 3")), model(graph("1, 4, 5, 3", "0, 2, 3, 1"))
    assert ortbench_native.compare(*sides, **ONCE).comparisons[0].outputs.status == "incomparable"


@pytest.mark.parametrize("engine", ENGINES)
def test_the_threads_are_onnx_runtimes_unless_they_are_given(files, engine):
    native, other = against_native(files, engine, threads=None, batch=2).results
    assert other.threads == native.threads


def test_wasm_warms_up_beyond_its_first_steady_times(files):
    (row,) = ortbench_native.run(files["wasm"], engine="wasm", batch=2, **ONCE).results
    assert row.processes[0].warmup_runs > 500


@pytest.mark.parametrize("engine", ENGINES)
def test_the_figures_of_a_process_are_measured(files, engine):
    (row,) = ortbench_native.run(
        files[engine],
        engine=engine,
        batch=2,
        pause=0.002,
        file_cache="cold",
        **ONCE | {"processes": 2},
    ).results
    assert row.error is None and row.timed_ns > 4 * 2e6 > row.latency_ns.min
    assert row.load_ns > 0 and "pause_cpu_ns" in row.metrics
    assert engine == "torch" or row.cold_start_ns > row.load_ns + row.first_run_ns


@pytest.mark.parametrize("engine", ["openvino", "wasm"])
def test_state_is_fed_back(model, engine):
    graph = """g (float[1, 4] x, float[1, 4] state) => (float[1, 4] y, float[1, 4] stateN) {
        stateN = Add(state, x)
        y = Mul(stateN, stateN)
    }"""
    report = ortbench_native.compare(model(graph), engine=["native", engine], **ONCE)
    assert report.results[1].feedback == {"stateN": "state"}
    assert report.comparisons[0].outputs.agrees


def test_openvino_computes_in_float32_and_says_what_it_used(files):
    row = against_native(files, "openvino").results[1]
    assert row.runtime.version == openvino_loader.OpenVinoLoader.default_version
    assert row.runtime.settings["INFERENCE_PRECISION_HINT"] == "f32"
    assert row.runtime.settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] == "0"


def test_bfloat16_is_used_when_asked_for_or_else_refused(files):
    side = {"engine": "openvino", "config": {"INFERENCE_PRECISION_HINT": "bf16"}}
    report = ortbench_native.compare(files["native"], vs=side, **ONCE)
    row = report.results[-1]
    if row.error:  # this CPU has no bfloat16
        assert "and not in bf16" in row.error
    else:
        assert row.runtime.settings["INFERENCE_PRECISION_HINT"] == "bf16"
        assert report.comparisons[0].outputs.status == "different"


def test_openvinos_own_format_and_its_weights_file(cli, model, tmp_path):
    graph = "g (float[1, 4] x) => (float[1, 4] y) { y = Add(x, w) }"
    twin, ir = model(graph, w=np.arange(4, dtype=np.float32)), save_ir(tmp_path / "m.xml")
    report = ortbench_native.compare(twin, ir, **ONCE)
    assert report.comparisons[0].outputs.status == "identical"
    assert report.results[1].model_bytes == ir.stat().st_size + 16
    cli("run", ir, "--config", "NO_SUCH_KEY=1", *QUICK).assert_refused(1, "NO_SUCH_KEY=1")


def test_openvinos_profile_names_the_slow_node(model):
    graph = "g (float[256, 256] x) => (float[256, 256] y) { a = MatMul(x, w) y = Softmax(a) }"
    path = model(graph, w=floats(256, 256))
    report = ortbench_native.profile(path, engine="openvino", threads=1, runs=40, processes=2)
    slowest, *others = report.profiles[0].nodes
    assert slowest.operator == "FullyConnected" and "Softmax" in [n.operator for n in others]
    assert "FullyConnected has" in str(report) and not codes_without_noise(report)


def test_tune_races_the_listed_engines(files):
    report = ortbench_native.tune(files["native"], engine=["wasm", "native"], threads=1, budget=75)
    winner = next(row for row in report.results if row.id == report.tuning.winner)
    assert winner.engine == "native" and "import onnxruntime" in str(report)


def test_a_module_is_timed_for_inference_and_left_as_it_was(files):
    module = torch_module()
    report = ortbench_native.compare(files["native"], module, batch=[2, 3], max_loss=0, **ONCE)
    assert [row.batch for row in report.results if row.engine == "torch"] == [2, 3]
    assert module.training and module.dropout.training
    ids = np.ones((1, 5), np.int64)
    data = {"image": np.zeros((1, 3, 8, 10), np.float32), "ids": ids, "rows": TABLE[ids]}
    assert ortbench_native.run(module, data=data, **ONCE).results[0].verified
    with pytest.raises(ortbench_native.BenchmarkError, match="does not describe its inputs"):
        ortbench_native.run(module)


def test_compiling_counts_as_load_and_a_package_is_compiled_already(files, tmp_path):
    import torch

    package = tmp_path / "compiled.pt2"
    torch._inductor.aoti_compile_and_package(exported_program(), package_path=str(package))
    report = ortbench_native.compare(
        files["native"], files["torch"], package, batch=2, max_loss=0, **ONCE
    )
    assert [row.runtime.settings.get("mode") for row in report.results[1:]] == [
        "eager",
        "AOTInductor",
    ]
    compiled, refused = ortbench_native.run(
        [files["torch"], package], engine="torch-compile", batch=2, **ONCE
    ).results
    assert compiled.load_ns > 100 * compiled.first_run_ns and "compiled already" in refused.error


@pytest.mark.parametrize("name", ["m.xml", "m.tflite", "m.pt2"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_a_corrupt_file_gets_one_line(cli, files, tmp_path, name, is_truncated):
    whole = {"m.tflite": files["litert"], "m.pt2": files["torch"]}.get(name)
    content = (whole or save_ir(tmp_path / name)).read_bytes()
    (tmp_path / name).write_bytes(
        content[: len(content) // 3] if is_truncated else KERNELS.tobytes()
    )
    ran = cli("run", tmp_path / name, *QUICK)
    assert ran.status == 1 and ran.err.splitlines()[-1].startswith(f"error: {tmp_path / name}: ")
    assert len(ran.err) < 700 and "ortbench itself" not in ran.err


@pytest.mark.parametrize("engine", ["openvino", "wasm"])
def test_a_corrupt_onnx_file_gets_one_line(cli, files, tmp_path, engine):
    (tmp_path / "m.onnx").write_bytes(files["native"].read_bytes()[:300])
    cli("run", tmp_path / "m.onnx", "--engine", engine).assert_refused(1, "truncated or corrupt")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_unsupported_operator_is_named(cli, files, model, tmp_path, engine):
    if engine == "litert":
        path = save_tflite(tmp_path / "m.tflite", custom_operator="Sparkle")
    elif engine == "torch":
        import torch

        @torch.library.custom_op("example::Sparkle", mutates_args=())
        def sparkle(x: torch.Tensor) -> torch.Tensor:
            return 2 * x

        sparkle.register_fake(torch.empty_like)
        module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: sparkle(x)})()
        torch.export.save(torch.export.export(module, (torch.ones(2),)), path := tmp_path / "m.pt2")
    else:
        path = model(SPARKLE)
    ran = cli("run", path, "--engine", engine, *QUICK)
    line = ran.err.splitlines()[-1]
    assert ran.status == 1 and "Sparkle" in line and len(line) < 600


@pytest.mark.parametrize("engine", ["openvino", "litert"])
def test_a_package_that_cannot_be_fetched(cli, files, monkeypatch, tmp_path, engine):
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    ran = cli("run", files[engine], "--engine", engine)
    assert ran.status == 2 and "pip install --no-deps" in ran.err.splitlines()[-1]


def test_a_missing_node_or_pytorch_says_what_to_install(cli, files, monkeypatch):
    monkeypatch.setenv("PATH", "")
    cli("run", files["wasm"], "--engine", "wasm").assert_refused(2, "Node.js", "install")
    monkeypatch.setitem(sys.modules, "torch", None)
    cli("run", files["torch"]).assert_refused(2, "pip install torch")


def test_an_installed_package_is_used_and_never_imported(files, monkeypatch, tmp_path):
    folder = wheels.named_package("ai-edge-litert", "2.4.1").root
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    monkeypatch.syspath_prepend(folder)
    (row,) = ortbench_native.run(files["litert"], **ONCE).results
    assert row.runtime.library.startswith(str(folder)) and "ai_edge_litert" not in sys.modules


@pytest.mark.parametrize(
    ("engine", "flags", "words"),
    [
        ("openvino", "--arena off", "the openvino engine has no --arena"),
        ("litert", "--streams 2", "the litert engine has no --streams"),
        ("wasm", "--provider webgpu", "the wasm engine has no --provider"),
        ("torch", "--optimization basic", "the torch engine has no --optimization"),
        ("litert", "--runtime 2.0.3", "does not know the C API"),
        ("openvino", "--runtime 2024.6", "does not know the C API"),
    ],
)
def test_a_setting_that_an_engine_lacks_is_refused(cli, files, engine, flags, words):
    cli("run", files[engine], "--engine", engine, *flags.split()).assert_refused(2, words)


def test_an_engine_that_cannot_read_the_file_names_those_that_can(cli, files):
    ran = cli("run", files["litert"], "--engine", "native")
    assert ran.status and "give --engine litert" in ran.err


def test_a_folders_listing_never_loads_a_pt2_file(files):
    report = ortbench_native.run(files["torch"].parent, **ONCE)
    assert [row.model for row in report.results] == [str(files["native"])]


def test_providers_lists_the_engines(cli, files):
    rows = {line.split()[0]: line for line in cli("providers").out.splitlines() if line.strip()}
    assert ".tflite" in rows["litert"] and "JavaScript" in rows["wasm"]
