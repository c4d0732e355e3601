"""`compare` and `overhead`. Verdicts here rest on large differences or on a scripted machine."""

import json
import math
import re

import numpy as np
import pytest

from ortbench_native import compare
from support import codes, codes_without_noise
from tiny_models import DENSE, floats

FEW = ("--threads", 1, "--runs", 60)


@pytest.mark.parametrize(("speed", "verdict"), [(1.02, "slower"), (0.98, "faster")])
def test_drift_cancels_and_a_clear_verdict_stops_early(scripted, chain, speed, verdict):
    one, other = str(chain(1)), str(chain(1))
    speeds = {one: 1, other: speed}
    # The machine keeps slowing under both sides.
    machine = scripted(lambda each: 2e7 * speeds[each.model] * (1 + len(machine.blocks) / 2000))
    report = compare(one, other, threads=1, warmup=0)
    order = [block.model for block in machine.blocks]
    (comparison,) = report.comparisons
    assert comparison.ratio == pytest.approx(speed, abs=0.001)
    assert (comparison.verdict, report.results[0].stop_reason) == (verdict, "decided")
    assert set(zip(order[::2], order[1::2], strict=True)) == {(one, other), (other, one)}


def test_a_slower_model_trips_the_gate_and_a_faster_one_does_not(cli, chain, tmp_path):
    short, long = chain(4), chain(40)
    ran = cli(
        "compare", short, long, *FEW, "--fail-if-slower", "2%", "--markdown", tmp_path / "c.md"
    )
    assert ran.status == 3
    assert "× slower" in (tmp_path / "c.md").read_text("utf-8")
    assert cli("compare", short, long, *FEW, "--fail-if-slower", "9000%").status == 0
    ran = cli("compare", long, short, *FEW, "--fail-if-slower", "2%")
    assert ran.status == 0
    assert re.search(r"faster \(.+\); a mean cosine of", ran.out)


def test_lists_give_one_comparison_a_shape(dense):
    report = compare(dense, threads=[1, 2], batch=[1, 8], runs=6)
    by_id = {result.id: result for result in report.results}
    sides = [(by_id[each.baseline], by_id[each.candidate]) for each in report.comparisons]
    assert [(a.threads, b.threads, a.batch, b.batch) for a, b in sides] == [
        (1, 2, 1, 1),
        (1, 2, 8, 8),
    ]
    assert [(result.runs, len(result.processes)) for result in report.results] == [(6, 6)] * 4


@pytest.mark.parametrize(
    ("factor", "status"), [(1, "identical"), (1.00001, "close"), (2, "different")]
)
def test_agreement(dense, model, factor, status):
    other = model(DENSE.replace("x", "renamed"), w=floats(4, 3) * np.float32(factor))
    outputs = compare(dense, other, runs=1, input={"x": 1}).comparisons[0].outputs
    assert outputs.status == status
    assert outputs.max_abs_error == pytest.approx(
        (factor - 1) * floats(4, 3).sum(0).max(), abs=1e-6
    )
    assert outputs.cosine == pytest.approx(1)


def test_a_random_model_is_noticed(model):
    path = model("g (float[64] x) => (float[64] y) { y = RandomNormalLike(x) }")
    assert compare(path, path, runs=1).comparisons[0].outputs.status == "random"


def test_inputs_are_found_that_suit_both_sides(model):
    graph = "g (int64[s] i) => (float[s] y) { y = Gather(t, i) }"
    narrow = model(graph.replace("int64", "int32"), t=floats(5))
    report = compare(model(graph, t=floats(500)), narrow, runs=1)
    assert [result.inputs[0].values for result in report.results] == ["0..4"] * 2
    assert report.comparisons[0].outputs.status == "identical"


def test_sides_that_cannot_share_inputs_get_no_verdict(cli, dense):
    ran = cli("compare", dense, "example:cnn", *FEW, "--json", "-")
    ran.assert_refused(1, "same inputs")
    assert ran.report["comparisons"] == []


def test_one_broken_side_does_not_cost_the_others(dense, tmp_path):
    (tmp_path / "broken.onnx").touch()
    report = compare(dense, tmp_path / "broken.onnx", dense, runs=3)
    assert [result.status for result in report.results] == ["ok", "failed", "ok"]
    assert [each.candidate for each in report.comparisons] == [report.results[2].id]


