"""`tune`: its search, its budget and the code that it prints."""

import re
import subprocess
import sys

import pytest

from ortbench_native.core.case import Settings
from ortbench_native.studies.tune import candidates
from ortbench_native.studies.tune.snippets import cpp_snippet, python_snippet
from support import tune

EVERYTHING = Settings(
    threads=3, inter_threads=2, execution_mode="parallel", optimization="basic", arena=False,
    memory_pattern=False, spinning=False, config={"a": 'quote " and \\'}, streams=2,
)  # fmt: skip


def has_defaults(process):
    opened = process.opened
    return (
        (opened.integer("threads"), opened.integer("parallel"), process.streams) == (0, 0, 1)
        and opened.integer("arena")
        and opened.integer("memory_pattern")
        and (opened.text("optimization"), process.config) == ("all", {})
    )


@pytest.mark.details
def test_tune_combines_gains_drops_losers_and_prints_code_that_runs(cli, dense, scripted, tmp_path):
    def latency(process):
        number, level = process.opened.integer, process.opened.text("optimization")
        gains = [number("threads") == 1, not number("arena"), level == "extended"]
        return 1e8 * 0.9 ** sum(gains) * (2 if number("parallel") else 1)

    scripted(latency)
    ran, report, winner = tune(cli, dense, tmp_path)
    chosen = [winner["settings"][name] for name in ("threads", "arena", "optimization")]
    assert (chosen, winner["stop_reason"]) == ([1, False, "extended"], "confirmation")
    assert report["comparisons"][0]["ratio"] == pytest.approx(0.729)
    (loser,) = [r for r in report["results"] if r["settings"]["execution_mode"] == "parallel"]
    assert (loser["stop_reason"], len(loser["processes"])) == ("dropped", 1)
    snippet = re.search(r"import onnxruntime.*?\)\n\n(?=Ort::)", ran.out, re.S)[0]
    check = "assert session.get_session_options().intra_op_num_threads == 1"
    script = f"import sys\nmodel_path = sys.argv[1]\n{snippet}{check}"
    subprocess.run([sys.executable, "-c", script, dense], check=True)


def test_tune_says_when_the_defaults_are_as_good(cli, dense, scripted, tmp_path):
    scripted(lambda process: 1e8 if has_defaults(process) else 1.5e8)
    ran, report, winner = tune(cli, dense, tmp_path)
    assert winner["id"] == report["tuning"]["default"]
    assert "defaults are as good" in ran.out


@pytest.mark.parametrize(("bound", "batch", "status"), [("p99=20ms", 8, 0), ("p99=1ms", 1, 3)])
def test_tune_keeps_to_a_bound(cli, dense, scripted, tmp_path, bound, batch, status):
    scripted(lambda process: (8e6 + 1e6 * process.shape[0]) * (1 if has_defaults(process) else 3))
    ran, report, winner = tune(cli, dense, tmp_path, "--bound", bound, "--batch", "1,8,32")
    assert (ran.status, winner["batch"], report["tuning"]["meets_bound"]) == (
        status,
        batch,
        not status,
    )


@pytest.mark.details
def test_tune_on_real_times(cli, tmp_path):
    ran = cli("tune", "example:encoder", "--budget", 4, "--objective", "throughput")
    assert ran.status == 0
    assert "confirmed" in ran.out
    assert "CPU time per item" in ran.out


def test_the_search_keeps_to_the_cores_and_to_the_user_s_settings():
    _, *tried = candidates.parallelisms(Settings(), 6, with_streams=True)
    assert {each.threads for each in tried if each.streams == 1} == {1, 2, 4, 6}
    assert max(each.threads - 1 + each.streams for each in tried) == 6
    assert not any("arena" in change for change in candidates.single_changes(Settings(), ["arena"]))


def test_the_python_snippet_sets_everything(dense):
    check = """
o = session.get_session_options()
assert (o.intra_op_num_threads, o.inter_op_num_threads) == (3, 2)
assert o.execution_mode == ort.ExecutionMode.ORT_PARALLEL and not o.enable_cpu_mem_arena
assert o.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
assert o.get_session_config_entry("session.intra_op.allow_spinning") == "0"
"""
    script = f"import sys\nmodel_path = sys.argv[1]\n{python_snippet(EVERYTHING)}{check}"
    subprocess.run([sys.executable, "-c", script, dense], check=True)


def test_the_cpp_snippet_compiles(official_headers):
    source = (
        "#include <onnxruntime_cxx_api.h>\n"
        f"void f(Ort::Env& env, const char* model_path) {{\n{cpp_snippet(EVERYTHING)}\n}}"
    )
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{official_headers}", "-xc++", "-"]
    subprocess.run(command, input=source.encode(), check=True)


def test_a_budget_that_cannot_be_kept_is_refused_at_the_start(cli, chain):
    cli("tune", chain(100), "--budget", 0.01).assert_refused(2, "the shortest search", "--budget")
