"""CUDA's event timing and NVML, against stand-in libraries with scripted answers."""

import json
import subprocess
import zipfile
from importlib.metadata import distributions

import numpy as np
import pytest
from msgspec.structs import replace

import tiny_decoders as tiny
from ortbench_native import load_results
from ortbench_native.core.case import Settings
from ortbench_native.engines.onnxruntime import gpu_release, providers, releases
from ortbench_native.engines.onnxruntime.placement import read_placement
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.measure.diagnosis import about_fallback
from ortbench_native.measure.gpu_diagnosis import about_gpu
from ortbench_native.measure.resolve import Resolver
from ortbench_native.results.records import Provider
from ortbench_native.studies.profile.kernels import calls_in
from ortbench_native.studies.tune.snippets import cpp_snippet, python_snippet
from ortbench_native.targets.local import LocalTarget
from ortbench_native.workers.trace import read_runs
from support import ROOT
from tiny_models import floats

# It takes 4,000 bytes for each row, and gives 40.
NARROWING = "g (float[batch, 1000] x) => (float[batch, 10] y) { y = MatMul(x, w) }"
WEIGHTS = floats(1000, 10)


@pytest.fixture
def on_cuda(cli, gpu, model):
    path = model(NARROWING, w=WEIGHTS)

    def run(*flags):
        length = () if "--duration" in flags else ("--runs", 4)
        return cli("run", path, *gpu.flags, *length, *flags, "--json", "-").report["results"][0]

    run.path = path
    return run


def values(result):
    return {name: each["value"] for name, each in result["metrics"].items()}


def codes(result):
    return {each["code"] for each in result["warnings"]}


def save_sets(folder, *rows):
    for number, count in enumerate(rows):
        x = floats(count, 1000) + number
        np.savez(folder / f"{number}.npz", x=x, y=x @ WEIGHTS)
    return "--data", folder


def test_our_declarations_match_nvidias_headers(nvidia_headers, tmp_path):
    def compiled(include):
        source = ROOT / "tests/cpp/check_nvidia.cpp"
        command = ["c++", "-std=c++17", "-fsyntax-only", *nvidia_headers, f"-I{include}", source]
        return subprocess.run(command, capture_output=True, text=True)

    assert compiled(ROOT / "src/cpp").stderr == ""
    (tmp_path / "nvidia").mkdir()
    ours = (ROOT / "src/cpp/nvidia/api.hpp").read_text()
    (tmp_path / "nvidia/api.hpp").write_text(ours.replace("Time, float*", "Time, double*"))
    assert "cuEventElapsedTime has another signature" in compiled(tmp_path).stderr


@pytest.mark.parametrize("tensors", ["copied", "pinned"])
def test_copies_are_timed_apart_from_compute(on_cuda, gpu, tensors):
    result = on_cuda("--batch", 100, "--tensors", tensors)
    split = [values(result)[f"{name}_ns"] for name in ("h2d", "compute", "d2h")]
    assert split == pytest.approx([400_000, 2_000_000, 4000], rel=1e-3)
    assert 0 < values(result)["enqueue_ns"] < result["latency_ns"]["mean"]
    assert ("pinned" in gpu.log) == (tensors == "pinned")
    assert any("user_compute_stream=set" in line for line in gpu.log)


def test_resident_tensors_have_no_copies_and_the_flush_lies_outside(on_cuda, gpu):
    found = values(on_cuda("--tensors", "resident", "--flush-l2", "on", "--warmup", 0))
    assert (found["compute_ns"], "h2d_ns" in found) == (pytest.approx(2e6, rel=1e-3), False)
    assert gpu.log.count("memset 4096") >= 4


@pytest.mark.parametrize("api", [17, 23])
@pytest.mark.parametrize("manner", ["copied off", "pinned off", "resident off", "copied on"])
def test_sets_that_share_buffers_keep_their_own_answers(on_cuda, gpu, tmp_path, manner, api):
    gpu.script(api=api)
    tensors, graph = manner.split()
    flags = "--tensors", tensors, "--graph", graph, "--processes", 2, "--runs", 6
    result = on_cuda(*save_sets(tmp_path, 2, 5, 2), *flags)
    assert (result["error"], result["verified"], result["runs"]) == (None, True, 6)
    assert result["provider"]["replays_graph"] == (graph == "on")
    assert result["new_shape_ns"] > 0


def test_a_stale_replay_fails_its_row(on_cuda, gpu):
    assert on_cuda("--provider-option", "enable_cuda_graph=1")["settings"]["graph"] is True
    gpu.script(stale=1)
    assert "stale" in on_cuda("--graph", "on")["error"]


