import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from ortbench_native import load_results
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.engines.onnxruntime import releases
from ortbench_native.results.records import Profile, ProfiledNode
from ortbench_native.studies.bisect import search
from ortbench_native.studies.repository import has_uncommitted_changes
from tiny_models import DENSE, build, floats

BRIEF = "--threads", 1, "--duration", 0.1, "--processes", 5


@pytest.fixture
def builds(tmp_path, monkeypatch, scripted):
    """Runtimes that are only names, whose times in milliseconds are given. None cannot load."""

    def unprofiled(*_):
        raise BenchmarkError("it has no profiler")

    def make(*times):
        paths = [tmp_path / f"build{n}.so" for n in range(len(times))]
        for path in paths:
            path.touch()

        def latency(process):
            if (ms := times[paths.index(Path(process.library))]) is None:
                raise ValueError("Unsupported model IR version")
            return ms * 1e6

        scripted(latency)
        monkeypatch.setattr(search, "trace_sides", unprofiled)
        return "--runtime", ",".join(path.name for path in paths)

    monkeypatch.chdir(tmp_path)
    return make


def steps(report):
    return [(each["before"], each["after"], round(each["ratio"], 2)) for each in report["changes"]]


def test_every_change_is_found_even_if_it_was_undone(cli, dense, builds):
    runtimes = builds(1, 1, 2, 2, 1, 1, 1, 1, 1.5, 1.52, 1.5, 1.5, 1.5, 1.5, 1.5, 0.75)
    ran = cli("bisect", dense, *runtimes, "--json", "-")
    assert ran.status == 0
    assert steps(ran.report) == [
        (f"build{n}.so", f"build{n + 1}.so", ratio)
        for n, ratio in ((1, 2), (3, 0.5), (7, 1.5), (14, 0.5))
    ]
    rows = {row["id"]: row for row in ran.report["results"]}
    assert {rows[each["candidate"]]["stop_reason"] for each in ran.report["changes"]} == {
        "confirmation"
    }


def test_no_change_is_said_and_small_steps_add_up(cli, dense, builds):
    assert "No change of 5% or more" in (out := cli("bisect", dense, *builds(1, 1.02, 1)).out)
    assert "add up" not in out
    creeping = cli("bisect", dense, *builds(1, 1.03, 1.06, 1.09, 1.12))
    assert "smaller steps add up to 1.12× slower" in creeping.out


def test_versions_that_fail_are_bridged(cli, dense, builds):
    ran = cli("bisect", dense, *builds(None, 1, 1, 1, 1, 1, 1, None, None, 3), "--json", "-")
    assert (ran.status, steps(ran.report)) == (1, [("build6.so", "build9.so", 3)])
    assert "fewer than two" in cli("bisect", dense, *builds(None, 1, None)).err


def matmul_profile(ms, error_ms):
    node = ProfiledNode(name="n", is_named=True, operator="MatMul", provider="", calls=1,
                        ns=ms * 1e6, error_ns=error_ms * 1e6)  # fmt: skip
    shown = {"slowdown": 1, "slowdown_interval": None, "outside_ns": 0, "nodes": (node,)}
    return Profile(result="", runs=6, processes=6, **shown), []


@pytest.mark.parametrize("times", [(1, 2), (2, 1)])
@pytest.mark.parametrize(
    ("moves", "errors_ms", "words"),
    [
        (True, [0.5, 0.5, 0.01], ", in MatMul"),
        (False, [0.01], "work between kernels"),
        (True, [0.5] * 3, "the profiles were too noisy"),
        (False, [0.5] * 3, "the profiles were too noisy"),
    ],
)
def test_only_a_clear_profile_says_where_a_change_lies(
    cli, dense, builds, monkeypatch, times, moves, errors_ms, words
):
    runtimes, kernels_ms = builds(*times), times if moves else times[:1] * 2
    attempts = [[matmul_profile(ms, error) for ms in kernels_ms] for error in errors_ms]
    monkeypatch.setattr(search, "trace_sides", lambda *_: attempts.pop(0))
    ran = cli("bisect", dense, *runtimes)
    said = " ".join((ran.out + ran.err).split())
    claims = ", in MatMul", "work between kernels", "the profiles were too noisy"
    assert ([claim for claim in claims if claim in said], attempts) == ([words], [])


def test_resuming_measures_nothing_again(cli, dense, builds, tmp_path):
    command = "bisect", dense, *builds(None, 1, 2, 2), "--json", "b.json", "--resume"
    first, saved = cli(*command), load_results("b.json")
    assert (cli(*command).out, load_results("b.json").results) == (first.out, saved.results)
    assert cli("report", "b.json").out == cli(*command).out


@pytest.fixture
def repository(tmp_path, monkeypatch):
    def git(*words):
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.org"
        return subprocess.check_output(["git", *identity, *words], text=True).strip()

    def commit(path, products, extra="Relu", **saving):
        nodes = "".join(f"v{n + 1} = MatMul(v{n}, w)\n" for n in range(products))
        graph = f"g (float[96, 96] v0) => (float[96, 96] y) {{ {nodes} y = {extra}(v{products}) }}"
        onnx.save(build(graph, w=floats(96, 96) / 48), path, **saving)
        git("add", "--all")
        git("commit", "-qm", "change")
        return git("rev-parse", "--short", "HEAD")

    (tmp_path / "my [repo]" / "models").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "my [repo]")
    git("init", "-q")
    return git, commit


