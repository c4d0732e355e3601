"""A model's own memory, its growth, and leaks."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from ortbench_native import compare, load_results, run
from support import codes_without_noise
from tiny_models import floats

MB = 1_000_000
WIDE = """g (float[n, 256] x) => (float[n, 1] y) {
    a = MatMul(x, w)  b = Sin(a)  c = Cos(a)  d = Add(b, c)  y = ReduceSum(d, one) }"""
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="this reads Linux's figures")


@pytest.fixture
def wide(model):
    """Each row of its input needs 32 kB for each intermediate value."""
    return model(WIDE, w=floats(256, 8192), one=np.array([1]))


@pytest.mark.parametrize("engine", ["native", "python"])
def test_the_data_is_not_in_the_figures(model, run_one, engine):
    path = model("g (float[1, 250000] x) => (float[1, 250000] y) { y = Neg(x) }")
    one, many = (
        run_one(path, engine=engine, data=[{"x": floats(1, 250_000) + n} for n in range(count)])
        for count in (1, 60)
    )
    assert many.processes[0].peak_memory_bytes > many.peak_memory_bytes + 100 * MB
    assert many.peak_memory_bytes == pytest.approx(one.peak_memory_bytes, abs=5 * MB)
    assert many.kept_memory_bytes == pytest.approx(one.kept_memory_bytes, abs=5 * MB)


@LINUX
def test_one_large_input_counts_once_however_it_is_given(model, run_one):
    path = model("g (float[1, 15000000] x) => (float[1, 1] y) { y = ReduceMax(x) }")
    given, generated = run_one(path, data={"x": floats(1, 15_000_000)}), run_one(path)
    assert given.peak_memory_bytes == pytest.approx(generated.peak_memory_bytes, abs=5 * MB)


@LINUX
def test_the_figures_are_those_of_a_plain_script(wide, run_one):
    script = """
import json, re, sys, numpy as np, onnxruntime as ort
def read(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
options = ort.SessionOptions(); options.intra_op_num_threads = 1
base = read("VmRSS"); session = ort.InferenceSession(sys.argv[1], options)
for rows in (8, 900, 900, 8):
    session.run(None, {"x": np.ones((rows, 256), np.float32)})
print(json.dumps([read("VmHWM") - base, read("VmRSS") - base]))
"""
    done = subprocess.run([sys.executable, "-c", script, wide], capture_output=True, check=True)
    result = run_one(wide, data=[{"x": floats(rows, 256)} for rows in (8, 900, 900, 8)])
    ours = np.array([result.peak_memory_bytes, result.kept_memory_bytes]) - result.memory.base_bytes
    assert ours == pytest.approx(json.loads(done.stdout), rel=0.1)
    assert ours[1] > 60 * MB


@LINUX
def test_mapped_weights_are_told_from_private_ones(model, run_one):
    import onnx

    path = model(
        "g (float[1] x) => (float[1] y) { m = Mul(w, x)  y = ReduceMax(m) }", w=floats(10**7)
    )
    inline = run_one(path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    mapped = run_one(path)
    files = [each.kept_memory_bytes - each.memory.private_bytes for each in (inline, mapped)]
    assert files[1] - files[0] == pytest.approx(40 * MB, rel=0.1)


def test_an_arena_levels_off_and_each_step_has_its_shape(cli, wide, tmp_path):
    (tmp_path / "sets").mkdir()
    for number, rows in enumerate([4, 4, 800, 4, 800, 800, 4]):
        np.savez(tmp_path / "sets" / f"{number}.npz", x=floats(rows, 256))
    flags = "--data", tmp_path / "sets", "--threads", 1, "--runs", 14
    ran = cli("run", wide, *flags, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    (result,) = load_results(tmp_path / "r.json").results
    points = result.memory.growth
    largest = max(itertools.pairwise(points), key=lambda p: p[1].bytes - p[0].bytes)[1]
    assert (largest.shape, result.memory.leak_bytes_per_run) == ("800x256", 0)
    assert "Memory levels off" in ran.out and "memory_leak" not in codes_without_noise(result)
    assert "Memory against runs" in (tmp_path / "r.html").read_text()


def test_a_shrinking_arena_gives_its_memory_back(wide):
    data = [{"x": floats(rows, 256)} for rows in (2100, 4)]
    kept, shrunk = run(wide, data=data, arena=[True, "shrink"], threads=1, runs=2).results
    assert shrunk.kept_memory_bytes < kept.kept_memory_bytes - 40 * MB


@pytest.mark.parametrize("size", [None, 200, 300_000])
@pytest.mark.parametrize("data", [None, [{"x": floats(4)}, {"x": floats(4) + 1}]])
def test_an_operator_that_leaks_is_reported(model, custom_op_library, monkeypatch, size, data):
    if size:
        monkeypatch.setenv("SPARKLE_LEAK", str(size))
    path = model("g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }")
    options = {"custom_ops": custom_op_library, "runs": 100, "processes": 2, "warmup": 10}
    report = run(path, data=data, threads=1, **options)
    (result,) = report.results
    assert result.memory.leak_bytes_per_run == pytest.approx(size or 0, rel=0.2)
    assert ("memory_leak" in codes_without_noise(result)) == ("LEAKS" in str(report)) == bool(size)


def test_prepacking_can_be_turned_off(wide, scripted):
    machine, seen = scripted(lambda process: seen.add(str(process.config)) or 1000), set()
    compare(wide, prepacking=[True, False], runs=6)
    assert seen == {"{}", "{'session.disable_prepacking': '1'}"} and not machine.alive


@LINUX
@pytest.mark.slow
def test_the_length_of_a_path_does_not_decide_the_memory(model):
    """Whether glibc can reuse this model's freed weights depends on the heap before its load."""
    widths = [512, 256, 512, 128, 384, 384, 256, 512, 512]
    nodes, weights = [], {}
    for n, (before, after) in enumerate(itertools.pairwise(widths)):
        nodes.append(f"c{n} = Conv<pads=[1, 1, 1, 1]>(v{n}, w{n}, b{n})  v{n + 1} = Relu(c{n})")
        weights |= {f"w{n}": floats(after, before, 3, 3) / before / 9, f"b{n}": floats(after)}
    shape = "float[1, 512, 4, 4]"
    path = model(f"g ({shape} v0) => ({shape} v8) {{ {' '.join(nodes)} }}", **weights)
    found = []
    for length in (2, 42, 74, 98):
        path = path.rename(path.with_stem("m" * length))
        (result,) = run(path, threads=1, warmup=1, runs=30, processes=30).results
        found.append(np.array(result.memory.kept))
    middle = (np.min(found) + np.max(found)) / 2
    low_shares = [np.mean(kept < middle) for kept in found]
    assert np.ptp(found) < 5 * MB or np.ptp(low_shares) < 0.75, low_shares