@pytest.mark.parametrize(
    ("compute_ms", "batch", "found"),
    [(500, 1, set()), (0.0001, 1, {"launch_bound", "copy_bound"}), (30, 5000, {"copy_bound"})],
)
def test_the_limit_is_named(on_cuda, gpu, compute_ms, batch, found):
    gpu.script(compute_ms=compute_ms)
    limits = codes(on_cuda("--batch", batch)) & {"launch_bound", "copy_bound"}
    assert found <= limits and bool(limits) == bool(found)


def test_the_device_its_memory_and_its_energy_are_recorded(on_cuda):
    result = on_cuda("--duration", 0.05, "--provider-option", "device_id=1")
    assert result["gpu"] == {
        "name": "Second GPU", "driver": "580.1", "clock_mhz": 1980, "max_clock_mhz": 1980,
        "memory_clock_mhz": 3200, "celsius": 61, "power_w": pytest.approx(250, rel=0.15),
        "throttled_by": [], "other_processes": 0,
    }  # fmt: skip
    assert values(result)["gpu_memory_bytes"] == 700e6
    joules = result["gpu"]["power_w"] * result["latency_ns"]["mean"] / 1e9
    assert values(result)["energy_j"] == pytest.approx(joules)
    assert not codes(result) & {"gpu_throttled", "gpu_shared"}


def test_throttling_and_other_users_are_warned_of(on_cuda, gpu):
    gpu.script(throttle_bits=0x4, processes="shared")
    assert codes(on_cuda()) & {"gpu_throttled", "gpu_shared"} == {"gpu_shared"}
    gpu.script(throttle_bits=0x24, mhz=1200)
    messages = [each["message"] for each in on_cuda()["warnings"]]
    assert any("1,200 of 1,980 MHz by its power cap, heat" in each for each in messages)


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ({"failing": "Clock Temperature Reasons Energy", "processes": "hidden"}, "First GPU"),
        ({"failing": "nvmlInit"}, None),
    ],
)
def test_what_the_device_cannot_tell_is_null(on_cuda, gpu, script, name):
    gpu.script(**script)
    result = on_cuda("--duration", 0.02)
    known = {key for key, value in result["gpu"].items() if value is not None}
    assert (result["status"], result["gpu"]["name"], known - {"name", "driver"}) == (
        "ok",
        name,
        set(),
    )
    assert not values(result).keys() & {"gpu_memory_bytes", "energy_j"}


@pytest.mark.parametrize("function", ["cuInit", "cuMemcpyDtoHAsync", "cuStreamSynchronize"])
def test_an_error_of_the_driver_fails_the_row(on_cuda, gpu, function):
    gpu.script(failing=function)
    result = on_cuda()
    assert (result["status"], "CUDA_ERROR_" in result["error"]) == ("failed", True)


def test_the_idle_pool_is_neither_shown_nor_warned_of(cli, gpu, on_cuda):
    ran = cli("run", on_cuda.path, *gpu.flags, "--threads", 64, "--streams", 2, "--runs", 4)
    assert (ran.status, "threads" in ran.out + ran.err, "First GPU" in ran.out) == (0, False, True)


def test_outputs_that_fail_only_through_tf32_say_so(on_cuda, gpu, tmp_path):
    gpu.script(tf32=1)
    result = on_cuda(*save_sets(tmp_path, 2))
    assert (result["verified"], "tf32_outputs" in codes(result)) == (True, True)
    np.savez(tmp_path / "0.npz", x=floats(2, 1000), y=floats(2, 10))
    assert "does not match" in on_cuda("--data", tmp_path)["error"]


def test_only_profiled_processes_wait_for_each_launch(cli, gpu, on_cuda):
    ran = cli("profile", on_cuda.path, *gpu.flags, "--graph", "on", "--runs", 4, "--json", "-")
    (profile,) = ran.report["profiles"]
    blocking = [line for line in gpu.log if "blocking" in line]
    assert (profile["timing"], len(blocking)) == ("waiting_launches", profile["processes"])
    assert not any("enable_cuda_graph" in line for line in blocking)


def test_kernel_events_give_a_node_its_time():
    def event(cat, name, ts, dur):
        return {"cat": cat, "name": name, "ph": "X", "pid": 1, "tid": 1, "ts": ts, "dur": dur}

    events = [
        event("Node", "heavy_kernel_time", 10, 5), event("Kernel", "gemm", 20, 700),
        event("Kernel", "bias", 720, 100), event("Node", "light_kernel_time", 16, 9),
        event("Kernel", "relu", 820, 2), event("Session", "model_run", 5, 900),
    ]  # fmt: skip
    (run,) = read_runs(json.dumps(events).encode())
    assert [(call.path[0].name, call.own_us) for call in calls_in(run)[0]] == [
        ("heavy", 800),
        ("light", 2),
    ]