def test_short_of_memory_whole_processes_alternate(chain, monkeypatch):
    monkeypatch.setattr("ortbench_native.targets.machine.available_memory", lambda: 30_000_000)
    report = compare(chain(4), chain(40), threads=1, runs=60)
    assert codes_without_noise(report) == {"alternating_processes"}
    assert (report.comparisons[0].method, report.comparisons[0].verdict) == ("processes", "slower")
    assert [result.runs for result in report.results] == [60, 60]


def test_saved_results_are_labelled_as_weaker_evidence(cli, chain, tmp_path):
    for name, length in (("old", 4), ("new", 40)):
        cli(
            "run", chain(length), "--threads", 1, "--runs", 100, "--json", tmp_path / f"{name}.json"
        )
    saved = json.loads((tmp_path / "new.json").read_bytes())
    saved["environment"]["cpu"] = "Other CPU"
    (tmp_path / "new.json").write_text(json.dumps(saved))
    ran = cli(
        "compare", tmp_path / "old.json", tmp_path / "new.json", "--json", tmp_path / "c.json"
    )
    assert "UNPAIRED" in ran.out
    assert "× slower" in ran.out
    assert "against Other CPU" in ran.err
    assert cli("report", tmp_path / "c.json").out == ran.out


def test_saved_results_on_other_values_say_so(cli, dense, tmp_path):
    for value in (1, 2):
        cli(
            "run", dense, "--runs", 1, "--input", f"x={value}", "--json", tmp_path / f"{value}.json"
        )
    assert "inputs_differ" in codes(compare(tmp_path / "1.json", tmp_path / "2.json"))


def test_saved_results_of_other_shapes_are_not_compared(cli, dense, tmp_path):
    for batch in (1, 2):
        cli("run", dense, "--runs", 1, "--batch", batch, "--json", tmp_path / f"{batch}.json")
    cli("compare", tmp_path / "1.json", tmp_path / "2.json").assert_refused(2, "same input shapes")


@pytest.mark.parametrize(
    ("flags", "word"),
    [((), "nothing to compare"), (("r.json",), "result file"), (("--fail-if-slower", "2"), "2%")],
)
def test_bad_comparisons(cli, dense, flags, word):
    cli("compare", dense, *flags).assert_refused(2, word)


def test_overhead_is_a_ladder_on_the_same_cores(cli, tmp_path):
    ran = cli("overhead", "--runs", 900, "--processes", 3, "--json", tmp_path / "o.json")
    report = json.loads((tmp_path / "o.json").read_bytes())
    engines = [result["engine"] for result in report["results"]]
    assert engines == ["native", "python-binding", "python-iobinding", "python"]
    assert len({(tuple(result["cores"]), result["threads"]) for result in report["results"]}) == 1
    assert {each["outputs"]["status"] for each in report["comparisons"]} == {"identical"}
    ratio = report["comparisons"][-1]["ratio"]
    assert math.isfinite(ratio)
    assert f"{1 - 1 / ratio:.1%}" in ran.out.partition("session.run")[2]


def test_vs_adds_a_side_with_any_flags_changed(cli, dense):
    further = "--vs", "--arena off --threads 2", "--vs=--config session.disable_prepacking=1"
    report = cli("compare", dense, *FEW, *further, "--json", "-").report
    settings = [row["settings"] for row in report["results"]]
    assert [(each["threads"], each["arena"], each["config"]) for each in settings] == [
        (1, True, {}),
        (2, False, {}),
        (1, True, {"session.disable_prepacking": "1"}),
    ]
    assert {each["outputs"]["status"] for each in report["comparisons"]} <= {"identical", "close"}
    assert [each.batch for each in compare(dense, vs={"batch": 8}, runs=3).results] == [1, 8]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--vs", "--runs 3"), "settings and sizes"),
        (("--vs", "--arena 'off"), "quotes"),
        (("--vs", "--config session.disable_prepaking=1"), "'session.disable_prepacking'?"),
        (("--arena", "on,off", "--config", "session.no_such_key=1"), "has no key"),
        (("--arena", "on,off", "--run-config", "memory.shrink=cpu:0"), "has no key"),
        (("--config", "session.disable_prepacking=0,1"), "--vs"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(cli, dense, flags, words):
    cli("compare", dense, *flags).assert_refused(2, words)
