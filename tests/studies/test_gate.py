"""The gate fails closed, on models and on saved files. Times come from a scripted machine."""

import itertools
import json
import math
import shutil

import numpy as np
import pytest

from ortbench_native import compare, load_results, run
from ortbench_native.core.metrics import METRICS
from scripted import Crash
from support import codes
from tiny_models import DENSE, floats

MS = 1_000_000
GATE = ("--fail-if-slower", "10%")
FEW = ("--threads", 1, "--runs", 60)


@pytest.fixture
def save(cli, scripted, tmp_path):
    """Saves a run of the models, in which a run takes `ms` or what that function says."""
    numbers = itertools.count()

    def save(*arguments, ms=1, processes=10, reference_ns=30_000):
        path, jitter = tmp_path / f"r{next(numbers)}.json", itertools.cycle([1, 1.001, 0.999])
        machine = scripted(lambda each: MS * next(jitter) * (ms(each) if callable(ms) else ms))
        machine.reference_ns = lambda: reference_ns
        cli("run", *arguments, "--runs", 100 * processes, "--processes", processes, "--json", path)
        return path

    return save


@pytest.fixture
def other(model):
    return model(DENSE, w=floats(4, 3) + 1)


def errors(ran):
    return " ".join(line for line in ran.err.splitlines() if line.startswith("error: "))


def crash_at_batch_8(process):
    if process.shape[0] == 8:
        raise Crash
    return 1


def test_a_failed_partner_fails_the_gate_and_is_named(cli, save, dense):
    old, new = save(dense, "--batch", "1,8"), save(dense, "--batch", "1,8", ms=crash_at_batch_8)
    ran = cli("compare", old, new, *GATE)
    assert ran.status == 1
    assert f"the partner of {dense} batch=8 failed" in errors(ran)
    assert cli("compare", old, new).status == 0
    assert cli("compare", new, old, *GATE).status == 0  # the candidate mends that row
    assert cli("compare", new, new, *GATE).status == 1


def test_a_missing_partner_fails_the_gate_and_an_extra_row_does_not(cli, save, dense):
    both, one = save(dense, "--batch", "1,8"), save(dense, "--batch", 1)
    ran = cli("compare", both, one, *GATE)
    assert ran.status == 1
    assert "batch=8 is missing" in errors(ran)
    assert cli("compare", one, both, *GATE).status == 0
    assert cli("compare", both, both, one, *GATE).status == 1


def test_a_candidate_with_nothing_measured_fails_the_gate(cli, save, dense):
    old, new = save(dense, "--batch", 8), save(dense, "--batch", 8, ms=crash_at_batch_8)
    cli("compare", old, new, *GATE).assert_refused(1, str(dense), "failed")
    cli("compare", old, save(dense, "--batch", 2), *GATE).assert_refused(1, "is missing")


@pytest.mark.parametrize("processes", [1, 2])
def test_too_few_processes_pass_nothing(cli, save, dense, other, processes):
    old = save(dense, processes=processes)
    ran = cli("compare", old, save(other, ms=51, processes=processes), *GATE)
    assert ran.status == 1
    assert "too few processes" in errors(ran)
    assert "--processes 10" in errors(ran)
    assert cli("compare", old, save(other, ms=1.05, processes=processes), *GATE).status == 1


def test_too_few_processes_cannot_pass_models_either(cli, scripted, dense, other):
    scripted(lambda each: MS * (51 if each.model == str(other) else 1))
    assert cli("compare", dense, other, *FEW, "--processes", 1, *GATE).status == 1
    assert cli("compare", other, dense, *FEW, "--processes", 1, *GATE).status == 1


def test_saved_files_with_enough_processes_get_a_verdict(cli, save, dense, other):
    old = save(dense)
    assert cli("compare", old, save(other, ms=2), *GATE).status == 3
    assert cli("compare", old, save(other, ms=1.02), *GATE).status == 0


def test_rows_pair_by_key_whatever_their_order(save, dense, other):
    def speeds(each):
        return 1 if each.model == str(dense) else 7

    report = compare(save(dense, other, ms=speeds), save(other, dense, ms=speeds))
    assert [each.ratio for each in report.comparisons] == pytest.approx([1, 1])
    assert "loose_pairing" not in codes(report)


