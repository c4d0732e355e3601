"""Execution providers, on the WebGPU plugin and on what the CPU build offers."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import ortbench_native
from ortbench_native.core.case import Settings
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.core.tensors import Feed, Tensor, to_array
from ortbench_native.engines.onnxruntime import plugins, providers
from ortbench_native.engines.onnxruntime.providers import (
    CUDA,
    TENSORRT,
    AvailableProviders,
    ProviderChoice,
    ProviderPlan,
)
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.engines.onnxruntime.sessions import open_session
from ortbench_native.studies.options import parse_options, settings_of
from ortbench_native.studies.tune.snippets import python_snippet
from ortbench_native.workers.commands import RUNNER
from ortbench_native.workers.local_process import LocalProcess
from ortbench_native.workers.worker import Worker
from support import QUICK, codes
from tiny_models import floats

WEBGPU = "WebGpuExecutionProvider"
RELU = "g (float[batch, 8] x) => (float[batch, 8] y) { y = Relu(x) }"
# No GPU provider has a kernel for a determinant.
MIXED = """g (float[2, 4, 4] x) => (float[2] y) { a = Relu(x)  d = Det(a)  y = Neg(d) }"""


def test_outputs_on_the_device_match_the_cpus_both_ways(webgpu, cli):
    flags = ("--provider", "cpu,webgpu", "--tensors", "copied,resident", "--processes", 1)
    sizes = ("--dim", "height=32", "--dim", "width=32")
    report = cli("compare", "example:cnn", *flags, *sizes, "--runs", 4, "--json", "-").report
    cpu, copied, resident = report["results"]
    assert [each["settings"]["tensors"] for each in report["results"]] == [
        None,
        "copied",
        "resident",
    ]
    assert cpu["provider"]["name"] == "CPUExecutionProvider"
    for result in (copied, resident):
        assert (result["status"], result["runs"], result["engine"]) == ("ok", 4, "native")
        assert list(result["provider"]["nodes"]) == [WEBGPU]
        assert result["threads"] == cpu["threads"]  # the driver's threads are not the pool's
    assert {each["outputs"]["status"] for each in report["comparisons"]} <= {"close", "identical"}
    assert len(report["comparisons"]) == 2


@pytest.mark.parametrize("tensors", ["copied", "resident"])
def test_data_sets_of_several_shapes_verify_on_the_device(
    webgpu, model, run_one, tmp_path, tensors
):
    for rows in (1, 5):
        values = floats(rows, 8) - 0.5
        np.savez(tmp_path / f"{rows}.npz", x=values, y=np.maximum(values, 0))
    options = {"provider": webgpu, "tensors": tensors, "refill": True, "runs": 6}
    result = run_one(model(RELU), data=tmp_path, **options)
    assert (result.verified, result.runs, result.provider.library) == (True, 6, str(webgpu))


@pytest.fixture
def on_device(webgpu):
    runtime = find_runtime("installed")
    worker, plan = (
        Worker(LocalProcess([RUNNER])),
        providers.plan_for(runtime, "webgpu", {}),
    )
    yield lambda path: (
        worker,
        open_session(worker, path, runtime.library, Settings(), extra=plan.fields()),
    )[0]
    worker.close()


def test_a_resident_sample_waits_for_the_device(on_device, chain):
    worker = on_device(chain(4, 256))
    worker.bind([(Feed("v0", (Tensor("float32", (256, 256), (0, 1)),)),)], resident=True)
    worker.reuse_outputs(["v4"])
    block = worker.run_block(5, 60 * 10**9, lead_in=2)
    # Submitting takes a hundredth of the work here, and synchronising alone would add nothing.
    whole, submissions = np.array(block.samples), np.array(block.parts["enqueue"])
    assert np.median(whole - submissions) > np.median(submissions) > 0


def test_refilled_inputs_reach_the_device(on_device, model):
    worker, found = on_device(model(RELU)), []
    worker.bind([(Feed("x", (Tensor("float32", (2, 8), (1, 2)),)),)], refill=True, resident=True)
    for _ in range(2):
        worker.run_block(1, 0)
        found.append(to_array(worker.probe(contents=True).outputs[0].tensor))
    assert found[0].min() >= 1
    assert not np.array_equal(*found)


def test_nodes_on_the_cpu_are_counted_and_named(webgpu, model, cli, tmp_path):
    flags = ("--provider", "WebGpuExecutionProvider", "--tensors", "resident")
    ran = cli(
        "run",
        model(MIXED),
        *QUICK,
        *flags,
        "--json",
        tmp_path / "r.json",
        "--csv",
        tmp_path / "r.csv",
    )
    (result,) = ortbench_native.load_results(tmp_path / "r.json").results
    assert (result.provider.cpu_nodes, result.provider.cpu_operators) == (1, {"Det": 1})
    assert "cpu_fallback" in codes(result)
    assert re.search(r"1 of \d+ nodes on the CPU", ran.out)
    assert "the time has the 2 copies that those need" in " ".join(ran.out.split())
    assert result.provider.waits_in_run
    assert "1 Det" in ran.err
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert (row["provider"], row["tensors"], row["cpu_nodes"]) == ("webgpu", "resident", "1")


def test_a_model_that_the_device_leaves_to_the_cpu_fails(webgpu, model, run_one):
    result = run_one(model("g (float[4, 4] x) => (float y) { y = Det(x) }"), provider="webgpu")
    assert (result.status, result.runs) == ("failed", 0)
    assert "took none" in result.error


@pytest.mark.parametrize("is_old", [False, True])
def test_a_built_in_provider_that_takes_no_node_fails(dense, run_one, request, is_old):
    runtime = request.getfixturevalue("oldest_runtime") if is_old else "installed"
    result = run_one(dense, provider="azure", runtime=runtime)
    assert "AzureExecutionProvider took none of the 1 node" in result.error


def test_provider_options_arrive(webgpu, model, run_one):
    def with_layout(layout):
        return run_one(model(RELU), provider="webgpu", provider_option={"preferredLayout": layout})

    assert with_layout("NCHW").status == "ok"
    assert "sideways" in with_layout("sideways").error


def test_streams_are_refused_where_their_waits_cannot_be_told_apart(webgpu, model, run_one):
    result = run_one(model(RELU), provider="webgpu", tensors="resident", streams=2)
    assert "use --tensors copied" in result.error


def test_the_listing(webgpu, cli):
    ran = cli("providers", webgpu)
    rows = [line.split()[:3] for line in ran.out.splitlines()]
    assert ["cpu", "CPUExecutionProvider", "built"] in rows
    assert ["webgpu", WEBGPU, "onnxruntime_ep_webgpu"] in rows
    assert [str(webgpu), WEBGPU, "library"] in rows


def test_an_old_runtime_names_the_release_that_plugins_need(webgpu, oldest_runtime, cli, dense):
    flags = ("--runtime", oldest_runtime)
    cli("run", dense, *flags, "--provider", "webgpu").assert_refused(2, "1.20.1 is too old", "1.23")
    listed = cli("providers", *flags)
    assert (listed.status, "too old" in listed.err, "webgpu" in listed.out) == (0, True, False)


def test_the_snippet_for_a_plugin_runs_on_it(webgpu, model, run_one):
    result = run_one(path := model(RELU), provider="webgpu")
    snippet = python_snippet(result.settings, result.provider)
    script = f"model_path = {str(path)!r}\n{snippet}\nprint(session.get_providers()[0])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == WEBGPU


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--provider", "cuda"], ["cuda is not available", "cpu", "onnxruntime-gpu"]),
        (["--provider", "cpu,TensorrtExecutionProvider"], ["tensorrt is not available"]),
        (["--provider", "absent/libep.so"], ["no provider library"]),
        (["--provider", __file__], ["cannot load the plugin"]),
        (["--provider", "azure@1"], ["built in", "device_id"]),
        (["--tensors", "resident"], ["--tensors", "CPU"]),
        (["--provider-option", "a=1"], ["--provider-option", "CPU"]),
        (["--provider", "azure", "--provider-option", "cuda:a=1"], ["'cuda'"]),
        (
            ["--provider", "azure", "--provider-option", "enable_cuda_graph=1"],
            ["enable_cuda_graph"],
        ),
        (["--provider", "azure", "--engine", "python", "--tensors", "resident"], ["cannot keep"]),
    ],
)
def test_refusals(cli, dense, flags, words):
    ran = cli("run", dense, *flags)
    ran.assert_refused(2, *words)
    assert not ran.out


def test_a_device_that_is_not_there_is_refused(webgpu, cli, dense):
    cli("run", dense, "--provider", "webgpu@7").assert_refused(2, "no device 7")


def test_a_broken_plugin_package_is_named(cli, dense, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_ep_faulty.py").write_text("raise OSError('no driver')")
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        "no driver" in next(p for p in plugins.installed_plugins() if "faulty" in p.names).problem
    )
    cli("run", dense, "--provider", "faulty").assert_refused(
        2, "onnxruntime_ep_faulty", "no driver"
    )


@pytest.mark.parametrize(
    "name",
    ["CUDA", "Tensorrt", "Dnnl", "ROCM", "CANN", "Nnapi", "ACL", "VSINPU", "Xnnpack", "QNN"],
)
def test_each_way_of_adding_a_provider_fails_aloud_where_it_is_not_built(dense, name):
    runtime, plan = (
        find_runtime("installed"),
        ProviderPlan([ProviderChoice(f"{name}ExecutionProvider", {})]),
    )
    worker = Worker(LocalProcess([RUNNER]))
    with pytest.raises(BenchmarkError, match=f"^cannot start {name}ExecutionProvider: "):
        open_session(worker, dense, runtime.library, Settings(), extra=plan.fields())
    assert open_session(worker, dense, runtime.library, Settings()).inputs
    worker.close()


def test_tensorrt_leaves_the_rest_to_cuda_on_the_same_device(monkeypatch, tmp_path):
    monkeypatch.setattr(
        providers, "ask_runtime", lambda *_: AvailableProviders("1", (TENSORRT, CUDA), (), {})
    )
    (tmp_path / "nvidia/cudnn/lib").mkdir(parents=True)
    (tmp_path / "nvidia/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    plan = providers.plan_for(
        find_runtime("installed"), "tensorrt", {"device_id": "2", "trt_fp16_enable": "1"}
    )
    assert [(each["name"], each["device_id"]) for each in plan.fields()["provider"]] == [
        (TENSORRT, 2),
        (CUDA, 2),
    ]
    assert plan.choices[1].options == {"device_id": "2"}
    assert tmp_path / "nvidia/cudnn/lib" in map(
        Path, plan.variables()["LD_LIBRARY_PATH"].split(":")
    )


def test_options_go_to_the_provider_that_they_name():
    given = {"cuda:a": 2, "a": 1, "TensorrtExecutionProvider:b": True}
    cpu, cuda, tensorrt = settings_of(
        parse_options({"provider": ["CPU", "cuda", "tensorrt"], "provider_option": given})
    )
    assert cpu == Settings()
    assert cuda == Settings(provider="cuda", provider_options={"a": "2"}, tensors="copied")
    assert tensorrt == replace(cuda, provider="tensorrt", provider_options={"a": "1", "b": "1"})
