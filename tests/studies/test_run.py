"""`run`: its figures, its stopping rules, its settings and its engines."""

import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

import ortbench_native
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.measure import diagnosis
from ortbench_native.stats import stopping
from ortbench_native.targets import machine
from support import QUICK, codes, need
from tiny_models import build, floats

ENGINES = ["native", "python-binding", "python-iobinding", "python"]


def test_counts_are_exact(dense, run_one):
    result = run_one(dense, runs=101, processes=3, warmup=7)
    assert [process.runs for process in result.processes] == [34, 34, 33]
    assert [process.warmup_runs for process in result.processes] == [7, 7, 7]
    assert (result.runs, result.stop_reason) == (101, "runs")
    assert sum(count for _, count in result.histogram) == 101
    latency = result.latency_ns
    assert 0 < latency.min <= latency.p50 <= latency.p99 <= latency.max
    assert result.throughput_per_s == pytest.approx(1e9 / latency.mean)
    assert result.runtime.version == version("onnxruntime")


def test_duration_is_timed_seconds(dense, run_one):
    result = run_one(dense, duration=0.4)
    assert result.timed_ns >= 0.4e9
    assert (result.stop_reason, len(result.processes)) == ("duration", 3)


@pytest.mark.parametrize(
    ("spread", "reason", "processes"), [(0, "precise", 5), (0.2, "budget", 20)]
)
def test_with_no_flags_it_says_why_it_stopped(cli, dense, scripted, spread, reason, processes):
    scripted(lambda process: 10e6 * (1 + spread * (process.number % 2)))
    (result,) = cli("run", dense, "--json", "-").report["results"]
    assert (result["stop_reason"], len(result["processes"])) == (reason, processes)


def test_with_no_flags_it_measures_until_the_budget_is_spent(cli, dense, monkeypatch):
    monkeypatch.setattr(stopping, "PRECISION", -1)
    monkeypatch.setattr(stopping, "BUDGET_NS", 300_000_000)
    (result,) = cli("run", dense, "--json", "-").report["results"]
    assert result["stop_reason"] == "budget"
    assert result["timed_ns"] >= 300_000_000


@pytest.mark.details
def test_the_answer_is_readable_and_a_pipe_gets_no_progress_bar(cli):
    ran = cli("run", "example:cnn", "--runs", 50, "--threads", 1)
    for text in ("1x3x224x224", "1x10", "Load time", "First run", "stddev", "Per item", "runs/s",
                 "CPU use", "Peak memory", "█", "Sampled", "stopped at --runs"):  # fmt: skip
        assert text in ran.out
    assert "\x1b" not in ran.out + ran.err


def test_peak_memory_is_the_worker_s_own(dense, model, run_one):
    ballast = np.ones(400_000_000, np.uint8)
    assert run_one(dense).peak_memory_bytes < ballast.nbytes / 2
    large = model("g (float[50000000] x) => (float[50000000] y) { y = Neg(x) }")
    assert run_one(large, warmup=0).peak_memory_bytes > ballast.nbytes


def test_only_outputs_that_the_inputs_settle_are_reused(model, run_one):
    graph = "g (float[n] x) => (float[n] y, int64[1, found] z) { y = Neg(x)  z = NonZero(x) }"
    assert [output.reused for output in run_one(model(graph)).outputs] == [True, False]


def test_a_misleading_axis_name_does_not_break_refilling(model, run_one):
    graph = "g (float[n] x) => (float[n] y) { c = Greater(x, low)  y = Compress(x, c) }"
    result = run_one(model(graph, low=np.float32(-0.99)), dim={"n": 2}, refill=True, runs=2000)
    assert (result.error, result.outputs[0].reused) == (None, False)


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gets_the_same_bytes(engine):
    report = ortbench_native.compare(
        "example:encoder", "example:encoder", engine=engine, threads=1, runs=2, refill=True
    )
    assert [result.engine for result in report.results if result.runs == 2] == [engine] * 2
    if engine != "native":
        report = ortbench_native.compare("example:encoder", engine=["native", engine], runs=1)
        assert report.comparisons[0].outputs.status == "identical"