def test_a_looser_pairing_is_stated(save, dense, other):
    for new, field in ((save(other), "model"), (save(dense, "--arena", "off"), "arena")):
        (notice,) = (n for n in compare(save(dense), new).warnings if n.code == "loose_pairing")
        assert f"they differ in {field};" in notice.message


def test_two_checkouts_pair_by_the_names_within_them(save, dense, tmp_path):
    for name in ("old/a", "old/b", "new/a", "new/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(dense, tmp_path / f"{name}.onnx")
    files = [
        save(tmp_path / side, ms=lambda each: 3 if each.model.endswith("b.onnx") else 1)
        for side in ("old", "new")
    ]
    assert [each.ratio for each in compare(*files).comparisons] == pytest.approx([1, 1])


def test_unrelated_rows_of_a_sweep_are_not_paired_by_their_shapes(cli, save, dense, other):
    other = other.rename(other.with_name("unrelated.onnx"))
    old, new = save(dense, "--batch", "1,2"), save(other, "--batch", "1,2", "--arena", "off")
    cli("compare", old, new).assert_refused(2, "is missing")


def test_saved_files_show_a_dropped_output(cli, save, model):
    two = model("g (float[1] x) => (float[1] a, float[1] b) { a = Neg(x) b = Exp(x) }")
    one = model("g (float[1] x) => (float[1] a) { a = Neg(x) }")
    shown = cli("compare", save(two, ms=15), save(one), "--markdown", "-").out
    assert "15.00× faster (" in shown
    assert "), with DIFFERENT answers (incomparable: output 'b' is missing)" in shown


def test_different_answers_fail_their_own_gate(cli, dense, other, model):
    assert cli("compare", dense, dense, *FEW, "--fail-if-different").status == 0
    assert cli("compare", dense, other, *FEW).status == 0
    ran = cli("compare", dense, dense, other, *FEW, "--fail-if-different")
    assert (ran.status, ran.err.count("different answers: ")) == (3, 1)
    assert cli("compare", dense, other, *FEW, "--fail-if-different", "--rtol", 9).status == 0
    random = model("g (float[64] x) => (float[64] y) { y = RandomNormalLike(x) }")
    assert cli("compare", random, random, *FEW, "--fail-if-different").status == 3


def test_answers_cannot_be_gated_between_saved_files(cli, save, dense):
    ran = cli("compare", save(dense), save(dense), "--fail-if-different")
    ran.assert_refused(2, "hold no outputs")


def slow_on_a_tenth(process):
    return 100 if process.runs % 10 == 9 else 1


def test_a_slow_tail_is_warned_of_and_can_be_gated(cli, scripted, dense, other):
    scripted(lambda each: MS * (slow_on_a_tenth(each) if each.model == str(other) else 1))
    flags = dense, other, "--threads", 1, "--runs", 1200, "--processes", 6
    ran = cli("compare", *flags, *GATE)
    assert (ran.status, "10.90× slower" in ran.err, "by mean time" in ran.err) == (3, True, True)
    assert "the p99 is 100.00×; judge the tail with --metric p99" in ran.err
    assert cli("compare", *flags, *GATE, "--metric", "median").status == 0
    ran = cli("compare", *flags, *GATE, "--metric", "p99", "--markdown", "-")
    assert ran.status == 3
    assert "by p99 time, 100.00× slower" in ran.out
    assert "| p50 | p99 |" in ran.out
    (found,) = compare(dense, other, runs=1200, processes=6, metric="mean").comparisons
    assert (found.metric, found.verdict) == ("mean", "slower")
    assert found.ratio == pytest.approx(10.9, rel=0.01)


@pytest.mark.parametrize("processes", [1, 10])
def test_a_slow_tail_shows_between_saved_files(cli, save, dense, other, processes):
    files = save(dense, processes=processes), save(other, ms=slow_on_a_tenth, processes=processes)
    assert "tail_disagrees" in codes(compare(*files).results[1])
    assert cli("compare", *files, *GATE, "--metric", "p99").status == (3 if processes > 1 else 1)


def test_an_even_slowdown_raises_no_warning_of_the_tail(save, dense, other):
    assert "tail_disagrees" not in codes(compare(save(dense), save(other, ms=3)).results[1])


def test_a_metric_that_was_not_measured_fails(cli, save, dense):
    cli("compare", dense, dense, "--metric", "p42").assert_refused(2, "p99")
    cli("compare", save(dense), save(dense), "--metric", "enqueue_ns").assert_refused(2, "--metric")


@pytest.mark.parametrize("metric", ["median", "mean", "p90", *(each.name for each in METRICS)])
def test_every_metric_is_compared_or_refused_before_measuring(cli, scripted, dense, other, metric):
    machine = scripted(lambda _: MS)
    ran = cli("compare", dense, other, "--runs", 600, "--metric", metric, "--json", "-")
    if ran.status:
        ran.assert_refused(2, "--metric")
        assert not machine.blocks
    else:
        assert ran.report["comparisons"][0]["ratio"] == pytest.approx(1)


def test_the_table_shows_the_metric_that_was_judged(cli, scripted, dense, other):
    def run_ns(process):
        machine.cpu_share = 0.25 if process.model == str(other) else 1
        return MS * (2 if process.model == str(other) else 1)

    machine = scripted(run_ns)
    shown = cli("compare", dense, other, *FEW, "--metric", "cpu_ns", "--markdown", "-").out
    assert ("2.00× faster" in shown, "| 500 µs" in shown, "2.00 ms" in shown) == (
        True,
        True,
        False,
    )


def noisy(other, ratio, spread):
    """The other model's processes cycle through fixed speeds, so no stretch of them is lucky."""
    deviations, own = itertools.cycle([2, -2, 1, -1]), {}

    def run_ns(process):
        if process.model != str(other):
            return 5 * MS
        if process.number not in own:
            own[process.number] = math.exp(spread * next(deviations))
        return 5 * MS * ratio * own[process.number]

    return run_ns


def test_a_gate_measures_on_until_it_is_decided(cli, scripted, dense, other):
    scripted(noisy(other, 1.015, 0.015))
    (plain,) = cli("compare", dense, other, "--json", "-").report["comparisons"]
    ran = cli("compare", dense, other, "--fail-if-slower", "2%", "--json", "-")
    (gated,) = ran.report["comparisons"]
    assert (ran.status, ran.report["gate"]["status"]) == (0, "passed")
    assert (gated["pairs"] > plain["pairs"], gated["interval"][1] <= 1.02) == (True, True)


@pytest.mark.parametrize(("effort", "seconds"), [((), 120), (("--duration", 3), 3)])
def test_an_undecided_gate_exits_1_and_says_what_would_settle_it(
    cli, scripted, dense, other, effort, seconds
):
    scripted(noisy(other, 1.02, 0.1))
    ran = cli("compare", dense, other, *effort, "--fail-if-slower", "2%", "--json", "-")
    assert (ran.status, ran.report["gate"]["status"]) == (1, "undecided")
    assert "is not ruled out" in errors(ran) and "settle" in errors(ran)
    timed = min(each["timed_ns"] for each in ran.report["results"])
    assert timed == pytest.approx(seconds * 1e9, rel=0.3)


def test_the_markdown_says_why_the_gate_tripped(cli, scripted, dense, other):
    scripted(noisy(other, 1.047, 0.001))
    ran = cli("compare", dense, other, "--fail-if-slower", "2%", "--markdown", "-")
    assert (ran.status, "slower by more than 2%" in ran.out) == (3, True)


def test_a_difference_within_the_margin_is_too_small_to_matter(cli, scripted, dense, other):
    scripted(noisy(other, 1.004, 0.0001))
    assert "), too small to matter" in cli("compare", dense, other, "--markdown", "-").out
    assert "too small" not in cli("compare", dense, other, "--margin", "0.1%").out


def test_the_medians_ratio_is_not_that_of_the_fastest_runs(scripted, dense, other):
    def run_ns(process):
        is_slowed = process.model == str(other) and process.runs % 4
        return 1000 * (100 + process.runs % 4) * (1.015 if is_slowed else 1)

    scripted(run_ns)
    (found,) = compare(dense, other, duration=0.3).comparisons
    assert (found.verdict, found.ratio) == ("slower", pytest.approx(1.015, abs=0.002))


def test_rows_of_other_models_are_not_paired_by_a_guess(cli, save, dense, model):
    a, b, c = (model(DENSE, w=floats(4, 3) + n) for n in range(3))
    cli("compare", save(dense, a), save(b, c), *GATE).assert_refused(1, "is missing")


def test_several_data_sets_have_one_statistic_under_its_own_name(cli, model, tmp_path):
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = %s }"
    sides = [model(graph % last, w=floats(64, 64)) for last in ("Neg(h)", "MatMul(h, w)")]
    (data := tmp_path / "data").mkdir()
    for rows in (1, 2, 900):
        np.savez(data / f"{rows}.npz", x=floats(rows, 64))
    flags, files = ("--data", data, "--threads", 1, "--runs", 90), []
    for number, side in enumerate(sides):
        files.append(tmp_path / f"{number}.json")
        cli("run", side, *flags, "--json", files[-1])
    for arguments in ((*sides, *flags), files):
        shown = cli("compare", *arguments, "--json", tmp_path / "c.json", "--markdown", "-").out
        report = load_results(tmp_path / "c.json")
        (found,), (one, two) = report.comparisons, report.results
        assert found.metric == "mean"
        assert found.ratio == pytest.approx(two.latency_ns.mean / one.latency_ns.mean)
        assert ("| mean |" in shown, "| p50 |" in shown) == (True, False)
        assert "by mean time" in shown