@pytest.mark.slow
def test_commits_of_a_renamed_model_name_the_operator_and_leave_the_tree(cli, repository, tmp_path):
    git, commit = repository
    first = commit("old.onnx", 4)
    git("commit", "--allow-empty", "-qm", "nothing of the model")
    Path("old.onnx").rename("models/m.onnx")
    moved, slow = commit("models/m.onnx", 4), commit("models/m.onnx", 16)
    Path("models/m.onnx").write_bytes(b"my unsaved work")
    outputs = "--markdown", tmp_path / "b.md", "--html", tmp_path / "b.html"
    flags = "--git", f"{first}..", "--margin", "60%", *BRIEF, *outputs, "--json", "-"
    ran = cli("bisect", "models/m.onnx", *flags)
    commits = dict.fromkeys(row["workload"]["tags"]["commit"] for row in ran.report["results"])
    assert (ran.status, list(commits)) == (0, [first, moved, slow])
    (change,) = ran.report["changes"]
    assert (change["after"], change["operators"][0]["operator"]) == (slow, "MatMul")
    assert re.search(
        rf"slower \(.+\) at commit {slow} .* in MatMul", (tmp_path / "b.md").read_text()
    )
    assert git("status", "--porcelain") == "M models/m.onnx"
    assert Path("models/m.onnx").read_bytes() == b"my unsaved work"
    assert ran.report["environment"]["commit"].startswith(slow)
    assert ran.report["environment"]["has_uncommitted_changes"]


def test_external_data_comes_from_the_same_commit(cli, repository):
    git, commit = repository
    first = commit("m.onnx", 1, save_as_external_data=True, location="w.bin")
    Path("w.bin").write_bytes(bytes(os.path.getsize("w.bin")))  # noqa: PTH202
    git("commit", "-qam", "other weights")
    assert "2 cases" in cli("bisect", "m.onnx", "--git", f"{first}..HEAD", "--dry-run").out
    ran = cli("compare", f"git:{first}:m.onnx", "git:HEAD:m.onnx", "--runs", 3, "--json", "-")
    assert ran.report["comparisons"][0]["outputs"]["status"] == "different"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "give one range"),
        (["--runtime", "1.20.1"], "give one range"),
        (["--git", "HEAD"], "a range such as"),
        (["--git", "nowhere..HEAD"], "no commit 'nowhere'"),
        (["--git=--output=x..HEAD"], "no commit"),
        (["--git", "HEAD..HEAD"], "nothing to compare"),
        (["--git", "HEAD..HEAD~1"], "older commit first"),
        (["--git", "HEAD~1..", "--threads", "1,2"], "one value"),
        (["--runtime", "1.9..1.22"], "too old"),
        (["--runtime", "one..two"], "no version"),
    ],
)
def test_wrong_ranges(cli, repository, flags, words):
    _, commit = repository
    commit("m.onnx", 1), commit("m.onnx", 2)
    cli("bisect", "m.onnx", *flags).assert_refused(2, words)


def test_a_file_outside_any_repository(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    onnx.save(build(DENSE, w=floats(4, 3)), tmp_path / "m.onnx")
    cli("bisect", tmp_path / "m.onnx", "--git", "a..b").assert_refused(2, "in no git repository")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shutil.which("git") is None
    cli("bisect", tmp_path / "m.onnx", "--git", "a..b").assert_refused(2, "git was not found")


@pytest.mark.parametrize(
    ("ends", "found"),
    [
        (("1.20.1", ""), "1.20.1 1.21.0 1.21.1 1.22.0 1.100.0"),
        (("", "1.21"), "1.20.0 1.20.1 1.21.0 1.21.1"),
        (("1.21", "1.22.0"), "1.21.0 1.21.1 1.22.0"),
    ],
)
def test_a_range_holds_both_its_ends(monkeypatch, ends, found):
    listed = ["1.100.0", "1.22.0", "1.22.0rc1", "1.21.1", "1.21.0", "1.20.1", "1.20.0", "1.19.2"]
    monkeypatch.setattr(releases, "_published", lambda *_: listed)
    assert releases.releases_between(*ends) == found.split()


@pytest.mark.network
def test_real_releases_are_measured_in_order(cli, dense, oldest_runtime):
    ran = cli("bisect", dense, "--runtime", f"{oldest_runtime}..1.21.0", *BRIEF, "--json", "-")
    versions = [row["runtime"]["version"] for row in ran.report["results"]]
    assert (ran.status, versions) == (0, ["1.20.1", "1.21.0"] * 2)


@pytest.mark.parametrize(
    ("python_ratio", "words"),
    [(1, "affects the C library, and not the Python package"), (2, "affects both")],
)
@pytest.mark.parametrize("command", ["bisect", "compare"])
def test_a_change_between_releases_is_checked_in_both_binaries(
    cli, dense, scripted, monkeypatch, tmp_path, command, python_ratio, words
):
    def unpacked(version, *_):
        (folder := tmp_path / version / "onnxruntime/capi").mkdir(parents=True, exist_ok=True)
        for name in ("libonnxruntime.so", "onnxruntime_pybind11_state.so"):
            (folder / name).write_text(version)
        return tmp_path / version

    def run_ns(process):
        ratio = 2 if process.engine == "native" else python_ratio
        return 1e6 * (ratio if "1.26.0" in process.library else 1)

    monkeypatch.setattr(releases, "unpacked_release", unpacked)
    monkeypatch.setattr(search, "trace_sides", lambda *_: [matmul_profile(1, 0.01)] * 2)
    scripted(run_ns)
    assert words in " ".join(cli(command, dense, "--runtime", "1.25.1,1.26.0").out.split())


def test_a_git_that_is_too_slow_is_not_taken_for_a_clean_tree(monkeypatch, repository):
    repository[1]("m.onnx", 1)
    assert has_uncommitted_changes() is False
    monkeypatch.setattr("ortbench_native.studies.repository._PATIENCE_S", 1e-6)
    assert has_uncommitted_changes() is None