def test_an_engine_refuses_what_it_cannot_pass(model, run_one):
    path = model("g (bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }")
    assert "use --engine native" in run_one(path, engine="python").error


@pytest.mark.parametrize("engine", ["native", "python"])
def test_session_settings_reach_the_runtime(model, run_one, engine, tmp_path):
    graph = "g (float[1] x) => (float[1] y) { y = Mul(x, half) }"
    path = model(graph, half=np.float32([0.5]))
    np.savez(tmp_path / "d.npz", x=np.float32([1e-39]), y=np.float32([0]))
    options = {"engine": engine, "data": tmp_path / "d.npz", "atol": 0}
    assert run_one(path, **options).verified is False
    assert run_one(path, denormals="flush", **options).verified
    assert run_one(path, config={"session.set_denormal_as_zero": "1"}, **options).verified
    assert "processor id" in run_one(path, engine=engine, threads=2, affinity="x").error.lower()


def test_optimisation_level_reaches_the_runtime(model, run_one):
    graph = """g (float[1] x) => (float[1] y) {
        big = ConstantOfShape(size)  sum = ReduceSum(big)  y = Add(x, sum) }"""
    path = model(graph, size=np.array([4_000_000]))
    folded, unfolded = (run_one(path, optimization=level) for level in ("basic", "none"))
    assert unfolded.latency_ns.min > 10 * folded.latency_ns.min  # in truth about a thousand times


def test_memory_and_mode_settings_run_and_are_recorded(cli, dense):
    flags = ["--arena", "off", "--memory-pattern", "off", "--spinning", "off"]
    ran = cli("run", dense, *QUICK, *flags, "--execution-mode", "parallel", "--inter-threads", 2)
    assert (
        "inter-threads 2, execution-mode parallel, arena off, memory-pattern off, spin" in ran.out
    )


@pytest.mark.parametrize("mode", ["sequential", "parallel"])
def test_the_default_thread_count_is_the_one_that_ran(dense, run_one, mode):
    result = run_one(dense, threads=0, execution_mode=mode)
    assert 1 <= result.threads <= psutil.cpu_count(logical=False)
    assert result.threads == run_one(dense, threads=0, engine="python").threads


def test_cores_confine_the_default_threads_and_too_many_warn(dense, run_one):
    need(sys.platform == "linux", "pinning is tested on Linux")
    core = max(os.sched_getaffinity(0))
    result = run_one(dense, threads=0, cores=core)
    assert (result.threads, result.cores) == (1, (core,))
    assert "threads_exceed_cores" in codes(run_one(dense, threads=2, cores=core))


def test_a_busy_machine_is_noticed(dense, run_one):
    burners = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        for _ in range(max(1, os.cpu_count() // 2))
    ]
    try:
        assert "machine_busy" in codes(run_one(dense, duration=0.6))
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def test_disagreeing_processes_and_quotas_warn(dense, run_one):
    result = run_one(dense, runs=2, processes=2, threads=2)
    for slower, expected in ((1050, []), (1200, ["processes_disagree"])):
        processes = [
            replace(p, median_ns=n) for p, n in zip(result.processes, (1000, slower), strict=True)
        ]
        found = diagnosis.about_spread(replace(result, processes=tuple(processes)))
        assert [notice.code for notice in found] == expected
    limited = replace(
        machine.describe_environment(), available_cores=(0, 1), cgroup_quota_cores=1.5
    )
    assert [n.code for n in diagnosis.about_threads(result, limited)] == ["threads_exceed_quota"]


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "150000 100000",
         "sys/fs/cgroup/a/b/cpu.max": "max 100000", "sys/fs/cgroup/a/memory.max": "5000",
         "sys/fs/cgroup/a/memory.stat": "anon 1000\nfile 3000"},
        {"proc/self/cgroup": "2:cpu,cpuacct:/docker/x\n1:memory:/docker/x",
         "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "150000",
         "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
         "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
         "sys/fs/cgroup/memory/memory.stat": "total_rss 1000"},
    ],
)  # fmt: skip
def test_cgroup_limits_are_read(files):
    def read(path):
        return (files | {"proc/meminfo": "MemAvailable: 900 kB"}).get(path.lstrip("/"), "")

    assert (machine.cpu_quota(read), machine.available_memory(read)) == (1.5, 4000)