def test_a_slow_spell_withholds_an_unpaired_verdict(cli, save, dense):
    fast, slow = save(dense), save(dense, ms=1.68, reference_ns=45_000)
    for files in ((fast, slow), (slow, fast)):
        report = compare(*files)
        assert (report.comparisons[0].verdict, report.comparisons[0].unchanged) == (
            "inconclusive",
            True,
        )
        assert "machine_speed_differs" in codes(report)
    assert "any difference is the machine's" in cli("compare", fast, slow, "--markdown", "-").out


def test_a_slow_spell_hides_no_change_in_the_other_direction(save, dense, other):
    (found,) = compare(save(dense, reference_ns=45_000), save(other, ms=1.3)).comparisons
    assert (found.verdict, found.unchanged) == ("slower", False)


def test_a_changed_model_in_a_slow_spell_does_not_pass_the_gate(cli, save, dense, other):
    ran = cli("compare", save(dense), save(other, ms=1.6, reference_ns=45_000), *GATE)
    assert ran.status == 1
    assert "cannot tell it from drift" in errors(ran)


def test_a_busy_machine_withholds_an_unpaired_verdict(save, dense):
    quiet, busy = save(dense), save(dense, ms=2)
    assert compare(quiet, busy).comparisons[0].verdict == "slower"
    saved = json.loads(busy.read_bytes())
    saved["results"][0] |= {"other_cores": 1, "warnings": [{"code": "machine_busy", "message": ""}]}
    busy.write_text(json.dumps(saved))
    assert compare(quiet, busy).comparisons[0].verdict == "inconclusive"