@pytest.mark.slow
def test_tune_searches_what_matters_on_a_gpu(cli, gpu, on_cuda):
    gpu.script(tf32=1)
    ran = cli("tune", on_cuda.path, *gpu.flags, "--budget", 10, "--json", "-")
    tried = [row["settings"] for row in ran.report["results"]]
    options = {key for each in tried for key in each["provider_options"]}
    assert (ran.status, options) == (0, {"prefer_nhwc", "cudnn_conv_algo_search"})
    assert {each["threads"] for each in tried} == {0}
    assert any(each["graph"] for each in tried) and "TF32 is on" in ran.err


@pytest.mark.parametrize("name", ["CUDA", "Tensorrt", "WebGpu", "OpenVINO"])
def test_snippets_are_complete(official_headers, name):
    library = "libplugin.so" if name == "WebGpu" else None
    provider = Provider(name=f"{name}ExecutionProvider", library=library)
    settings = Settings(
        provider=name.lower(), graph=name != "OpenVINO", provider_options={"a": "1"}
    )
    snippet = cpp_snippet(settings, provider)
    function = f"void f(Ort::Env& env, char* model_path) {{\n{snippet}\n}}"
    source = f"#include <onnxruntime_cxx_api.h>\n{function}"
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{official_headers}", "-xc++", "-"]
    subprocess.run(command, input=source.encode(), check=True)
    for text in (snippet, python_snippet(settings, provider)):
        assert ("raph" in text, '"a"' in text) == (settings.graph, True)


def test_copy_nodes_are_no_work_of_a_provider():
    lines = [
        "Node(s) placed on [TensorrtExecutionProvider]. Number of nodes: 1",
        " MemcpyFromHost (Memcpy)",
        "Node(s) placed on [CUDAExecutionProvider]. Number of nodes: 2",
        " Conv (a)",
        " MemcpyToHost (Memcpy_token_1)",
    ]
    log = "\n".join(f"[state.cc:1 VerifyEachNodeIsAssignedToAnEp] {line}" for line in lines)
    assert read_placement(log) == ({"CUDAExecutionProvider": 1}, {})


def test_tensorrt_processes_share_one_engine_cache(monkeypatch, dense, chain):
    offer = providers.AvailableProviders("1", (providers.TENSORRT, providers.CUDA), (), {})
    monkeypatch.setattr(providers, "ask_runtime", lambda *_: offer)
    resolver = Resolver(LocalTarget())

    def folder(path, **changes):
        settings = Settings(provider="tensorrt", **changes)
        plan = resolver.loader(settings)._providers_for(resolver.source(str(path)), settings)
        return plan.choices[0].options["trt_engine_cache_path"]

    assert folder(dense) == folder(dense, graph=True, tensors="resident") != folder(chain(1))
    assert folder(dense) != folder(dense, provider_options={"trt_fp16_enable": "1"})


def test_tensorrt_rtx_captures_only_where_it_is_checked():
    choice = providers.ProviderChoice("NvTensorRTRTXExecutionProvider", {})
    sent = [choice.fields(captures)["option"] for captures in (False, True)]
    assert sent == [[{"key": "enable_cuda_graph", "value": value}] for value in "01"]


def test_without_a_driver_nothing_is_downloaded(cli, dense, gpu, monkeypatch):
    gpu.script(failing="cuInit")
    monkeypatch.setattr(releases, "run_pip", None)
    ran = cli("run", dense, "--runtime", "gpu", "--provider", "cuda")
    ran.assert_refused(2, "no usable NVIDIA driver", "CUDA_ERROR_NO_DEVICE")


@pytest.fixture
def index(gpu, tmp_path, monkeypatch):
    """A package index with two releases of the GPU build, and the NVIDIA package of each."""

    def wheel(name, version, files, *lines):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines]
        with zipfile.ZipFile(tmp_path / f"{stem}-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata))
            archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            archive.writestr(f"{stem}.dist-info/RECORD", "")
            for path, content in files.items():
                archive.writestr(path, content)

    runtime = {"onnxruntime/capi/libonnxruntime.so": gpu.runtime.read_bytes()}
    for version, package in (
        ("1.23.0", "nvidia-cuda-runtime-cu12"),
        ("1.32.0", "nvidia-cuda-runtime"),
    ):
        major = 12 if "cu12" in package else 13
        needs = f'Requires-Dist: {package}~={major}.0; extra == "cuda"'
        wheel("onnxruntime-gpu", version, runtime, needs)
        wheel(package, f"{major}.0", {f"nvidia/cu{major}/lib/libcudart.so.{major}": ""})
    for name, value in {"NO_INDEX": 1, "FIND_LINKS": tmp_path}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path / "cache"))
    releases._published.cache_clear()
    yield
    releases._published.cache_clear()


