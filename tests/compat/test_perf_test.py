"""perf-test's loops, inputs and output."""

import re
import signal
import tracemalloc
from array import array

import numpy as np
import onnx
import pytest

from ortbench_native.targets.machine import describe_environment
from ortbench_native.workers.commands import WorkerCommand
from ortbench_native.workers.worker import Worker
from ortbench_native.workloads.program import Program
from support import UNDER_TSAN, busy_worker, hard_case, start
from tiny_models import floats

NUMBER = r"[\d.e+-]+"
BLOCK_A = [
    rf"Session creation time cost: {NUMBER} s",
    r"First inference time cost: \d+ ms",
    rf"Total inference time cost: {NUMBER} s",
    r"Total inference requests: \d+",
    r"Average inference time cost total: \d+\.\d{6} ms",
    rf"Total inference run time: {NUMBER} s",
    rf"Number of inferences per second: {NUMBER} ",
    r"Avg CPU usage: \d+ %",
    r"Peak working set size: \d+ bytes",
]
BLOCK_B = [r"Avg CPU usage:\d+", r"Peak working set size:\d+", r"Runs:\d+"]
BLOCK_C = [rf"{n} Latency: {NUMBER} s" for n in ("Min", "Max", "P50", "P90", "P95", "P99", "P999")]
PICK = "g (int64[1] i, float[n] x) => (float[1] y) { y = Gather(x, i) }"


def assert_lines(text, patterns):
    assert len(text.splitlines()) == len(patterns), text
    for line, pattern in zip(text.splitlines(), patterns, strict=True):
        assert re.fullmatch(pattern, line), line


def save(folder, number, array, name=""):
    folder.mkdir(exist_ok=True)
    onnx.save_tensor(
        onnx.numpy_helper.from_array(np.asarray(array), name), folder / f"input_{number}.pb"
    )


@pytest.fixture
def timed(scripted):
    """Each run takes the next of these milliseconds, and half of the wall time."""

    def script(times):
        times = iter(times)
        return scripted(lambda _: next(times) * 10**6, overhead=2).blocks

    return script


@pytest.fixture
def bound(monkeypatch):
    """The sets that the worker was given."""
    sets, real = [], Program.bind_fields
    monkeypatch.setattr(
        Program, "bind_fields", lambda self: (sets.extend(self.sets), real(self))[1]
    )
    return sets


def test_the_lines_without_a_result_file(cli, dense):
    ran = cli("perf-test", "-I", "-r", 20, dense)
    assert (ran.status, ran.err) == (0, "")
    assert_lines(ran.out, BLOCK_A + BLOCK_B + BLOCK_C)


def test_the_figures_and_the_percentile_rule(cli, dense, timed):
    asked = timed([7000, *range(100, 0, -1)])
    lines = cli("perf-test", "-I", "-r", 100, dense).out.splitlines()
    assert (asked[0].runs, asked[0].first_set) == (1, 0)  # the one warm-up run
    assert lines[1:7] == [
        "First inference time cost: 7000 ms",
        "Total inference time cost: 5.05 s",
        "Total inference requests: 100",
        "Average inference time cost total: 50.500000 ms",
        "Total inference run time: 10.1 s",
        "Number of inferences per second: 9.90099 ",
    ]
    assert lines[7] == f"Avg CPU usage: {50 // describe_environment().physical_cores} %"
    assert [line.split()[2] for line in lines[-7:]] == [
        "0.001",
        "0.1",
        "0.051",
        "0.091",
        "0.096",
        "0.1",
        "0.1",
    ]


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ("", 6000),  # until the samples add up to 600 s
        ("-m times", 1000),
        ("-r 7 -m duration", 7),
        ("-t 2 -r 7 -m times", 20),
        ("-r 7 -t 2", 20),
        ("-t 2 -c 3", 10),  # on the wall
        ("-r 7 -c 3", 7),
    ],
)
def test_when_it_stops(cli, dense, timed, flags, runs):
    timed([100] * 7000)
    assert (
        f"Total inference requests: {runs}\n" in cli("perf-test", "-I", *flags.split(), dense).out
    )


def test_memory_stays_flat_over_the_default_600_seconds(cli, dense, scripted):
    samples = np.random.default_rng(0).integers(20_000, 60_000, 1 << 12)
    scripted(lambda _: array("q", samples.tobytes()))
    tracemalloc.start()
    out = cli("perf-test", "-I", dense).out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    runs = int(re.search(r"Runs:(\d+)", out)[1])
    assert runs > 14_000_000
    assert peak < 8 * runs / 3
    assert float(re.search(r"P90 Latency: (\S+)", out)[1]) == pytest.approx(
        np.quantile(samples, 0.9) / 1e9, rel=3e-4
    )


