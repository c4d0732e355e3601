"""Every flag of perf-test: its spellings, and its effect or its refusal."""

import json
import re
import shlex
from pathlib import Path

import onnx
import pytest

from ortbench_native.compat.perf_test import providers as provider_flags
from ortbench_native.compat.perf_test.flags import FLAGS, parse, spelled
from ortbench_native.engines.onnxruntime import providers
from ortbench_native.engines.onnxruntime.providers import CUDA, TENSORRT, AvailableProviders
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.workers.local_process import LocalProcess
from tiny_models import DENSE, build, floats

QUICK = ("perf-test", "-I", "-r", "2")
WEBGPU = "WebGpuExecutionProvider"
FUSES = "g (float[1, 4] x) => (float[1, 300] y) { h = Gemm(x, w)  y = Relu(h) }"


@pytest.fixture
def opened(cli, dense, monkeypatch):
    """Runs for real, and returns the output and the request that opened the timed session."""
    requests, send = [], LocalProcess.send
    monkeypatch.setattr(
        LocalProcess, "send", lambda self, r: (requests.append(r), send(self, r))[1]
    )

    def call(flags, path=dense):
        ran = cli(*QUICK, *shlex.split(flags), path)
        assert ran.status == 0, ran.err
        request = [each for each in requests if each["op"] == "open"][-1]
        return ran, request | {"config": {e["key"]: e["value"] for e in request["config"]}}

    return call


def test_every_flag_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_perf_test*.py"))
    assert [n for n in FLAGS if not re.search(rf"(?<![\w-]){spelled(n)}\b", tests)] == []


@pytest.mark.parametrize(
    "words",
    [
        "-I -s -x 4 -S -1 m", "--I --s --x 4 --S -1 m", "-I=true -s=1 -x=4 -S=-1 m",
        "m --x=4 --S=-1 -s -I", "-Is -x4 -S-1 m", "-Isx 4 -S -1 -- m", "-sIx4 -S -1 m",
        "-x 2 -P -x 4 -Is --noP -A -A=false -S -1 -C '' m",
    ],
)  # fmt: skip
def test_spellings(words):
    given = parse(shlex.split(words))
    assert {name: given.text(name) for name in given.values} == {
        "I": "1",
        "s": "1",
        "x": "4",
        "S": "-1",
    }
    assert given.positionals == ["m"]


@pytest.mark.parametrize(
    ("flags", "fields", "notice"),
    [
        (
            "",
            {
                "threads": 0,
                "parallel": False,
                "optimization": "all",
                "arena": True,
                "memory_pattern": True,
                "config": {},
            },
            "",
        ),
        ("-x 2", {"threads": 2}, "Setting intra_op_num_threads to 2"),
        (
            "-P -y 2",
            {"parallel": True, "inter_threads": 2, "memory_pattern": False},
            "Setting inter_op_num_threads to 2",
        ),
        ("-o 0", {"optimization": "none"}, ""),
        ("-o 1", {"optimization": "basic"}, ""),
        ("-o 2", {"optimization": "extended"}, ""),
        ("-o 3", {"optimization": "layout"}, ""),
        ("-o 100", {"optimization": "all"}, ""),
        ("-A", {"arena": False}, ""),
        ("-M", {"memory_pattern": False}, ""),
        ("-l", {"from_memory": True}, ""),
        ("-C 'a|1 b|x|y'", {"config": {"a": "1", "b": "x|y"}}, ""),
        ("-z", {"config": {"session.set_denormal_as_zero": "1"}}, ""),
        (
            "-D",
            {"config": {"session.intra_op.allow_spinning": "0"}},
            "Disabling intra-op thread spinning entirely",
        ),
        (
            "-Z",
            {"config": {"session.force_spinning_stop": "1"}},
            "Disabling intra-op thread spinning between runs",
        ),
        (
            "--spin_duration_us 50",
            {"config": {"session.intra_op.spin_duration_us": "50"}},
            "Setting intra-op spin duration to 50 us",
        ),
        (
            "-spin_backoff_max 99",
            {"config": {"session.intra_op.spin_backoff_max": "64"}},
            "Setting intra-op spin backoff max to 64",
        ),
    ],
)
def test_session_flags_reach_the_runtime(opened, flags, fields, notice):
    ran, request = opened(flags)
    assert {name: request[name] for name in fields} == fields
    assert ran.out.partition("Session creation")[0].strip() == notice