@pytest.mark.slow
def test_the_gpu_build_is_fetched_into_the_cache(cli, dense, index, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_USER", "1")
    installed = sorted(each.name for each in distributions())
    ran = cli("run", dense, "--runtime", "gpu", "--provider", "cuda", "--runs", 2)
    assert (ran.status, "300 MB" in ran.err, "1 to 2 GB" in ran.err) == (0, True, True), ran.err
    runtime = find_runtime("gpu:1.32")
    first = providers.plan_for(runtime, "cuda", {}).variables()["LD_LIBRARY_PATH"].split(":")[0]
    assert first.startswith(str(tmp_path / "cache")) and first.endswith("nvidia/cu13/lib")
    assert sorted(each.name for each in distributions()) == installed
    ran = cli("bisect", dense, "--runtime", "gpu:1.23..", "--provider", "cuda", "--dry-run")
    assert "gpu:1.23.0" in ran.out and "gpu:1.32.0" in ran.out


def test_a_driver_that_is_too_old_is_named_before_the_large_download(cli, dense, index, gpu):
    gpu.script(driver=12080)
    ran = cli("run", dense, "--runtime", "gpu", "--provider", "cuda")
    assert (ran.status, "needs CUDA 13" in ran.err, "GB" in ran.err) == (2, True, False)
    assert gpu_release.gpu_release("1.23")[1].is_dir()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--graph on", "CPU"),
        ("--provider azure --graph on", "cannot capture"),
        ("--provider azure --tensors pinned", "cuda or tensorrt"),
        ("--provider cuda --graph off --provider-option enable_cuda_graph=1", "contradict"),
        ("--runtime gpu:new", "names no release"),
    ],
)
def test_refusals(cli, dense, flags, words):
    cli("run", dense, *flags.split()).assert_refused(2, words)


def test_what_cannot_be_captured_is_refused(cli, gpu, dense):
    cli("run", dense, *gpu.flags, "--graph", "on", "--streams", 2).assert_refused(2, "--streams")
    ran = cli("generate", "example:decoder", *gpu.flags, "--provider-option", "enable_cuda_graph=1")
    assert (ran.status != 0, "--graph on does not work" in ran.err) == (True, True)


@pytest.mark.parametrize("capability", [70, 100])
def test_a_gpu_without_kernels_is_named_before_any_download(cli, dense, index, gpu, capability):
    gpu.script(capability=capability)
    ran = cli("run", dense, "--runtime", "gpu", "--provider", "cuda")
    ran.assert_refused(2, "1.32.0 has no kernels", f"{capability / 10:.1f}")


def test_a_generation_reads_back_one_row_for_each_token(cli, gpu, tmp_path):
    gpu.script(counts_copies=1)
    tiny.save_decoder(path := tmp_path / "model.onnx")
    prompts = [[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]
    flags = "--input", f"input_ids={prompts}", "--tokens", 6, "--runs", 2, "--json", "-"
    (result,) = cli("generate", path, *gpu.flags, *flags).report["results"]
    assert result["generated_ids"] == tiny.answer(prompts[0], 6)
    assert result["generation"]["all_logits"] is True
    assert {line for line in gpu.log if "download" in line} == {f"download {4 * tiny.WORDS}"}
    assert "device wait" not in gpu.log


@pytest.mark.parametrize(("api", "number"), [(17, 0), (23, 1)])
def test_pinned_memory_has_the_number_that_its_runtime_uses(on_cuda, gpu, api, number):
    gpu.script(api=api)
    assert on_cuda("--tensors", "pinned", "--provider-option", "device_id=1")["error"] is None
    assert {line for line in gpu.log if "pinned memory" in line} == {f"pinned memory {number}"}


def test_a_run_that_waits_is_not_called_bound_by_launches(cli, on_cuda, gpu, model, tmp_path):
    gpu.script(compute_ms=0.0001)
    assert "launch_bound" not in codes(on_cuda("--graph", "on"))
    waiting = model("g (float[8] x) => (int64[1, n] y) { y = NonZero(x) }")
    cli("run", waiting, *gpu.flags, "--runs", 4, "--json", tmp_path / "r.json")
    (result,) = load_results(tmp_path / "r.json").results
    assert "launch_bound" not in {each.code for each in result.warnings}
    result = replace(result, provider=replace(result.provider, waits_in_run=False))
    assert "launch_bound" in {each.code for each in about_gpu(result)}


@pytest.mark.parametrize(
    ("operators", "copies", "warns"),
    [({"Gather": 2}, {}, False), ({"Add": 2}, {"MemcpyToHost": 1}, True), ({"Det": 2}, {}, True)],
)
def test_shape_arithmetic_on_the_cpu_is_no_fallback(operators, copies, warns):
    nodes = {providers.CUDA: 9, "CPUExecutionProvider": 2}
    provider = Provider(name="", nodes=nodes, cpu_operators=operators, copy_nodes=copies)
    assert bool(list(about_fallback(provider))) == warns
