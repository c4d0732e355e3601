"""A replay follows all that the application set up, or names what it cannot."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import onnx
import pytest

from ortbench_native.recording.reading import read_recording
from support import ORTBENCH, ROOT, need
from tiny_models import DENSE, build, detach, floats

START = """
import numpy as np, onnxruntime as ort, time
options, x = ort.SessionOptions(), np.ones((2, 4), np.float32)
value = ort.OrtValue.ortvalue_from_numpy
"""
BIG = "g (float[n, 4] x) => (float[n, 300] y) { y = MatMul(x, w) }"


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(build(DENSE, w=floats(4, 3)), "a.onnx")

    def call(code, before=(), **options):
        (tmp_path / "app.py").write_text(START + textwrap.dedent(code))
        command = [*before, *ORTBENCH, "record", "rec", "--", sys.executable, "app.py"]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return call


@pytest.fixture
def replay(cli, record):
    def call(code, *flags):
        assert (done := record(code)).returncode == 0, done.stderr
        ran = cli("run", "rec", "--runs", 3, *flags, "--json", "-")
        assert ran.status == 0, ran.err
        return ran.report["results"][0]

    return call


def codes(result):
    return {each["code"] for each in result["warnings"]}


@pytest.mark.parametrize(
    "giving",
    [
        'options.add_external_initializers_from_files_in_memory(["w.bin"], [raw], [len(raw)])',
        'options.add_external_initializers(["w"], [weights])',
        'options.add_session_config_entry("session.model_external_initializers_file_folder_path", "store")',  # noqa: E501
    ],
)
def test_external_weights_that_the_application_gave(replay, tmp_path, giving):
    proto = build(BIG, w=floats(4, 300))
    (tmp_path / "store").mkdir()
    (tmp_path / "store/w.bin").write_bytes(detach(proto.graph.initializer[0], "w.bin"))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    result = replay(f"""
        raw = open("store/w.bin", "rb").read()
        weights = value(np.frombuffer(raw, np.float32).reshape(4, 300).copy())
        {giving}
        ort.InferenceSession(open("m.onnx", "rb").read(), options).run(None, {{"x": x}})
    """)
    assert result["verified"] is True


def test_a_shared_initializer_replaces_the_models_own(replay):
    result = replay("""
        options.add_initializer("w", weights := value(np.full((4, 3), 7, np.float32)))
        assert ort.InferenceSession("a.onnx", options).run(None, {"x": x})[0].max() == 28
    """)
    assert result["verified"] is True


def test_adapters_run_options_and_vectors_share_one_session(cli, replay):
    graph = """g (float[n, 4] x, float[4, r] down, float[r, 4] up) => (float[n, 4] y) {
        low = MatMul(x, down)  extra = MatMul(low, up)  y = Add(x, extra) }"""
    onnx.save(build(graph, down=floats(4, 0), up=floats(0, 4)), "m.onnx")
    result = replay("""
        file, adapter, with_it, tidy = ort.AdapterFormat(), ort.LoraAdapter(), *(ort.RunOptions() for _ in "ab")
        file.set_parameters({"down": value(x.T.copy()), "up": value(x)})
        file.export_adapter("style.onnx_adapter")
        adapter.Load("style.onnx_adapter")
        with_it.add_active_adapter(adapter)
        tidy.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        session = ort.InferenceSession("m.onnx")
        assert [session.run(None, {"x": x}, how)[0].max() for how in (None, with_it, tidy)] == [1, 9, 1]
        native = ort.capi._pybind_state
        feeds, fetches = native.OrtValueVector(), native.OrtValueVector()
        feeds.push_back(value(x)._ortvalue)
        host = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)
        session.run_with_ortvaluevector(with_it, ["x"], feeds, ["y"], fetches, [host])
    """)  # noqa: E501
    assert ([step["calls"] for step in result["steps"]], result["verified"]) == ([4], True)
    (journal,) = read_recording(Path("rec")).folder.glob("*/*/journal.jsonl")
    journal.write_text(journal.read_text().replace("cpu:0", "nonsense"))
    assert "shrink" in cli("run", "rec", "--runs", 1).err


def test_disabled_optimizers_stay_off(cli, record):
    graph = """g (float[n, 4] x) => (float[n, 4] y) {
        w = Transpose(u)  m = MatMul(x, w)  r = Identity(m)  y = Neg(r) }"""
    onnx.save(build(graph, u=floats(4, 4)), "m.onnx")
    record("""
        off = ["ConstantFolding", "EliminateIdentity", "TransposeOptimizer", "MatmulTransposeFusion"]
        ort.InferenceSession("m.onnx", disabled_optimizers=off).run(None, {"x": x})
    """)  # noqa: E501
    ran = cli("profile", "rec", "--runs", 2, "--json", "p.json")
    (profile,) = json.loads(Path("p.json").read_text())["profiles"]
    assert {"Transpose", "Identity"} <= {node["operator"] for node in profile["nodes"]}
    assert "m.onnx" in ran.out and "100.0%" in ran.out


def test_a_setting_that_cannot_be_followed_is_named(replay):
    result = replay("""
        options.enable_mem_reuse = False
        ort.InferenceSession("a.onnx", options).run(None, {"x": x})
    """)
    (notice,) = (each for each in result["warnings"] if each["code"] == "settings_not_followed")
    assert "used enable_mem_reuse, which" in notice["message"]


def test_a_providers_own_options_and_its_graph_are_followed(webgpu, replay):
    result = replay(f"""
        ort.register_execution_provider_library("webgpu", "{webgpu}")
        devices = [each for each in ort.get_ep_devices() if "WebGpu" in each.ep_name]
        options.add_provider_for_devices(devices[:1], {{"enableGraphCapture": "1", "validationMode": "basic"}})
        session = ort.InferenceSession("a.onnx", options)
        binding = session.io_binding()
        given, made = (session.create_ortvalue_from_shape_and_type([2, n], np.float32, "webgpu") for n in (4, 3))
        binding.bind_ortvalue_input("x", given)
        binding.bind_ortvalue_output("y", made)
        for number in range(3):
            given.update_inplace(x * number)
            session.run_with_iobinding(binding)
    """)  # noqa: E501
    assert (result["provider"]["replays_graph"], result["verified"]) == (True, True)
    assert read_recording(Path("rec")).models[0].settings.provider_options == {
        "validationMode": "basic"
    }


def test_under_taskset_the_replay_has_the_applications_threads(record):
    need(shutil.which("taskset"), "there is no taskset")
    confined = "taskset", "-c", str(min(os.sched_getaffinity(0)))
    code = """
        import os
        before = len(os.listdir("/proc/self/task"))
        (session := ort.InferenceSession("a.onnx")).run(None, {"x": x})
        print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    threads = int(record(code, confined).stdout)
    command = [*confined, *ORTBENCH, "run", "rec", "--runs", "2", "--json", "-"]
    (step,) = json.loads(subprocess.check_output(command))["results"][0]["steps"]
    assert (step["threads"], step["recorded_threads"]) == (threads, threads)