def test_a_run_in_a_slow_spell_says_so_and_is_not_called_precise(
    scripted, dense, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path / "cache"))
    machine, found = scripted(lambda _: 10 * MS), []
    for reference_ns in (30_000, 31_000, 60_000, 30_000):
        machine.reference_ns = lambda ns=reference_ns: ns
        (result,) = run(dense, threads=1).results
        assert {process.reference_ns for process in result.processes} == {reference_ns}
        found.append((result.stop_reason, "slow_spell" in codes(result)))
    assert found == [("precise", False), ("precise", False), ("budget", True), ("precise", False)]


@pytest.mark.parametrize("engine", ["native", "python"])
def test_every_process_times_the_reference_workload(run_one, dense, engine):
    result = run_one(dense, runs=4, processes=2, engine=engine)
    assert [process.reference_ns > 1000 for process in result.processes] == [True, True]


@pytest.mark.parametrize("speeds", [(1, 1.001), (1, 3, 9)])
def test_too_few_processes_give_no_impossible_figure(cli, save, dense, speeds):
    def uneven(each):
        return speeds[each.number % len(speeds)]

    path = save(dense, ms=uneven, processes=len(speeds))
    (result,) = load_results(path).results
    assert (result.median_precision, result.metrics["cpu_ns"].interval) == (None, None)
    saved = json.loads(path.read_bytes())
    saved["results"][0]["median_precision"] = 35.456  # as the first release saved it
    path.write_text(json.dumps(saved))
    assert "too few processes for an interval" in cli("report", path).out
    assert "3545" not in cli("report", path, "--html", "-").out.partition("<script")[0]


def test_no_more_cores_are_used_than_there_are_threads(scripted, dense):
    scripted(lambda _: MS).cpu_share = 3
    (result,) = run(dense, threads=1, runs=10).results
    assert (result.cpu_cores, result.metrics["cpu_ns"].value) == (1, pytest.approx(MS))
