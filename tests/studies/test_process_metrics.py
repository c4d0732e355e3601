"""Verdicts on what each process has once: its start and its memory."""

import itertools
import json
import math
import mmap
import random
import sys

import pytest

from ortbench_native import GateError, bisect, compare, load_results, run, tune
from ortbench_native.core.metrics import PROCESS_METRICS
from support import ROOT, need
from tiny_models import DENSE, floats

MB = 1_000_000


@pytest.fixture
def pair(model, scripted):
    """Of equal speed, but the second needs 1.5 times the memory, and loads in half the time."""
    old, new = model(DENSE, w=floats(4, 3)), model(DENSE, w=floats(4, 3) + 1)
    machine, rng = scripted(lambda process: 1e6), random.Random(0)
    machine.memory_bytes = lambda process: (300 if process.model == str(new) else 200) * MB
    machine.load_ns = lambda p: round((1 if p.model == str(new) else 2) * rng.gauss(1e8, 3e6))
    return old, new


@pytest.mark.parametrize(
    ("metric", "ratio", "words"),
    [
        ("peak_memory_bytes", 1.5, "1.50× larger"),
        ("kept_memory_bytes", 1.5, "1.50× larger"),
        ("load_ns", 0.5, "× faster"),
        ("cold_start_ns", 0.5, "× faster"),
        ("first_run_ns", 1, "the same"),
    ],
)
def test_each_metric_has_a_verdict(pair, metric, ratio, words):
    report = compare(*pair, metric=metric)
    (found,) = report.comparisons
    assert (found.metric, found.ratio) == (metric, pytest.approx(ratio, rel=0.05))
    assert found.interval[0] <= found.ratio <= found.interval[1] and words in str(report)


def test_a_plain_comparison_names_a_clear_change_of_memory_or_load(cli, pair):
    said = " ".join(cli("compare", *pair).out.split())
    assert "peak memory 1.50× larger (200 MB to 300 MB)" in said and "; load time " in said
    assert "; peak memory" not in cli("compare", pair[0], pair[0]).out


def test_it_does_so_with_data_too(pair):
    report = compare(*pair, data=[{"x": floats(1, 4)}, {"x": floats(2, 4)}])
    assert report.comparisons[0].by("peak_memory_bytes").verdict == "slower"


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        (["peak_memory_bytes=10%"], 3),
        (["peak_memory_bytes=60%", "load_ns=0%", "cpu_ns=5%", "p99=5%", "median=5%"], 0),
        (["load_ns=5%", "kept_memory_bytes=40%"], 3),
        (["peak_memory_bytes=50%"], 1),
    ],
)
def test_the_gate_takes_any_metrics(cli, pair, limits, status):
    flags = itertools.chain.from_iterable(("--fail-if-worse", each) for each in limits)
    ran = cli("compare", *pair, *flags, "--runs", 3000)
    assert ran.status == status, ran.err
    assert ("memory is over" in ran.err) == (status == 3)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("memory=5%", "needs one of"), ("load_ns=5", "percentage"), ("ttft_ns=5%", "generate")],
)
def test_a_wrong_limit_is_refused(cli, pair, limit, cause):
    cli("compare", *pair, "--fail-if-worse", limit).assert_refused(2, cause)


def test_python_and_the_fixture_gate_too(pair, assert_no_regression):
    limit = {"peak_memory_bytes": 0.1}
    with pytest.raises(GateError, match="peak memory is over 10% worse"):
        compare(*pair, fail_if_worse=limit)
    with pytest.raises(pytest.fail.Exception, match="peak memory"):
        assert_no_regression(*pair, worse_by=limit)
    assert_no_regression(*reversed(pair), worse_by=limit)


