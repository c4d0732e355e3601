"""Labels, trends and exports."""

import csv
import io
import json
import math
import random
import re

import pytest

from ortbench_native import load_results
from ortbench_native.stats.steps import Point, find_steps
from support import QUICK
from tiny_models import DENSE, build, floats


@pytest.fixture
def history(cli, dense, scripted, tmp_path):
    """Saves one file for each time, in milliseconds. A new model comes with each planted step."""

    def save(times, *flags, changed_at=(), reference=lambda n: 30_000):
        paths = []
        for n, ms in enumerate(times):
            if n in changed_at:
                dense.write_bytes(build(DENSE, w=floats(4, 3) + n).SerializeToString())
            machine = scripted(lambda process, ms=ms: ms * 1e6)
            machine.reference_ns = lambda n=n: reference(n)
            paths.append(tmp_path / f"r{n + 1}.json")
            saving = "--label", f"v{n + 1}", "--json", paths[-1]
            assert cli("run", dense, "--runs", 100, *flags, *saving).status == 0
        return sorted(paths)  # as a shell would, with r10 before r2

    return save


def marked(cli, paths):
    changes = cli("report", *paths, "--json", "-").report["changes"]
    return [(each["before"], each["after"], round(each["ratio"], 1)) for each in changes]


def test_one_planted_step_is_marked_and_no_other(cli, history, tmp_path):
    paths = history([1, 1.03, 0.98, 1.02, 0.99, 1.01, 1.31, 1.27, 1.33, 1.3], changed_at=[6])
    assert marked(cli, paths) == [("v6", "v7", 1.3)]
    ran = cli("report", *paths, "--html", tmp_path / "t.html", "--json", tmp_path / "trend.json")
    assert re.search(r"became 1.30× slower \(.+\) between v6 and v7", ran.out)
    assert cli("report", tmp_path / "trend.json").out == ran.out
    rows = list(csv.DictReader(io.StringIO(cli("report", *paths, "--csv", "-").out)))
    assert [row["id"] for row in rows] == [load_results(path).results[0].id for path in paths]
    assert [row["label"] for row in rows[:2]] == ["v1", "v10"]


def test_each_case_has_its_own_series(cli, history):
    paths = history([1, 1, 2, 2], "--batch", "1,2", changed_at=[2])
    assert marked(cli, paths) == [("v2", "v3", 2)] * 2


def test_a_spike_and_a_slow_machine_are_no_change(cli, history):
    assert marked(cli, history([1, 1, 1, 1.8, 1, 1])) == []
    slowed = history([1, 1, 1, 1.4, 1.4, 1.4], reference=lambda n: 30_000 if n < 3 else 42_000)
    assert "No change in 1 case over 6 files" in cli("report", *slowed).out


def test_unrelated_files_stay_apart(cli, model, tmp_path):
    for n in range(3):
        cli("run", model(DENSE, w=floats(4, 3)), *QUICK, "--json", tmp_path / f"{n}.json")
    ran = cli("report", *tmp_path.glob("*.json"))
    assert ran.out.count("per run (median)") == 3


@pytest.mark.parametrize(("noise", "step"), [(0.02, 0.15), (0.06, 0.4)])
def test_noisy_series_seldom_mislead(noise, step):
    generator, right, quiet = random.Random(0), 0, 0
    for _ in range(200):
        at, values = generator.randrange(2, 9), [generator.gauss(0, noise) for _ in range(10)]
        points = [Point(v + step * (n >= at), 0, n == at) for n, v in enumerate(values)]
        right += [each.at for each in find_steps(points)] == [at]
        quiet += not find_steps([Point(value, 0, False) for value in values])
    assert min(right, quiet) >= 190


def test_an_undone_step_is_marked_twice():
    points = [Point(math.log(v), 0, True) for v in (1, 1, 1, 2, 2, 1, 1, 1)]
    assert [(each.at, round(math.exp(each.log_ratio), 1)) for each in find_steps(points)] == [
        (3, 2),
        (5, 0.5),
    ]


@pytest.fixture
def exported(cli, dense, scripted, tmp_path):
    def export(*flags):
        scripted(lambda process: 2e6 + 1000 * (process.runs % 7))
        files = [tmp_path / name for name in ("bencher.json", "github.json")]
        wanted = "--export", f"bencher={files[0]}", "--export", f"github-benchmark={files[1]}"
        cli("run", dense, "--runs", 300, *flags, *wanted)
        return [json.loads(file.read_bytes()) for file in files]

    return export


def test_bencher_gets_its_metric_format(exported, dense):
    benchmarks, _ = exported("--threads", "1,2", "--batch", 4)
    assert list(benchmarks) == [f"{dense} batch=4 threads={n}" for n in (1, 2)]
    for measures in benchmarks.values():
        latency = measures["latency"]
        assert set(latency) == {"value", "lower_value", "upper_value"}
        assert 2e6 <= latency["lower_value"] <= latency["value"] <= latency["upper_value"] < 2.1e6
        assert measures["throughput"] == {"value": pytest.approx(500, rel=0.01)}


def test_the_github_action_gets_only_figures_that_are_better_when_smaller(exported, dense):
    _, entries = exported("--rate", 50)
    names = [each["name"].removeprefix(f"{dense} rate=50").strip() for each in entries]
    assert names[:2] == ["", "p99_ns"] and all(n.endswith(("_ns", "_bytes")) for n in names[1:])
    for entry in entries[:2]:
        assert (entry["unit"], entry["value"] >= 2e6) == ("ns", True)
        assert set(entry) == {"name", "unit", "value", "range", "extra"}
        assert isinstance(entry["range"], str) and "1.99.0" in entry["extra"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--export", "asv=x.json"], "bencher, github-benchmark"),
        (["--export", "bencher"], "NAME=VALUE"),
        (["--export", "bencher=-", "--json", "-"], "same place"),
        (["--export", "bencher=a", "--export", "bencher=b"], "twice"),
        (["--label", ""], "--label"),
    ],
)
def test_wrong_flags(cli, dense, flags, words):
    cli("run", dense, *flags).assert_refused(2, words)
