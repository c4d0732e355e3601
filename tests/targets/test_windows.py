"""The cross-built product under Wine, with ONNX Runtime's real Windows wheel."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ortbench_native import _core
from ortbench_native.targets.cores import cores_for
from support import ROOT, Ran, need
from tiny_models import DENSE, build, floats

LAB = ROOT / "build/windows"
MODEL = "mes modèles/dense é.onnx"
NATIVE = "ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n;winedbg.exe=d"


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    need(
        (LAB / "built").exists(), "run 'tests/lab/build_windows.sh build/windows .venv/bin/python'"
    )
    folder = tmp_path_factory.mktemp("wine") / "Données de l'été"
    package = shutil.copytree(ROOT / "src/python/ortbench_native", folder / "ortbench_native")
    for built in ("_core.pyd", "project/ortbench-runner.exe"):
        shutil.copy(LAB / "build" / built, package)
    shutil.copy(Path(_core.__file__).with_name("plotly.min.js"), package)
    shutil.copy(LAB / "build/crash.dll", folder)
    (folder / MODEL).parent.mkdir()
    (folder / MODEL).write_bytes(build(DENSE, w=floats(4, 3)).SerializeToString())
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    variables |= {"WINEPREFIX": str(LAB / "prefix"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    variables |= {"WINEDLLOVERRIDES": NATIVE, "ORTBENCH_CACHE": "mémoire cache"}

    def ortbench(*words):
        command = ["wine", LAB / "python/python.exe", "-m", "ortbench_native", *map(str, words)]
        done = subprocess.run(
            command, cwd=folder, env=variables, input=b"", capture_output=True, timeout=240
        )
        texts = (each.decode(errors="replace") for each in (done.stdout, done.stderr))
        return Ran(done.returncode, *texts)

    # The server would otherwise inherit each command's pipes, and hold them open after its end.
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": variables}
    subprocess.run(["wineserver", "--persistent"], **quiet)
    subprocess.run(["wineboot"], **quiet)
    ortbench.folder = folder
    yield ortbench
    subprocess.run(["wineserver", "--kill"], env=variables)


def succeeded(ran):
    assert ran.status == 0, ran.err
    return ran.report


def test_run_with_every_kind_of_file(windows):
    ran = windows("run", MODEL, "--runs", 40, "--json", "résultat.json", "--html", "résultat.html")
    assert (ran.status, "per run (median)" in ran.out) == (0, True), ran.err
    report = succeeded(windows("report", "résultat.json", "--json", "-"))
    (result,), machine = report["results"], report["environment"]
    assert (result["model"], result["runs"]) == (MODEL, 40)
    assert (machine["os"].split()[0], machine["load_average"]) == ("Windows", None)
    assert result["runtime"]["library"].endswith("onnxruntime.dll")


def test_compare(windows):
    flags = "--threads", 1, "--runs", 60, "--processes", 3, "--json", "-"
    report = succeeded(windows("compare", MODEL, MODEL, *flags))
    assert report["comparisons"][0]["outputs"]["status"] == "identical"
    assert [len(each["cores"]) for each in report["results"]] == [1, 1]


def test_generate_gives_the_tokens_that_it_gives_here(windows, cli):
    words = "generate", "example:decoder", "--runs", 1, "--threads", 1, "--json", "-"
    theirs, ours = (succeeded(run(*words))["results"][0]["generated_ids"] for run in (windows, cli))
    assert theirs == ours != []


def test_profile(windows):
    report = succeeded(windows("profile", MODEL, "--threads", 1, "--runs", 20, "--json", "-"))
    assert [node["operator"] for node in report["profiles"][0]["nodes"]] == ["MatMul"]


def test_perf_test(windows):
    ran = windows("perf-test", "-I", "-r", 20, MODEL)
    assert (ran.status, "Total inference requests: 20" in ran.out) == (0, True), ran.err


def test_arrivals_do_not_wait_for_the_systems_tick(windows):
    flags = "--rate", 100, "--duration", 1, "--processes", 1, "--threads", 1, "--json", "-"
    assert succeeded(windows("run", MODEL, *flags))["results"][0]["latency_ns"]["p50"] < 5e6


def test_a_crash_is_named(windows):
    ran = windows("run", MODEL, "--custom-ops", "crash.dll", "--runs", 1)
    assert (ran.status, "Traceback" in ran.err) == (1, False)
    assert "crashed (an access violation)" in ran.err.splitlines()[-1], ran.err


def test_adb_is_refused(windows):
    windows("run", MODEL, "--on", "adb").assert_refused(2, "WSL")


def test_threads_are_pinned_to_different_physical_cores():
    assert cores_for(2, range(6), lambda path: "", [0, 0, 1, 1, 2, 2]) == (2, 4)
