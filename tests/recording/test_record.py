"""Recording unmodified programs, and replaying them."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import onnxruntime
import pytest

import ortbench_native
from ortbench_native.recording.reading import read_recording
from ortbench_native.recording.tensors import read_call
from support import ORTBENCH, codes
from tiny_models import DENSE, build, floats

BRIEF = "--runs", 3
START = """
import os, sys, numpy as np, onnxruntime as ort
first, second = ort.InferenceSession("a.onnx"), None
x = np.ones((2, 4), np.float32)
"""
PIPELINE = """
options = ort.SessionOptions()
options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
options.add_session_config_entry("session.disable_prepacking", "1")
second = ort.InferenceSession(open("b.onnx", "rb").read(), options)
for rows in (1, 5):
    (y,) = first.run(None, {"x": np.full((rows, 4), rows, np.float32)})
    for _ in range(3):
        second.run(output_names=["z"], input_feed={"y": y})
"""


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(build(DENSE, w=floats(4, 3)), "a.onnx")
    onnx.save(build("g (float[n, 3] y) => (float[n, 3] z) { z = Tanh(y) }"), "b.onnx")

    def call(code, *flags, python=(sys.executable,), **options):
        (tmp_path / "app.py").write_text(START + textwrap.dedent(code))
        command = [*ORTBENCH, "record", "rec", *flags, "--", *python, "app.py", "--help", "--"]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return call


def replayed(cli, *flags):
    ran = cli("run", "rec", *BRIEF, *flags, "--json", "-")
    assert ran.status == 0, ran.err
    return ran.report["results"][0]


def calls_of(result):
    return [(step["model"], step["calls"]) for step in result["steps"]]


@pytest.mark.details
def test_a_pipeline_is_replayed_in_its_order_and_settings(cli, record, tmp_path):
    done = record(PIPELINE + "os.remove('a.onnx')")
    assert (done.returncode, "holds your models and your data" in done.stderr) == (0, True)
    recording = read_recording(tmp_path / "rec")
    assert [call.model for call in recording.calls] == [0, 1, 1, 1] * 2
    settings = recording.models[1].settings
    assert (settings.arena, settings.prepacking, settings.config) == (False, False, {})
    (tmp_path / "rec").rename(tmp_path / "moved")
    (tmp_path / "moved").rename(tmp_path / "rec")
    result = replayed(cli)
    assert calls_of(result) == [("a.onnx", 2), ("model.onnx", 6)]
    assert (result["model"], result["verified"], result["steps"][1]["threads"]) == ("rec", True, 1)
    total = sum(step["ns"] for step in result["steps"])
    assert total == pytest.approx(result["latency_ns"]["mean"], rel=0.02)
    assert 0.5 < result["recording"]["outside_share"] < 1
    assert [step["threads"] for step in replayed(cli, "--threads", 2)["steps"]] == [2, 2]
    assert "outside ONNX Runtime" in " ".join(cli("run", "rec", *BRIEF).out.split())


def test_the_program_keeps_its_arguments_output_and_status(record):
    done = record(
        "first.run(None, {'x': x}); print(sys.argv[1:], input()); sys.exit(7)", input="hi"
    )
    assert (done.returncode, done.stdout) == (7, "['--help', '--'] hi\n")


def test_what_was_captured_survives_a_crash(cli, record):
    done = record("first.run(None, {'x': x}); first.run(None, {'x': x}); os.kill(os.getpid(), 9)")
    assert done.returncode == 128 + signal.SIGKILL
    assert calls_of(replayed(cli)) == [("a.onnx", 2)]


def test_a_fault_of_ours_does_not_reach_the_program(record):
    done = record("""
        import shutil
        first.run(None, {"x": x})
        shutil.rmtree("rec")
        print(ort.InferenceSession("b.onnx").run(None, {"y": x[:, :3] * 0})[0].sum())
        try:
            first.run(None, {"x": x[:, :1]})
        except Exception as error:
            print(type(error).__name__)
    """)
    assert (done.returncode, done.stdout) == (1, "0.0\nInvalidArgument\n")
    assert "Traceback" not in done.stderr


def test_threads_forks_and_child_processes(cli, record):
    record("""
        import multiprocessing, subprocess, threading
        def work():
            for _ in range(5):
                first.run(None, {"x": x})
        if sys.argv[1] == "child":
            sys.exit(work())
        work()
        others = [threading.Thread(target=work) for _ in range(3)]
        for each in [multiprocessing.get_context("fork").Process(target=work), *others]:
            each.start()
            each.join()
        subprocess.run([sys.executable, __file__, "child"], check=True)
    """)
    assert calls_of(replayed(cli)) == [("a.onnx", 30)]


def test_every_way_to_call(cli, record, tmp_path):
    record("""
        first.run(None, {"x": (x * 1).tolist()})
        first.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(x * 2)})
        binding, buffer = first.io_binding(), x * 0
        binding.bind_output("y")
        binding.bind_cpu_input("x", x * 3)
        first.run_with_iobinding(binding)
        binding.bind_input("x", "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
        buffer += 4
        first.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(buffer))
        buffer += 1
        first.run_with_iobinding(iobinding=binding, run_options=ort.RunOptions())
    """)
    calls = map(read_call, read_recording(tmp_path / "rec").calls)
    assert [np.frombuffer(feeds[0].tensors[0].contents, "f")[0] for feeds, _ in calls] == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert replayed(cli)["verified"]


def test_strings_maps_sequences_and_external_weights_need_no_pickle(cli, record, tmp_path):
    graph = """g (string[n] s, map(string, float) m, seq(float[?]) q)
        => (string[n] t, float[?, ?] d, float[?] c) {
        t = Identity(s)
        d = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (m)
        c = ConcatFromSequence <axis = 0> (q)
    }"""
    onnx.save(build(graph), "odd.onnx")
    wide = build("g (float[n, 4] x) => (float[n, 300] y) { y = MatMul(x, w) }", w=floats(4, 300))
    onnx.save(wide, "a.onnx", save_as_external_data=True, location="weights.bin")
    record("""
        first.run(None, {"x": x})
        feeds = {"s": np.array(["é", "b"], object), "m": {"b": 2.0}, "q": [x[0], x[1]]}
        ort.InferenceSession("odd.onnx").run(None, feeds)
        os.remove("weights.bin")
    """)
    result = replayed(cli)
    assert (calls_of(result), result["verified"]) == ([("a.onnx", 1), ("odd.onnx", 1)], True)
    assert not any(b"|O" in path.read_bytes() for path in tmp_path.glob("rec/**/*.arrays"))


def test_beyond_the_limit_calls_are_sampled_evenly_and_still_counted(cli, record, tmp_path):
    record("for n in range(3000): first.run(None, {'x': x * n})", "--limit", "60kB")
    recording = read_recording(tmp_path / "rec")
    assert 50_000 < sum(call.file.stat().st_size for call in recording.stored) <= 60_000
    places = [place for place, call in enumerate(recording.calls) if call.file]
    assert min(np.histogram(places, 3, (0, 3000))[0]) > len(places) / 6
    assert calls_of(replayed(cli)) == [("a.onnx", 3000)]


def test_another_environment_keeps_its_sitecustomize(record, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('theirs')")
    # This one cannot import our package, as another environment could not.
    blocked = "import sys; sys.modules['ortbench_native'] = None; exec(open('app.py').read())"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = record(
        "first.run(None, {'x': x})", python=(sys.executable, "-c", blocked), env=environment
    )
    assert done.stdout.count("theirs") == 2  # once for ortbench itself
    assert "recorded 1 call" in done.stderr


def test_the_context_manager(cli, record):
    session, feeds = onnxruntime.InferenceSession("a.onnx"), {"x": floats(1, 4)}
    before = dict(os.environ)
    with ortbench_native.record("rec"):
        session.run(None, feeds)
        session.run(None, feeds)
    session.run(None, feeds)
    assert (calls_of(replayed(cli)), dict(os.environ)) == ([("a.onnx", 2)], before)


@pytest.mark.parametrize(("scale", "status"), [(1, "identical"), (-1, "different")])
def test_a_swap_is_the_candidate(cli, record, scale, status):
    record(PIPELINE)
    onnx.save(build(DENSE.replace("x", "p").replace("y", "q"), w=scale * floats(4, 3)), "new.onnx")
    report = cli("compare", "rec", "--replace", "a.onnx=new.onnx", *BRIEF, "--json", "-").report
    assert [each["steps"][0]["model"] for each in report["results"]] == ["a.onnx", "new.onnx"]
    (output,) = report["comparisons"][0]["outputs"]["by_output"]
    assert (output["name"], output["status"]) == ("a.onnx: y", status)


def test_one_model_gets_its_recorded_calls(run_one, record):
    record(PIPELINE)
    result = run_one("b.onnx", data="rec", runs=6)
    assert (result.data_sets, result.inputs[0].shape) == (6, (1, 3))
    assert run_one("a.onnx", data="rec", runs=6).data_sets == 2


@pytest.mark.slow
def test_profile_and_tune_take_a_recording(cli, record):
    record(PIPELINE)
    (profile,) = cli("profile", "rec", *BRIEF, "--json", "-").report["profiles"]
    calls = {
        (node["name"].split(":")[0], node["operator"]): node["calls"] for node in profile["nodes"]
    }
    assert calls == {("a.onnx", "MatMul"): 2, ("model.onnx", "Tanh"): 6}
    tried = cli("tune", "rec", "--budget", 5, "--json", "-").report["results"]
    assert any(each["settings"]["pool"] == "shared" and each["runs"] for each in tried)
    assert any(each["settings"]["spinning"] is False for each in tried)


def test_a_shared_pool_has_its_threads(run_one, dense):
    result = run_one(dense, pool="shared", threads=0)
    assert (result.error, result.threads) == (None, run_one(dense, threads=0).threads)


def test_a_changed_answer_is_noticed(record, run_one, tmp_path):
    record("first.run(None, {'x': x})")
    (copy,) = tmp_path.glob("rec/models/*/a.onnx")
    onnx.save(build(DENSE, w=floats(4, 3) + 1), copy)
    assert "replay_differs" in codes(run_one("rec"))


def test_wrong_requests(cli, record, tmp_path):
    cli("record", "rec").assert_refused(2, "no command")
    cli("record", "rec", "--", "no-such-program").assert_refused(2, "no program")
    assert "no call of ONNX Runtime" in record("pass").stderr
    record(PIPELINE)
    assert "not an empty folder" in record("pass").stderr
    cli("run", "rec", "--batch", 2).assert_refused(2, "its own inputs")
    cli("run", "rec", "--replace", "c.onnx=b.onnx").assert_refused(2, "no model named", "a.onnx")
    cli("run", "rec", "--replace", "a.onnx=b.onnx").assert_refused(2, "b.onnx", "should be")
    cli("run", "a.onnx", "--replace", "a.onnx=b.onnx").assert_refused(2, "no recording")
    cli("run", "rec", "--json", "rec/recording.json").assert_refused(2, "overwrite")
    (journal,) = tmp_path.glob("rec/processes/*/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    assert calls_of(replayed(cli))[1] == ("model.onnx", 5)
    (tmp_path / "rec/recording.json").write_text(json.dumps({"format": 1}))
    cli("run", "rec").assert_refused(1, "damaged")


def test_large_outputs_are_stored_only_for_a_first_call(cli, record, tmp_path):
    record("for _ in range(3): first.run(None, {'x': np.ones((100_000, 4), np.float32)})")
    sizes = [call.file.stat().st_size // 100_000 for call in read_recording(tmp_path / "rec").calls]
    assert sizes == [16 + 12, 16, 16]
    assert replayed(cli)["verified"]
    assert cli("run", "a.onnx", "--data", "rec", *BRIEF).status == 0
