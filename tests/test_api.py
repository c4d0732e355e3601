"""The Python API as a notebook and a test suite use it."""

import json
import runpy
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ortbench_native as bench
from manual import blocks
from support import ROOT
from tiny_models import DENSE, build, floats

NOTEBOOK, PYTEST = (block for _, block in blocks(ROOT / "docs/python.md"))
WEIGHTS = floats(4, 3)


def test_the_notebook_example_shows_html_and_gives_rows(tmp_path):
    script = """if True:
        import json, sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        outcome = shell.run_cell(sys.stdin.read())
        outcome.raise_error()
        shown = shell.display_formatter.format(outcome.result)[0]
        json.dump(shown | {"threads": list(shell.user_ns["table"].threads)}, open("shown", "w"))
    """
    subprocess.run(
        [sys.executable, "-c", script], input=NOTEBOOK.encode(), cwd=tmp_path, check=True
    )
    shown = json.loads((tmp_path / "shown").read_text())
    assert (shown["threads"], "p50" in shown["text/plain"]) == ([1, 2], True)
    assert "<table" in shown["text/html"] and "<script" not in shown["text/html"]
    assert b"<h1>" in (tmp_path / "sigmoid.html").read_bytes()


@pytest.mark.slow
def test_the_pytest_example_passes_and_regressions_fail(tmp_path, chain, model):
    other = model("g (float[64, 64] v0) => (float[64, 64] v4) { v4 = Neg(v0) }")
    cases = f"""
def test_slower(assert_no_regression):
    models = {str(chain(4))!r}, {str(chain(40))!r}
    assert_no_regression(*models, same_answers=False, duration=0.2, processes=6)

def test_other_answers(assert_no_regression):
    assert_no_regression({str(chain(4))!r}, {str(other)!r}, runs=20)
"""
    (tmp_path / "test_models.py").write_text(PYTEST + cases)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2 failed, 1 passed" in done.stdout
    assert (
        "regression: slower by more than 2%" in done.stdout and "different answers" in done.stdout
    )


def test_the_fixture_costs_other_projects_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test():\n"
        "    ours = {name for name in sys.modules if name.startswith('ortbench_native')}\n"
        "    assert ours == {'ortbench_native', 'ortbench_native.pytest_plugin'}\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)


def test_a_proto_its_bytes_and_its_file_are_one_model(dense):
    proto = onnx.load(dense)
    report = bench.compare(dense, proto, proto.SerializeToString(), bytes(dense), runs=3)
    assert len({each.model_sha256 for each in report.results}) == 1
    assert [each.outputs.status for each in report.comparisons] == ["identical"] * 3


def test_arrays_are_data_with_expected_outputs():
    proto, rows = build(DENSE, w=WEIGHTS), [floats(n, 4) for n in (1, 6)]
    (right,) = bench.run(proto, data=[{"x": x, "y": x @ WEIGHTS} for x in rows], runs=4).results
    (wrong,) = bench.run(proto, data={"x": rows[0], "y": floats(1, 3)}, runs=4).results
    assert (right.verified, right.data_sets, "does not match" in wrong.error) == (True, 2, True)
    text = build("g (string[n] file) => (string[n] y) { y = Identity(file) }")
    words = [{"file": np.array(["é", "b"], object)}]
    assert bench.run(text, data=words, runs=1).results[0].inputs[0].shape == (2,)


def test_every_command_is_a_function(dense, chain, scripted, tmp_path):
    (generated,) = bench.generate("example:decoder", prompt=4, tokens=3, runs=1).results
    assert len(generated.generated_ids) == 3
    assert bench.profile(dense, threads=1, runs=5).profiles[0].nodes[0].operator == "MatMul"
    scripted(lambda process: 1e8 * (0.5 if process.opened.integer("threads") == 1 else 1))
    assert "Use threads=1" in str(bench.tune(dense))
    (missed,) = (report := bench.run(dense, bound="p50=1ms", runs=3, label="v1")).results
    assert (missed.keeps_bound, report.environment.label) == (False, "v1")
    builds = [tmp_path / f"{n}.so" for n in range(2)]
    for path in builds:
        path.touch()
    assert "No change" in str(bench.bisect(dense, runtime=builds))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda m: bench.run(m, inter_threads=2),
            "`inter_threads` has no effect without `execution_mode`",
        ),
        (lambda m: bench.run(m, threads="many"), "`threads`: needs a whole number"),
        (lambda m: bench.run(m, bound="soon"), "`bound`: needs a percentile"),
        (lambda m: bench.run(m, data=[1]), "`data` needs a path, or a list of dicts"),
        (lambda m: bench.run(3), "a path, a ModelProto or bytes, not int"),
        (lambda m: bench.generate(m, tokens=0), "`tokens`"),
        (lambda m: bench.tune(m, runs=3), "no `runs`"),
        (lambda m: bench.tune(m, budget=-1), "`budget`"),
    ],
)
def test_errors_name_the_keyword(dense, call, words):
    with pytest.raises(bench.BenchmarkError) as raised:
        call(dense)
    assert words in str(raised.value) and "--" not in str(raised.value)


def test_a_report_saves_in_any_format_and_damages_nothing(dense, tmp_path, cli):
    report = bench.run(dense, runs=3)
    for suffix, flag in {"json": "json", "csv": "csv", "md": "markdown"}.items():
        report.save(path := tmp_path / f"r.{suffix}")
        assert path.read_text() == cli("report", tmp_path / "r.json", f"--{flag}", "-").out
    report.save(tmp_path / "b.txt", "bencher")
    assert list(json.loads((tmp_path / "b.txt").read_bytes())) == [str(dense)]
    for path, name in ((dense, "csv"), (tmp_path / "r.json", "html"), (tmp_path / "r.xls", None)):
        with pytest.raises(bench.BenchmarkError):
            report.save(path, name)


def test_names_stay_text_in_a_notebook(model):
    proto = build(DENSE, w=WEIGHTS)
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "<img src=x>"
    assert "<img" not in bench.run(proto, runs=1)._repr_html_()


def test_the_typed_keywords_are_the_schemas():
    script = runpy.run_path(str(ROOT / "docs/update_keywords.py"))
    assert script["MODULE"].read_text("utf-8") == script["updated_module"](), "run 'make docs'"