def test_pauses_are_no_cpu_time_and_each_call_is_counted(replay, chain):
    result = replay(f"""
        options.intra_op_num_threads = 1
        session = ort.InferenceSession("{chain(100)}", options)
        for _ in range(40):
            session.run(None, {{"v0": np.ones((64, 64), np.float32)}})
            time.sleep(0.005)
    """)
    (step,) = result["steps"]
    assert result["timed_ns"] > 1.3 * 3 * result["latency_ns"]["min"]
    assert result["metrics"]["cpu_ns"]["value"] < 1.25 * result["latency_ns"]["mean"]
    assert result["latency_ns"]["min"] / 400 < step["p50_ns"] <= step["p99_ns"] < step["ns"] * 3


def test_a_random_model_is_not_said_to_differ(replay):
    onnx.save(build("g (float[n, 4] x) => (float[n, 4] y) { y = RandomNormalLike(x) }"), "r.onnx")
    result = replay('ort.InferenceSession("r.onnx").run(None, {"x": x})')
    assert (result["verified"], "replay_differs" in codes(result)) == (None, False)


@pytest.fixture
def said(cli, tmp_path):
    """Shows a comparison of the sample recording, with its figures changed."""
    flags = "--optimization", "none,all", "--runs", 12, "--json", "-"
    report = cli("compare", ROOT / "tests/samples/recording-format-1", *flags).report

    def call(kind="run", first_run_ns=600_000, **figures):
        row = report["results"][1 if kind == "run" else 0]
        row["latency_ns"]["p50"], row["first_run_ns"] = 600_000, first_run_ns
        usual = {"calls": 100, "calls_ns": 1_000_000, "calls_wall_ns": 1_000_000}
        row["recording"] |= usual | {"versions": [row["runtime"]["version"]]} | figures
        report["comparisons"][0] |= {"ratio": 0.5, "interval": [0.4, 0.6], "verdict": "faster"}
        alone = {"kind": "run", "results": [row], "comparisons": []} if kind == "run" else {}
        (tmp_path / "r.json").write_text(json.dumps(report | alone))
        return " ".join(cli("report", tmp_path / "r.json").out.split())

    return call