def test_the_result_file_is_appended_to(cli, dense, timed, monkeypatch):
    timed([9, 1, 2, 9, 3])
    monkeypatch.chdir(dense.parent)
    first = cli("perf-test", "-I", "-r", 2, "model.onnx", "out.csv")
    second = cli("perf-test", "-I", "-r", 1, "-s", f"../{dense.parent.name}/model.onnx", "out.csv")
    assert_lines(first.out, BLOCK_A)
    assert_lines(second.out, BLOCK_A + BLOCK_C)
    peak, usage = (re.search(rf"{word}: (\d+)", first.out)[1] for word in ("size", "usage"))
    rows = [rf"\.,0\.001,{peak},{usage},0", rf"\.,0\.002,{peak},{usage},1", r"m0,0\.003,\d+,\d+,0"]
    assert_lines((dense.parent / "out.csv").read_text(), [*rows, "", *BLOCK_C])


def test_a_result_file_that_cannot_be_opened_costs_no_figures(cli, dense, tmp_path):
    ran = cli("perf-test", "-I", "-r", 2, dense, tmp_path / "absent/out.csv")
    assert (ran.status, ran.err[:8]) == (0, "warning:")
    assert_lines(ran.out, BLOCK_A + BLOCK_B + BLOCK_C)


def test_a_full_disk_leaves_the_result_file_as_it_was(dense, tmp_path):
    resource = pytest.importorskip("resource")
    (result := tmp_path / "out.csv").write_text("earlier\n")
    process = start(
        "perf-test", "-I", "-r", 2000, dense, result,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )  # fmt: skip
    out, err = process.communicate(timeout=60)
    assert (process.returncode, result.read_text(), "cannot write" in err) == (
        255,
        "earlier\n",
        True,
    )
    assert_lines(out, BLOCK_A + BLOCK_B + BLOCK_C)


def test_verbose_prints_each_run_and_the_runtimes_log(dense):
    out, err = start("perf-test", "-I", "-r", 2, "-v", dense).communicate(timeout=60)
    runs = [rf"iteration:{n},time_cost_submission:({NUMBER}),time_cost_total:\1" for n in (1, 2)]
    assert_lines(out, runs + BLOCK_A + BLOCK_B + BLOCK_C)
    assert "[V:onnxruntime" in err


def test_creating_the_session_alone_needs_no_data(cli, dense):
    assert_lines(cli("perf-test", "-n", dense).out, ["", BLOCK_A[0]])
    process = start("perf-test", "-n", "--hold_ms_after_session_creation", 600_000, dense)
    assert [process.stdout.readline() for _ in range(3)][2] == "SESSION_READY\n"
    assert len(process.children()) == 1  # the session is still held
    process.terminate()
    process.communicate(timeout=60)


def test_an_interrupt_prints_what_was_measured(dense):
    process = start("perf-test", "-I", "-x", 1, dense)
    busy_worker(process, 1)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert_lines(out, ["Setting.*", *BLOCK_A, *BLOCK_B, *BLOCK_C])


EVERY_TYPE = """g (float[n, 3] a, float[n, 3] b, int8[2] c, uint8[2] d, int64[2] e, string[2] f)
    => (float[n, 3] y) { y = Add(a, b) }"""


def test_generated_inputs_are_zeros_with_free_dimensions_of_1(cli, model, bound):
    assert cli("perf-test", "-I", "-r", 1, model(EVERY_TYPE)).status == 0
    *numbers, text = (feed.tensors[0] for feed in bound[0])
    assert [(each.shape, each.bounds) for each in numbers] == [((1, 3), (0, 0))] * 2 + [
        ((2,), (0, 0))
    ] * 3
    assert text.contents == (b"", b"")


def test_a_seed_fills_three_types_and_restarts_for_each_tensor(cli, model, bound):
    ran = cli("perf-test", "-I", "-S", 3, "-r", 1, "-f", "n:5", model(EVERY_TYPE))
    a, b, c, d, e, _ = (feed.tensors[0] for feed in bound[0])
    assert (a, a.shape, a.seed) == (b, (5, 3), 3)
    assert [each.bounds for each in (a, c, d, e)] == [(0, 5), (0, 127), (0, 255), (0, 0)]
    assert ran.out.count("won't be random initialized") == 1


@pytest.mark.parametrize(
    ("graph", "doubt"),
    [
        (PICK, "all zeros in i"),
        ("g (float[2] x) => (float[2] y) { y = Log(x) }", "not finite"),
        ("g (float[2] x) => (int64[1, n] y) { y = NonZero(x) }", "all zeros in x"),
        ("g (float[b, s] x) => (float[b, s] y) { y = Neg(x) }", "a size of 1"),
    ],
)
def test_zeros_that_mislead_point_to_run(cli, model, graph, doubt):
    ran = cli("perf-test", "-I", "-r", 1, model(graph))
    assert (ran.status, doubt in ran.err, "'ortbench run'" in ran.err) == (0, True, True)


def test_zeros_that_fail_point_to_run(cli, model):
    graph = "g (int64[1] i) => (float[1] y) <int64[1] k = {9}> { j = Add(i, k)  y = Gather(w, j) }"
    ran = cli("perf-test", "-I", "-r", 1, model(graph, w=floats(3)))
    ran.assert_refused(255, "'ortbench run'")
    assert ran.out.startswith("Run failed:")