def test_custom_op_libraries(model, run_one, custom_op_library, tmp_path):
    np.savez(tmp_path / "d.npz", x=floats(4), y=2 * floats(4))
    path = model("g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }")
    for engine in ("native", "python"):
        assert run_one(
            path, custom_ops=custom_op_library, data=tmp_path / "d.npz", engine=engine
        ).verified


def test_the_ort_format(model, run_one, tmp_path):
    graph = "g (int64[batch, s] ids) => (float[batch, s] y) { y = Gather(t, ids) }"
    convert = (
        "import sys, onnxruntime as o; s = o.SessionOptions(); s.log_severity_level = 3; "
        "s.optimized_model_filepath = sys.argv[2]; o.InferenceSession(sys.argv[1], s)"
    )
    subprocess.run(
        [sys.executable, "-c", convert, model(graph, t=floats(3)), tmp_path / "m.ort"], check=True
    )
    result = run_one(tmp_path / "m.ort", batch=2, dim={"s": 9})
    assert (result.error, result.outputs[0].shape) == (None, (2, 9))


def test_a_runtime_by_path(dense, run_one):
    library = find_runtime("installed").library
    assert run_one(dense, runtime=library).runtime.library == str(library)


@pytest.mark.network
@pytest.mark.parametrize("engine", ["native", "python"])
def test_a_runtime_by_version_leaves_the_installed_one_alone(
    dense, run_one, oldest_runtime, engine
):
    need(
        engine == "native" or find_runtime(oldest_runtime).package_root, "no wheel for this Python"
    )
    assert run_one(dense, runtime=oldest_runtime, engine=engine).runtime.version == oldest_runtime
    assert run_one(dense, engine=engine).runtime.version == version("onnxruntime") != oldest_runtime


def test_the_parent_never_loads_the_runtime_and_help_loads_nothing_heavy(dense):
    script = """
import sys, contextlib
from ortbench_native.__main__ import main
with contextlib.suppress(SystemExit):
    main(["run", "--help"])
assert not {"numpy", "onnx", "psutil"} & set(sys.modules)
assert main(["run", sys.argv[1], "--runs", "1"]) == 0
assert "onnxruntime" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script, dense], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("engine", ["native", "python"])
@pytest.mark.parametrize("level", ["none", "all"])
def test_a_free_dimension_is_fixed_in_the_session_and_the_inputs(model, run_one, engine, level):
    proto = build("g (float[batch, n] x) => (float[batch, n] y) { y = Neg(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    fixed = {"free_dim": {"n": 7}, "free_denotation": {"DATA_BATCH": 3}}
    result = run_one(model(proto), engine=engine, optimization=level, **fixed)
    assert (result.error, result.inputs[0].shape, result.batch) == (None, (3, 7), 3)


def test_a_free_dimension_that_no_input_has_is_refused(cli, dense):
    cli("run", dense, "--free-dim", "bach=2").assert_refused(2, "'bach'")


@pytest.mark.parametrize("engine", ["native", "python", "python-iobinding"])
def test_run_config_reaches_the_runtime(dense, run_one, engine):
    key = "memory.enable_memory_arena_shrinkage"
    assert run_one(dense, engine=engine, run_config={key: "cpu:0"}).error is None
    assert "shrink" in run_one(dense, engine=engine, run_config={key: "nowhere"}).error