def test_the_notices_come_in_the_originals_order(opened):
    ran, request = opened("-F DATA_BATCH:3 -f batch:2 -y 2 -P -Z -D -T 1 -x 2")
    assert ran.out.splitlines()[:7] == [
        "Setting intra_op_num_threads to 2",
        "Setting intra op thread affinity as 1",
        "Disabling intra-op thread spinning entirely",
        "Disabling intra-op thread spinning between runs",
        "Setting inter_op_num_threads to 2",
        "Overriding dimension with name, batch, to 2",
        "Overriding dimension with denotation, DATA_BATCH, to 3",
    ]
    assert request["config"]["session.intra_op_thread_affinities"] == "1"


@pytest.mark.parametrize("flags", ["-f 'a:2 b:3' -F TIME:5", "-f=a:2 -fb:3 --F=TIME:5"])
def test_dimensions_are_fixed_in_the_session(opened, model, tmp_path, flags):
    proto = build("g (float[a, b, c] x) => (float[a, b, c] y) { y = Neg(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[2].denotation = "TIME"
    ran, _ = opened(f"{flags} -u {tmp_path}/saved.onnx", model(proto))
    axes = onnx.load(tmp_path / "saved.onnx").graph.input[0].type.tensor_type.shape.dim
    assert ([axis.dim_value for axis in axes], ran.err) == ([2, 3, 5], "")


def test_the_optimised_model_is_saved_with_its_weights_apart(opened, model, tmp_path):
    path, saved = model(FUSES, w=floats(4, 300)), tmp_path / "saved.onnx"
    opened(f"-u {saved} -o 0", path)
    assert [node.op_type for node in onnx.load(saved).graph.node] == ["Gemm", "Relu"]
    sizes = []
    for flags in ("--opt_weight_min_size 99999", "--opt_weight_min_size 16", "--opt_save_prepacks"):
        opened(f"-u {saved} --opt_data weights.bin {flags}", path)
        sizes.append(sum(data.stat().st_size for data in tmp_path.glob("weights.bin")))
    nodes = onnx.load(saved, load_external_data=False).graph.node
    assert [node.op_type for node in nodes] == ["FusedGemm"]
    assert 0 == sizes[0] < 4800 <= sizes[1] < sizes[2]


def test_the_profile_holds_the_warm_up_and_the_runs(opened, tmp_path):
    opened(f"-p {tmp_path}/trace")
    (trace,) = tmp_path.glob("trace*.json")
    assert sum(event["name"] == "model_run" for event in json.loads(trace.read_text())) == 3


def test_a_model_in_memory_finds_its_external_data(opened, tmp_path):
    proto = build(DENSE, w=floats(4, 3))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert "Runs:2" in opened("-l", tmp_path / "m.onnx")[0].out


def test_the_arenas_to_shrink_go_with_each_run(opened, cli, dense):
    assert "Runs:2" in opened("--shrink_arena_between_runs cpu:0")[0].out
    ran = cli(*QUICK, "--shrink_arena_between_runs", "abacus:0", dense)
    assert (ran.status, "abacus" in ran.out) == (255, True)


def test_custom_operators(cli, opened, model, custom_op_library):
    path = model("g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }")
    assert "Runs:2" in opened(f"-R {custom_op_library}", path)[0].out
    cli(*QUICK, path).assert_refused(255, "Sparkle")


def test_compiling(cli, opened, dense, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = cli(
        "perf-test", "--compile_ep_context", "--compile_only", "--compile_binary_embed", dense
    )
    assert (ran.status, len(ran.out.splitlines())) == (0, 1)
    assert onnx.load("model_ctx.onnx").graph.input[0].name == "x"
    Path("other.onnx").write_text("overwritten")
    _, request = opened("--compile_ep_context --compile_model_path other.onnx")
    assert request["model"] == tmp_path / "other.onnx"


@pytest.mark.parametrize(
    ("flags", "warning", "fields"),
    [
        ("-y 3", "-y has no effect without -P", {"inter_threads": 0}),
        ("--hold_ms_after_session_creation 999999", "without -n", {}),
        ("--opt_data w.bin --opt_save_prepacks", "--opt_data has no effect", {"config": {}}),
        ("-A --shrink_arena_between_runs cpu:0", "no effect with -A", {}),
        ("-D --spin_duration_us 5", "no effect with -D", {}),
        ("-f absent:3", "no input of the model", {}),
        (
            "-z -C session.set_denormal_as_zero|0",
            "wins",
            {"config": {"session.set_denormal_as_zero": "1"}},
        ),
    ],
)
def test_a_flag_with_no_effect_is_named(opened, flags, warning, fields):
    ran, request = opened(flags)
    assert warning in ran.err
    assert {name: request[name] for name in fields} == fields


@pytest.mark.parametrize(
    ("flags", "status", "word"),
    [
        ("--warm_up 3", 1, "no flag --warm_up"), ("-data_shapes x", 1, "no flag"), ("-K", 1, "-K"),
        ("-r many", 1, "whole number"), ("-x 1.5", 1, "-x"), ("-P=maybe", 1, "true or false"),
        ("-r 0", 255, "-r"), ("-t 0", 255, "-t"), ("-c 0", 255, "-c"), ("-x -1", 255, "-x"),
        ("-m often", 255, "-m"), ("-o 4", 255, "-o"), ("-f batch", 255, "-f"),
        ("-F A:0", 255, "-F"), ("-C a", 255, "KEY|VALUE"), ("-C 'a|1 a|2'", 255, "twice"),
        ("-C '|1'", 255, "-C"), ("-R absent.so", 255, "-R"), ("-X", 255, "-X"),
        ("-x 3 -T 1", 255, "-T"), ("-p absent/trace", 255, "-p"), ("-u MODEL", 255, "overwrite"),
        ("--compile_ep_context --compile_model_path MODEL", 255, "overwrite"),
        ("MODEL", 255, "would damage"), ("a b", 255, "give a model"),
        ("-x 2 -T 9999", 255, "processor 9999"), ("-x 1 -T 1", 255, "-x 1"),
        ("-e ExecutionProvider", 255, "not available"),
        ("-e azure -C ep.dml.enable_graph_capture|1", 255, "would replay"),
        ("--enable_telemetry", 255, "always off"),
        ("--telemetry_smoke_sessions 2", 255, "always off"),
        ("--data_shape x:[1,0]", 255, "--data_shape"), ("--data_shape y:[1,4]", 255, "'y'"),
        ("--data_shape 'x:[1] x:[2]'", 255, "once"), ("--data_shape x:[4]", 255, "should be"),
        ("--data_shape 'x:[1,4] z:[1][2]'", 255, "same number"),
        ("-e cuda", 255, "-e cuda: the provider cuda is not available"),
        ("-e azure", 255, "took none"), ("-i 'a|1'", 255, "-i needs"), ("-d 1", 255, "-d needs"),
        ("-q", 255, "-q needs"), ("-g", 255, "-g needs"),
        ("--enable_cuda_mempool '1;2'", 255, "--enable_cuda_mempool needs"),
        ("--plugin_ep_force_cpu_allocator", 255, "other than the CPU"),
        ("--plugin_ep_options 'a|1'", 255, "needs --plugin_eps"),
        ("--plugin_eps Absent", 255, "--plugin_eps Absent"),
        ("--plugin_eps A --plugin_ep_libs 'a|absent.so'", 255, "no provider library"),
        ("--select_ep_devices 99", 255, "--select_ep_devices 99"),
    ],
)  # fmt: skip
def test_refusals(cli, dense, flags, status, word):
    before = dense.read_bytes()
    cli(*QUICK, *shlex.split(flags.replace("MODEL", str(dense))), dense).assert_refused(
        status, word
    )
    assert dense.read_bytes() == before


@pytest.mark.parametrize(
    "flags",
    [
        "--spin_duration_us 5", "--spin_backoff_max 2", "-o 3", "--compile_ep_context",
        "--list_ep_devices", "--plugin_eps A", "--opt_save_prepacks --opt_data w -u s.onnx",
    ],
)  # fmt: skip
def test_what_an_old_runtime_would_pass_over_is_refused(cli, dense, oldest_runtime, flags):
    ran = cli(*QUICK, "--runtime", oldest_runtime, *flags.split(), dense)
    ran.assert_refused(255, flags.split()[0], "this is 1.20.1")


def test_an_old_runtime_runs_the_rest(opened, oldest_runtime):
    assert "Runs:2" in opened(f"--runtime {oldest_runtime} -l -D -Z -c 2 -f batch:3")[0].out


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help_exits_1_as_the_originals_does(cli, flag):
    ran = cli("perf-test", flag)
    assert (ran.status, "--data_shape" in ran.out) == (1, True)


def test_a_folder_is_no_model(cli, dense):
    cli(*QUICK, dense.parent).assert_refused(255, ".onnx or .ort")


def plan_of(monkeypatch, flags):
    """On a runtime that claims to have these providers."""
    names = (CUDA, TENSORRT, "XnnpackExecutionProvider", "NnapiExecutionProvider")
    monkeypatch.setattr(
        providers, "ask_runtime", lambda *_: AvailableProviders("1.32.0", names, (), {})
    )
    runtime = find_runtime("installed")
    return provider_flags.read_provider_flags(parse(shlex.split(flags)), runtime).choices


def test_cuda_flags_become_its_options(monkeypatch):
    (plain,) = plan_of(monkeypatch, "-e cuda")
    (cuda,) = plan_of(monkeypatch, "-e cuda -d 1 -q -i 'device_id|1' --enable_cuda_mempool '5;7'")
    tensorrt, rest = plan_of(monkeypatch, "-e tensorrt -d 2 -i 'trt_fp16_enable|1'")
    assert list(plain.options.items()) == [
        ("cudnn_conv_algo_search", "EXHAUSTIVE"),
        ("do_copy_in_default_stream", "1"),
    ]
    assert list(cuda.options.values()) == ["HEURISTIC", "0", "1"]
    assert list(cuda.cuda_arena.values()) == [1, 5, 7]
    assert tensorrt.options == {"trt_fp16_enable": "1"}
    assert rest.options["cudnn_conv_algo_search"] == "DEFAULT"
    with pytest.raises(providers.UsageError, match="belongs to -d"):
        plan_of(monkeypatch, "-e cuda -i 'cudnn_conv_algo_search|DEFAULT'")


def test_xnnpack_takes_the_threads_and_nnapi_bare_words(monkeypatch):
    assert plan_of(monkeypatch, "-e xnnpack -x 3")[0].options == {"intra_op_num_threads": "3"}
    (nnapi,) = plan_of(monkeypatch, "-e nnapi -i 'NNAPI_FLAG_USE_FP16 NNAPI_FLAG_CPU_DISABLED'")
    assert nnapi.fields()["flags"] == 5


def test_the_device_list(cli, webgpu):
    out = cli("perf-test", "--list_ep_devices", "--plugin_ep_libs", f"mine|{webgpu}").out
    assert out.startswith(
        "===== device id 0 ======\nname: CPUExecutionProvider\n"
        "vendor: Microsoft\nmetadata:\n  version: "
    )
    assert f"\n\n===== device id 1 ======\nname: {WEBGPU}\n" in out


@pytest.mark.parametrize(
    ("flags", "is_resident"),
    [
        ("-e webgpu", False),
        (f"--plugin_ep_libs mine|LIBRARY --plugin_eps {WEBGPU} -g", True),
        ("--select_ep_devices 1 -g --plugin_ep_force_cpu_allocator", False),
        (f"--plugin_eps {WEBGPU} --filter_ep_devices 'a|1 library_path|LIBRARY'", False),
    ],
)
def test_a_plugin_runs(opened, webgpu, flags, is_resident):
    options = (
        "-i preferredLayout|NCHW"
        if "-e " in flags
        else "--plugin_ep_options 'preferredLayout|NCHW;'"
    )
    ran, request = opened(f"{flags.replace('LIBRARY', str(webgpu))} {options}")
    (provider,) = request["provider"]
    assert (provider["name"], provider["option"][0]["value"]) == (WEBGPU, "NCHW")
    assert ("Average inference time cost submission: " in ran.out) == is_resident
    assert ("resident" if is_resident else "copied") in ran.err
    assert "0 of 1 nodes on the CPU" in ran.err


def test_each_named_provider_must_take_a_node(cli, dense, webgpu):
    ran = cli(*QUICK, "--plugin_eps", WEBGPU, "-e", "azure", dense)
    ran.assert_refused(255, "AzureExecutionProvider took none")


def test_a_filter_that_leaves_no_device_is_refused(cli, dense, webgpu):
    flags = ("--plugin_eps", WEBGPU, "--filter_ep_devices", "vendor|nobody")
    cli(*QUICK, *flags, dense).assert_refused(255, "has no device")
