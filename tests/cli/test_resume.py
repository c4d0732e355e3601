"""Every measuring command journals each finished group, and resumes from there."""

import os
import random
import shutil
import signal
import time
from functools import partial

import pytest

from ortbench_native import load_results, run
from ortbench_native.results.records import is_whole
from support import QUICK, ROOT, start, wait_for
from tiny_models import floats

COMMANDS = {
    "compare": ("compare", "MODEL", "MODEL", "--batch", "1,2,3,4,5,6", "--runs", 6),
    "overhead": ("overhead", "MODEL", "--batch", "1,2,3", "--runs", 2, "--processes", 2),
    "tune": ("tune", "MODEL", "--budget", 6),
    "profile": ("profile", "MODEL", "--threads", 1, "--runs", 12),
    "conv": ("conv", *(f"Cpg=3,Fpg=8,I={n}x{n},K=3" for n in range(8, 16)), "--duration", 0.1),
}


def saved(record):
    """The finished rows and profiles."""
    if not any(record.parent.glob("r.json*")):
        return []
    report = load_results(record)
    nodes = [(profile.result, profile.nodes) for profile in report.profiles]
    return [*filter(is_whole, report.results), *nodes]


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_a_command_killed_at_random_moments_loses_and_doubles_nothing(cli, dense, tmp_path, name):
    record, moments, seen = tmp_path / "r.json", random.Random(name), []
    words = [dense if word == "MODEL" else word for word in COMMANDS[name]]
    command = (*words, "--json", record, "--resume")
    for _ in range(3):
        parent = start(*command)
        wait_for(lambda p=parent, old=seen: len(saved(record)) > len(old) or p.poll() is not None)
        time.sleep(moments.uniform(0, 0.2))
        if parent.poll() is None:
            parent.kill()
        parent.communicate()
        assert all(each in saved(record) for each in seen)
        seen = saved(record)
    ran = cli(*command)
    assert ran.status == 0, ran.err
    report = load_results(record)
    assert seen and all(each in saved(record) for each in seen)
    assert len({row.id for row in report.results}) == len(report.results)
    counts = len(report.results), len(report.comparisons), len(report.profiles)
    expected = {
        "compare": (12, 6, 0),
        "overhead": (12, 9, 0),
        "profile": (1, 0, 1),
        "conv": (8, 0, 0),
    }
    assert counts == expected[name] if name in expected else report.tuning
    assert all(profile.is_finished for profile in report.profiles)
    assert [path.name for path in tmp_path.glob("r.*")] == ["r.json"]
    # Once it is finished, nothing more is measured.
    assert cli(*command).out == ran.out
    assert load_results(record).results == report.results


def test_a_hangup_saves_what_was_measured_even_with_the_terminal_gone(dense, tmp_path):
    record = tmp_path / "r.json"
    ours, theirs = os.openpty()
    flags = ("--batch", "1,2,3", "--duration", 0.5, "--json", record, "--csv", tmp_path / "r.csv")
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    parent = start("compare", dense, dense, *flags, stdout=theirs, stderr=theirs, preexec_fn=heed)
    os.close(theirs)
    first = wait_for(lambda: saved(record))
    os.close(ours)
    parent.send_signal(signal.SIGHUP)
    assert parent.wait(60) == 130
    assert saved(record)[:2] == first[:2]
    assert sorted(path.name for path in tmp_path.glob("r.*")) == ["r.csv", "r.json"]


def test_under_nohup_a_hangup_changes_nothing(dense, tmp_path):
    record = tmp_path / "r.json"
    parent = start(
        *("run", dense, "--batch", "1,2,3", "--duration", 0.2, "--json", record),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    wait_for(lambda: saved(record))
    parent.send_signal(signal.SIGHUP)
    parent.communicate(timeout=60)
    assert (parent.returncode, len(saved(record))) == (0, 3)


def test_another_margin_is_another_comparison(cli, dense, tmp_path):
    command = ("compare", dense, dense, *QUICK, "--resume")
    cli(*command)
    assert "2 cases already done" in cli(*command).err
    assert "0 cases already done" in cli(*command, "--margin", "5%").err


def test_keys_ignore_the_order_of_flags_and_a_leading_dot(cli, model, monkeypatch):
    path = model("g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }")
    monkeypatch.chdir(path.parent)
    flags = [("--dim", "a=2,3"), ("--dim", "b=4"), ("--config", "p=1"), ("--config", "q=2"), QUICK]
    words = [[word for flag in order for word in flag] for order in (flags, flags[::-1])]
    first = cli("run", "model.onnx", *words[0], "--json", "-").report["results"]
    again = cli("run", "./model.onnx", *words[1], "--json", "-", "--resume")
    assert "2 cases already done" in again.err
    assert again.report["results"] == first
    assert first[0]["key"] != first[1]["key"]


def test_a_key_outlives_the_model_s_contents_and_an_id_does_not(dense, model):
    (before,) = run(dense, runs=1).results
    shutil.copy(model("g (float[1] x) => (float[1] y) { y = Neg(x) }"), dense)
    (after,) = run(dense, runs=1).results
    assert (after.key, after.id != before.id) == (before.key, True)


def test_a_journal_of_the_first_release_still_opens(tmp_path):
    shutil.copy(ROOT / "tests/samples/format-1-sweep.journal", tmp_path / "r.json.journal")
    results = load_results(tmp_path / "r.json").results
    assert [(result.batch, result.runs) for result in results] == [(1, 3), (2, 3)]


def test_tune_drops_a_batch_that_the_model_does_not_take(cli, model):
    graph = """g (float[batch, 4] x) => (float[batch, 4] y) {
        rows = Shape <end = 1> (x)  part = Slice(table, zero, rows)  y = Add(x, part) }"""
    path = model(graph, table=floats(8, 4), zero=floats(1).astype("i8"))
    flags = ("--objective", "throughput", "--batch", "1,4,16", "--budget", 5, "--json", "-")
    ran = cli("tune", path, *flags)
    rows = {row["id"]: row for row in ran.report["results"]}
    assert [row["workload"]["batch"] for row in rows.values() if row["error"]] == [16]
    assert rows[ran.report["tuning"]["winner"]]["batch"] in (1, 4)
    assert "error: batch=16" in ran.err


def test_a_cache_that_cannot_be_written_does_not_stop_a_comparison(cli, dense, monkeypatch):
    monkeypatch.setenv("ORTBENCH_CACHE", str(dense))  # a file, in which no folder can be made
    assert cli("compare", dense, dense, *QUICK).status == 0
    cli("compare", dense, dense, *QUICK, "--resume").assert_refused(1, "ORTBENCH_CACHE")


def test_a_rebuilt_library_of_the_same_size_is_measured_again(cli, dense, scripted, tmp_path):
    scripted(lambda _: 1e6)
    library = tmp_path / "libonnxruntime.so"
    command = "run", dense, "--runtime", library, *QUICK, "--json", tmp_path / "r.json", "--resume"
    is_kept = []
    for content in ("one", None, "two"):
        if content:
            library.write_text(content)
        is_kept.append("1 case already done" in cli(*command).err)
    assert is_kept == [False, True, False]