def test_saved_files_trends_and_exports(cli, pair, tmp_path):
    files = [tmp_path / f"{n}.json" for n in range(6)]
    for number, file in enumerate(files):
        cli("run", pair[number // 3], "--runs", 100, "--label", f"v{number}", "--json", file)
    assert cli("compare", *files[2:4], "--fail-if-worse", "kept_memory_bytes=10%").status == 3
    assert "1.50× larger (1.43 to 1.58) between v2 and v3, by peak memory" in " ".join(
        cli("report", *files).out.split()
    )
    (change,) = cli("report", *files, "--metric", "load_ns", "--json", "-").report["changes"]
    assert (change["after"], change["ratio"]) == ("v3", pytest.approx(0.5, rel=0.1))
    (figures,) = json.loads(cli("report", files[0], "--export", "bencher=-").out).values()
    assert {each.name.replace("_", "-") for each in PROCESS_METRICS} <= figures.keys()
    assert figures["peak-memory-bytes"]["value"] == 200 * MB


def test_an_older_peak_that_includes_the_data_is_not_compared(cli):
    older = ROOT / "tests/samples/format-1-bfb3f3f-replay.json"
    assert load_results(older).results[0].peak_memory_bytes
    cli("compare", older, older, "--metric", "peak_memory_bytes").assert_refused(
        2, "did not measure"
    )


def test_bisect_follows_a_metric(dense, scripted, tmp_path):
    builds = [tmp_path / f"build{n}.so" for n in range(4)]
    for each in builds:
        each.write_text(each.name)
    machine = scripted(lambda process: 1e6)
    machine.memory_bytes = lambda process: (130 if process.library >= str(builds[2]) else 100) * MB
    report = bisect(dense, runtime=builds, metric="kept_memory_bytes", threads=1)
    assert [(c.after, round(c.ratio, 2)) for c in report.changes] == [(str(builds[2]), 1.3)]
    assert "100 MB to 130 MB" in report.details()


def _is_shrinking(process):
    return bool(process.opened.messages("run_config"))


@pytest.mark.parametrize(("bound", "prepacks"), [(None, False), ("p90=1.5ms", True)])
def test_tune_finds_the_least_memory_within_a_bound(dense, scripted, bound, prepacks):
    machine = scripted(lambda p: 1e6 * (2 if p.config else 1) * (1.1 if _is_shrinking(p) else 1))
    machine.memory_bytes = lambda p: (200 - 60 * _is_shrinking(p) - 30 * bool(p.config)) * MB
    report = tune(dense, objective="memory", bound=bound, budget=6, threads=1)
    (winner,) = (row for row in report.results if row.id == report.tuning.winner)
    assert (winner.settings.arena, winner.settings.memory_pattern) == ("shrink", True)
    assert winner.settings.prepacking == prepacks, str(report)
    assert winner.relative_time == pytest.approx(1.1 if prepacks else 2.2)
    assert "enable_memory_arena_shrinkage" in str(report) and "× as long" in str(report)


def test_tune_finds_the_soonest_start(dense, scripted):
    machine = scripted(lambda process: 1e6)
    machine.load_ns = lambda process: 10**7 if process.config else 10**8
    report = tune(dense, objective="cold-start", budget=6, threads=1)
    assert "Use prepacking=off" in str(report) and report.comparisons[0].metric == "cold_start_ns"


@pytest.mark.parametrize("engine", ["native", "python"])
def test_a_cold_start_includes_the_runtime(dense, engine):
    (result,) = run(dense, engine=engine, duration=0.02, processes=3).results
    starts = [each for each in result.processes if each.cold_start_ns]
    assert starts and all(p.cold_start_ns > p.load_ns + p.first_run_ns + 1e6 for p in starts)
    # A forked worker finds the runtime loaded, so it has no such figure.
    assert run(dense, runs=3).results[0].cold_start_ns is None or sys.platform != "linux"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux evicts one file")
def test_a_cold_file_cache_reads_the_disk_or_is_refused(model, run_one):
    import resource

    path = model("g (float[1] x) => (float[4000000] y) { y = Mul(w, x) }", w=floats(4_000_000))

    def blocks_read(cache):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        result = run_one(path, file_cache=cache, processes=3)
        need(not result.error, f"this folder's files cannot be evicted: {result.error}")
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before

    cold, warm = blocks_read("cold"), blocks_read("warm")
    assert (cold - warm) * 512 > 2.5 * 16 * MB
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as held:
        assert math.fsum(held[::4096]) >= 0
        assert "stays in the file cache" in run_one(path, file_cache="cold").error
