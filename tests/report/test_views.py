"""Formats, views and metrics are each added in one place, and show up everywhere."""

import csv
import io
import subprocess
import sys

import pytest
from msgspec.structs import replace

import ortbench_native
from ortbench_native.core.case import Case, Settings, Workload
from ortbench_native.core.metrics import METRICS, Metric
from ortbench_native.report import terminal
from ortbench_native.report.document import Table
from ortbench_native.report.formats import csv as csv_format
from ortbench_native.report.formats import html as html_format
from ortbench_native.report.sections.results import planned
from ortbench_native.report.views import View
from ortbench_native.results.records import MetricValue
from ortbench_native.studies.tune.snippets import cpp_snippet, python_snippet
from ortbench_native.studies.views import view_of
from support import ROOT

SAMPLES = ROOT / "tests" / "samples"
MEASURED = {
    "cpu_ns": MetricValue(value=2e6, unit="ns", interval=(1.9e6, 2.1e6)),
    "enqueue_ns": MetricValue(value=5e4, unit="ns", interval=(4.9e4, 5.1e4)),
    "charge_c": MetricValue(value=0.25, unit="C"),
}


def sample(kind, **changes):
    report = ortbench_native.load_results(SAMPLES / f"format-1-{kind}.json")
    return replace(report, results=tuple(replace(each, **changes) for each in report.results))


def shown(parts):
    stream = io.StringIO()
    terminal.show(parts, stream)
    return stream.getvalue()


def text_of(report):
    return shown(view_of(report).parts())


def rows_of(report):
    return list(csv.DictReader(io.StringIO(csv_format.render(view_of(report)).decode())))


def test_a_results_detail_shows_every_metric():
    lines = [
        " ".join(line.split()) for line in text_of(sample("run", metrics=MEASURED)).split("\n")
    ]
    assert "CPU time per run 2.00 ms (95% interval 1.90 ms to 2.10 ms)" in lines
    assert "charge_c 0.25 C" in lines


@pytest.mark.parametrize("kind", ["load", "compare", "conv", "tune", "overhead"])
def test_a_metric_is_a_column(kind):
    text = text_of(sample(kind, metrics=MEASURED))
    assert all(word in text for word in ("Enqueue time", "50.0 µs ± 2.0%", "charge_c", "0.25 C"))
    assert ("CPU time per run" in text) == (kind == "compare")


def test_metrics_reach_the_page_and_the_csv():
    report = sample("load", metrics=MEASURED)
    assert "2.00 ms ± 5.0%" in html_format.render(view_of(report)).decode()
    row = rows_of(report)[0]
    assert [float(row[name]) for name in MEASURED] == [2e6, 5e4, 0.25]


def test_a_new_metric_gets_a_csv_column(monkeypatch):
    monkeypatch.setattr(csv_format, "METRICS", (Metric("new", "New", "ns", len), *METRICS))
    assert "new" in rows_of(sample("run"))[0]


def test_a_comparison_names_its_metric():
    report = sample("compare", metrics=MEASURED)
    report = replace(report, comparisons=(replace(report.comparisons[0], metric="enqueue_ns"),))
    assert "threads=1: by enqueue time, " in view_of(report).headline()
    assert "Enqueue time" in text_of(report) and "p50" not in text_of(report)


def test_a_new_suite_gets_the_plain_view_with_its_tags():
    report = sample("load")
    results = [
        replace(each, workload=replace(each.workload, tags={"stage": stage}))
        for each, stage in zip(report.results, ("first", "second"), strict=True)
    ]
    report = replace(report, kind="new suite", results=tuple(results))
    (table,) = (part for part in view_of(report).parts() if isinstance(part, Table))
    assert [row[1] for row in (table.header, *table.rows)] == ["stage", "first", "second"]
    assert [row["tags"] for row in rows_of(report)] == ["stage=first", "stage=second"]
    cases = [Case(Workload(model="a", tags={"stage": "first"})), Case(Workload(model="b"))]
    assert shown(planned(cases)).split()[-4:] == ["a", "first", "b", "-"]


@pytest.mark.parametrize("kind", ["inspect", "../report", "a.b", ""])
def test_a_kind_without_a_view_gets_the_plain_one(kind):
    assert type(view_of(replace(sample("run"), kind=kind))) is View


def test_a_comparison_of_a_suites_saved_files_keeps_its_chart_and_columns():
    report = replace(sample("conv"), kind="compare")
    assert b"Convolutions on a roofline" in html_format.render(view_of(report))
    assert rows_of(report) == rows_of(sample("conv"))


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("format-*.json")), ids=lambda path: path.stem)
def test_a_pipe_gets_the_text_that_rich_would_write(path, monkeypatch):
    wide = Table(("模型", "é", "n"), [("模型.onnx", "e\u0301", "1"), ("x\t", "", "")], 2)
    parts = [*view_of(ortbench_native.load_results(path)).parts(), wide]
    plain = shown(parts)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # rich still does the layout, but adds no colour
    assert shown(parts) == plain


def imported_by(*words):
    script = (
        "import sys\nfrom ortbench_native.__main__ import main\n"
        "try: main(sys.argv[1:])\nfinally: print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
    return {name.removeprefix("ortbench_native.") for name in output.split("\n")[-2].split()}


def test_only_what_is_shown_is_imported():
    assert not imported_by("run", "--help") & {"numpy", "onnx", "psutil"}
    modules = imported_by("report", SAMPLES / "format-1-run.json")
    assert not modules & {"jinja2", "studies.profile", "quality.pairing"}
    folders = "report.sections.", "report.formats.", "report.html."
    loaded = {name for name in modules if name.startswith(folders)}
    assert "report.sections.brief" in loaded
    assert not {name.rpartition(".")[2] for name in loaded} & {"compare", "html", "csv", "plotting"}


FIXED = Settings(free_dims={"batch": 2}, free_denotations={"DATA_BATCH": 3}, run_config={"a": "b"})


def test_the_python_snippet_fixes_dimensions_and_sets_run_config(dense):
    check = "print(session.get_inputs()[0].shape, run_options.get_run_config_entry('a'))"
    script = f"model_path = {str(dense)!r}\n{python_snippet(FIXED)}\n{check}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[2, 4] b"


def test_the_cpp_snippet_for_them_compiles(official_headers):
    body = cpp_snippet(FIXED)
    assert all(word in body for word in ('"batch", 2', '"DATA_BATCH", 3', '"a", "b"'))
    source = (
        f"#include <onnxruntime_cxx_api.h>\nvoid f(Ort::Env& env, char* model_path) {{\n{body}\n}}"
    )
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{official_headers}", "-xc++", "-"]
    subprocess.run(command, input=source.encode(), check=True)
