"""The conv suite under the real Google Benchmark."""

import csv
import json
import signal

import numpy as np
import pytest

from ortbench_native.studies.conv import model
from ortbench_native.studies.conv.cases import rows_named
from support import start

FIRST = (
    "SCONV_NCHW/ResNet50/Rank:2/N:1/G:1/Cpg:3/Fpg:64/I:224/224/K:7/7/P:3/3/3/3/S:2/2/D:1/1"
    "/real_time"
)
SMALL = "SCONV_NCHW/2d/Rank:2/N:1/G:1/Cpg:3/Fpg:6/I:24/36/K:3/3/P:0/0/0/0/S:1/1/D:1/1/real_time"
ONE = (f"--benchmark_filter=^{SMALL}$", "--benchmark_min_time=20x")


def test_the_list_has_the_originals_45_names(cli):
    ran = cli("conv", "--benchmark_list_tests")
    names = ran.out.splitlines()
    assert (ran.status, len(names), len(set(names))) == (0, 45, 44)
    assert (names[0], names[37], names[26]) == (FIRST, SMALL, names[36])


@pytest.mark.parametrize(
    ("pattern", "count"), [("TeamsModel", 14), ("-ResNet50", 22), ("K:7.*D:1/1/real_time$", 1)]
)
def test_filters(cli, pattern, count):
    ran = cli("conv", f"--benchmark_filter={pattern}", "--benchmark_list_tests=true")
    assert len(ran.out.splitlines()) == count


def test_json_has_what_compare_py_pairs_by(cli, tmp_path):
    flags = ("--benchmark_repetitions=2", f"--benchmark_out={tmp_path}/out.json")
    ran = cli("conv", "--benchmark_filter=^" + FIRST, "--benchmark_min_time=20x", *flags)
    saved = json.loads((tmp_path / "out.json").read_text())
    endings = ["", "", "_mean", "_median", "_stddev", "_cv"]
    assert [entry["name"] for entry in saved["benchmarks"]] == [FIRST + end for end in endings]
    entry = saved["benchmarks"][0]
    assert (entry["run_name"], entry["iterations"], entry["time_unit"]) == (FIRST, 20, "ns")
    assert entry["GFLOP/s"] * entry["real_time"] == pytest.approx(2 * 64 * 112**2 * 3 * 49)
    # No core does 236 MFLOP in 0.2 ms, so the CPU time is the convolution's and not a waiter's.
    assert entry["cpu_time"] > 200_000
    assert saved["context"]["onnxruntime"].startswith("1.")
    header, _, row = ran.out.splitlines()[1:4]
    assert row.startswith(f"{FIRST} ")
    assert header.index("Iterations") + len("Iterations") == row.index(" 20 ") + 3


def test_csv_and_json_go_to_standard_output(cli):
    (row,) = csv.DictReader(cli("conv", *ONE, "--benchmark_format=csv").out.splitlines())
    (entry,) = cli("conv", *ONE, "--benchmark_format=json").report["benchmarks"]
    assert row["name"] == entry["name"] == SMALL
    assert (entry["family_index"], entry["per_family_instance_index"]) == (0, 0)


def test_the_working_folder_is_not_imported_from(cli, tmp_path, monkeypatch):
    (tmp_path / "google_benchmark.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert cli("conv", *ONE).status == 0


def test_other_conditions_have_other_names(cli):
    flags = ("--blocked", "--threads", 2, "--benchmark_min_time=1x", "--benchmark_format=json")
    entries = cli("conv", "Cpg=4,Fpg=4,I=16,K=3", *flags).report["benchmarks"]
    assert [(each["name"].split("/Rank:1")[0], each["label"]) for each in entries] == [
        ("SCONV_NCHW_THREADED/custom", "threads=2"),
        ("SCONV_BLOCKED_THREADED/custom", "layout=nchw threads=2"),
    ]


def test_a_wrong_output_is_an_error_with_no_time(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    folder = model.build(model.PREFIX + rows_named(["2d"])[0].shape.name).parent
    np.save(expected := folder / "test_data_set_0/output_0.npy", np.load(expected) + 1)
    ran = cli("conv", *ONE, "--benchmark_format=json")
    (entry,) = ran.report["benchmarks"]
    assert (ran.status, entry["error_occurred"], entry["iterations"]) == (1, True, 0)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--benchmark_speed=1"], "does not take --benchmark_speed"),
        (["--benchmark_format=xml"], "refuses"),
        (["--benchmark_min_time=soon"], "0.5s"),
        (["--benchmark_repetitions=0"], "--benchmark_repetitions=9"),
        (["--benchmark_filter=nothing"], "Failed to match"),
        (["--benchmark_filter=("], "Could not compile"),
        (["--benchmark_out=absent/out.json"], "cannot be written"),
        ([*ONE, "--warmup", "0"], "--warmup"),
        ([*ONE, "--threads", "1,2"], "one value"),
        ([*ONE, "--provider", "cuda"], "not available"),
    ],
)
def test_refusals(flags, word):
    process = start("conv", *flags)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out, len(err.splitlines())) == (2, "", 1)
    assert word in err


def test_an_interrupt_leaves_a_whole_file(tmp_path):
    process = start("conv", "2d", f"--benchmark_out={tmp_path}/out.json")
    next(line for line in process.stdout if line.startswith("SCONV"))
    process.send_signal(signal.SIGTERM)
    _, err = process.communicate(timeout=60)
    entries = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert 0 < len(entries) < 8
    assert all(entry["real_time"] > 0 for entry in entries)