def test_the_headline_gives_the_gap_and_its_cause(said):
    assert "The replay takes 600 µs, which is 0.60× the 1.00 ms" in said()
    assert "About 4.00 µs of each recorded call was probably Python's own cost" in said()
    assert "first calls were cold" in said(first_run_ns=1_000_000)
    assert "The application had ONNX Runtime 1.20.1" in said(versions=["1.20.1"])
    assert "probably" not in said(calls_ns=620_000, calls_wall_ns=620_000)
    assert "Python's own cost" not in said(calls_ns=400_000, calls_wall_ns=400_000)


@pytest.mark.details
def test_calls_that_overlap_count_once(said):
    figures = {"calls_ns": 1_600_000, "calls_wall_ns": 800_000, "application_ns": 1_000_000}
    assert "800 µs in 100 calls" in said(**figures)
    assert "spent 80% of its time in these calls, so it would take about 600 µs" in said(
        "compare", **figures
    )


@pytest.mark.parametrize("version", [1, 2])
def test_a_recording_of_each_format_opens_whole(cli, version):
    ran = cli("run", ROOT / f"tests/samples/recording-format-{version}", "--runs", 2, "--json", "-")
    (result,) = ran.report["results"]
    assert ([step["calls"] for step in result["steps"]], result["verified"]) == ([2, 2], True)
    assert (result["recording"]["command"], "--api-key" in ran.out) == ("app.py", False)


@pytest.mark.parametrize("largest_file", [2000, 30_000])
def test_a_recording_that_lost_calls_fails(record, largest_file):
    code = f"""
        import resource
        session = ort.InferenceSession("a.onnx")
        resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file},) * 2)
        for _ in range(3000):
            session.run(None, {{"x": np.ones((200, 4), np.float32)}})
        print("done")
    """
    done = record(code)
    assert (done.returncode, done.stdout, "calls were lost" in done.stderr) == (1, "done\n", True)
    assert not Path("rec").exists()


def test_nor_is_one_replayed_whose_recorder_was_killed_after_the_loss(cli, tmp_path):
    folder = shutil.copytree(ROOT / "tests/samples/recording-format-2", tmp_path / "rec")
    (folder / "nothing-lost").unlink()
    cli("run", folder).assert_refused(1, "calls were lost")


def test_a_recording_of_nothing_fails_and_leaves_nothing(record, tmp_path):
    done = record("pass")
    assert (done.returncode, "no call of ONNX Runtime" in done.stderr) == (1, True)
    assert not (tmp_path / "rec").exists()


def test_the_operators_of_onnxruntime_extensions(cli, replay):
    spec = find_spec("onnxruntime_extensions")
    need(spec, "onnxruntime-extensions is not installed")
    (library,) = Path(spec.origin).parent.glob("_extensions_pydll*.so")
    proto = build("g (string[1] s) => (string[1] t) { t = ai.onnx.contrib.StringUpper(s) }")
    proto.opset_import.add(domain="ai.onnx.contrib", version=1)
    onnx.save(proto, "e.onnx")
    result = replay(f"""
        options.register_custom_ops_library("{library}")
        ort.InferenceSession("e.onnx", options).run(None, {{"s": ["a"]}})
    """)
    assert result["verified"] is True
    assert cli("run", "e.onnx", "--custom-ops", library, "--runs", 2).status == 0