def test_every_folder_is_a_set_bound_by_name_or_else_by_position(cli, model, bound):
    folder = (path := model(PICK)).parent
    save(folder / ".any name", 0, floats(3), "x")
    save(folder / ".any name", 1, [2], "i")
    save(folder / "test_data_set_7", 0, [4])
    save(folder / "test_data_set_7", 1, floats(5))
    (folder / "test_data_set_7/output_0.pb").write_text("never read")
    assert cli("perf-test", "-r", 4, path).status == 0
    assert sorted(x.tensors[0].shape for _, x in bound) == [(3,), (5,)]


@pytest.mark.parametrize(
    ("files", "out", "err"),
    [
        (None, "there is no test data for model m0\nRun failed:", "-I"),
        ([], "there is no test input data for input i and model m0\nRun failed:", "every folder"),
        ([(5, [0])], "there is no test input data for input x and model m0\n", "-I"),
        ([(0, [0]), (2, floats(2))], "", "not numbered 0 to 1"),
        ([(0, [0], "j"), (1, floats(2))], "", "is for 'j'"),
        ([(0, [0.5]), (1, floats(2))], "", "should be int64"),
        ([(0, [9]), (1, floats(2))], "Run failed:", "check the data"),
    ],
)
def test_wrong_data_exits_255(cli, model, files, out, err):
    path = model(PICK)
    if files is not None:
        (path.parent / "set").mkdir()
    for file in files or ():
        save(path.parent / "set", *file)
    ran = cli("perf-test", "-r", 1, path)
    assert (ran.status, ran.out[: len(out)], err in ran.err) == (255, out, True)


def test_shape_groups_take_turns_and_are_reported_apart(cli, dense, timed, bound, tmp_path):
    asked = timed([10, 20, 300, 2, 500, 4, 700])
    flags = ("-I", "-r", 5, "-s", "--data_shape", "x:[1,4][8, 4]")
    out = cli("perf-test", *flags, dense, tmp_path / "out").out
    assert [feeds[0].tensors[0].shape for feeds in bound] == [(1, 4), (8, 4)]
    sets = [(block.first_set + run) % 2 for block in asked for run in range(block.runs)]
    assert sets == [0, 1, 0, 1, 0, 1, 0]
    assert "First inference time cost: 30 ms" in out
    assert (
        "\n\nLatency per shape group:\n  1. x : [1,4]\n"
        "      Iterations: 3\n      Average Latency: 500 ms\n" in out
    )
    assert "  2. x : [8,4]\n      Iterations: 2\n      Average Latency: 3 ms\n" in out
    section = "Shape group 2 (2 iterations):\n  Min Latency: 0.002 s\n"
    assert section in out
    assert section in (tmp_path / "out").read_text()


def test_shape_groups_pick_from_the_data(cli, dense, bound):
    for rows in (1, 2, 3):
        save(dense.parent / f"set{rows}", 0, floats(rows, 4))
    assert cli("perf-test", "-r", 1, "-data_shape=x:[3,4][1,4]", dense).status == 0
    assert [feeds[0].tensors[0].shape for feeds in bound] == [(3, 4), (1, 4)]
    cli("perf-test", "--data_shape", "x:[9,4]", dense).assert_refused(
        255, "no data folder has x [9, 4]"
    )


def test_only_outputs_of_a_static_shape_are_reused(cli, model, monkeypatch):
    reused = []
    monkeypatch.setattr(Worker, "reuse_outputs", lambda _, names, shared: reused.extend(names))
    graph = "g (float[2] x) => (float[2] y, int64[1, n] z) { y = Neg(x)  z = NonZero(x) }"
    cli("perf-test", "-I", "-r", 1, model(graph))
    assert reused == ["y"]


def test_many_sets_share_one_static_output(cli, model):
    graph = "g (float[1] x) => (float[4000000] y) { y = Expand(x, size) }"
    path, peaks = model(graph, size=np.array([4_000_000])), []
    for sets in (1, 12):
        for number in range(sets):
            save(path.parent / str(number), 0, floats(1))
        peaks.append(int(re.search(r"size:(\d+)", cli("perf-test", "-r", 12, path).out)[1]))
    assert peaks[1] < peaks[0] + 16_000_000


def test_four_streams_on_a_changing_output_are_clean_under_tsan(
    cli, sanitized, tmp_path, monkeypatch
):
    runner = [*UNDER_TSAN, *sanitized("thread")("ortbench-runner")]
    monkeypatch.setattr(WorkerCommand, "words", lambda *_: runner)
    ran = cli(
        "perf-test", "-I", "-c", 4, "-r", 2000, hard_case("output_shape_changes_each_run", tmp_path)
    )
    assert ran.status == 0, ran.out + ran.err
    assert "Runs:2000\n" in ran.out


def test_a_run_that_fails_in_any_stream_fails_the_command(cli, model):
    graph = """g (float[1] x) => (float[1] y) {
        noise = RandomUniformLike <high = 3.05, seed = 1.0> (x)
        i = Cast <to = 7> (noise)  y = Gather(w, i) }"""
    ran = cli("perf-test", "-I", "-c", 4, "-r", 5000, model(graph, w=floats(3)))
    assert (ran.status, ran.out[:11]) == (255, "Run failed:")
