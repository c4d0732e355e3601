"""What the default output says, and what it leaves out."""

import json
import re

import pytest
from msgspec.structs import replace

import ortbench_native
from ortbench_native.report.labels import case_names
from ortbench_native.report.sections.verdicts import ratio_text
from support import QUICK, ROOT, tune

SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize(
    ("ratio", "interval", "text"),
    [
        (0.625, (0.568, 0.685), "1.60× faster (1.45 to 1.77)"),
        (1.5, (1.4, 1.6), "1.50× slower (1.40 to 1.60)"),
        (0.98, (0.95, 1.02), "1.020× faster (0.980 to 1.053)"),
    ],
)
def test_a_ratio_and_its_interval_are_in_the_same_terms(ratio, interval, text):
    assert ratio_text(ratio, interval) == text


@pytest.mark.parametrize("flags", [[], ["--details"], ["--markdown", "-"]])
def test_a_comparison_gives_its_ratio_in_one_form(cli, scripted, dense, flags):
    scripted(lambda process: 1e6 if process.opened.integer("threads") == 1 else 625_000)
    out = cli("compare", dense, "--threads", "1,2", "--duration", 1, *flags).out
    assert "1.60× faster (1.6" in out.splitlines()[0] and "0.625" not in out


def test_a_comparison_of_settings_names_the_model_and_the_answers(cli, dense):
    first = cli("compare", dense, "--arena", "on,off", *QUICK).out.splitlines()[0]
    assert first.startswith(f"On {dense}, arena=off against arena=on")
    assert "identical answers" in first


def test_saved_results_say_that_the_answers_were_not_compared(cli):
    file = SAMPLES / "format-1-run.json"
    assert "the answers were not compared" in cli("compare", file, file).out


def test_a_gates_outcome_comes_first(cli, dense):
    ran = cli("compare", dense, "--arena", "on,off", "--fail-if-different", *QUICK)
    assert ran.out.startswith("The gate passes. ")


def test_four_samples_have_no_tail_and_no_histogram(cli, dense):
    out = cli("run", dense, "--runs", 4, "--details").out
    assert "p50" in out and "p99" not in out and "█" not in out


def test_a_sweep_names_each_models_best_setting(cli, scripted, dense, chain):
    scripted(lambda process: 1e6 * process.opened.integer("threads"))
    lines = cli("run", dense, chain(2), "--threads", "2,1", "--duration", 1).out.splitlines()
    for line in lines[1:3]:
        assert re.search(r"onnx is fastest with threads=1: 1.00 ms.* 2.00 ms with threads=2", line)


def test_the_cpu_is_not_named_by_a_gpus_settings():
    (cpu,) = ortbench_native.load_results(SAMPLES / "format-1-bfb3f3f-provider.json").results
    cpu = replace(cpu, settings=type(cpu.settings)())
    settings = replace(cpu.settings, provider="cuda", tensors="copied", provider_options={"a": "1"})
    names = case_names([cpu, replace(cpu, settings=settings)])
    assert names == ["provider=cpu", "provider=cuda provider-options=a=1"]


def test_a_baseline_without_a_size_is_labelled_default(cli, dense):
    out = cli("compare", dense, "--vs", "--batch 2", *QUICK).out
    assert "batch=2 against batch=default" in out and not re.search("^- ", out, re.M)


def test_a_replays_time_is_labelled_as_that_of_all_calls(cli):
    out = cli("report", SAMPLES / "format-1-bfb3f3f-replay.json", "--details").out
    assert "all calls" in out and "mean time" not in out


def test_a_given_text_is_not_called_generated(cli, tmp_path):
    report = json.loads((SAMPLES / "format-1-bfb3f3f-generate.json").read_bytes())
    for row in report["results"]:
        row["workload"]["generation"]["text"] = "Hello"
    (tmp_path / "r.json").write_text(json.dumps(report))
    out = cli("report", tmp_path / "r.json").out
    assert "from --text" in out and "generated values" not in out


@pytest.mark.slow
def test_tune_does_not_race_the_default_thread_count_or_print_idle_code(cli, dense, tmp_path):
    ran, report, winner = tune(cli, dense, tmp_path, "--cores", 0, "--budget", 8)
    assert {row["settings"]["threads"] for row in report["results"]} == {0}
    assert ("import onnxruntime" in ran.out) == (winner["id"] != report["tuning"]["default"])


def test_tune_explains_why_its_stages_times_differ(cli):
    brief, whole = (
        cli("report", SAMPLES / "format-1-tune.json", *x).out for x in ([], ["--details"])
    )
    assert "searched" not in brief and "a machine's speed drifts" in whole
