"""The C++ core on its own: its unit tests, and its declaration of the C API."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT

CORE = ROOT / "src" / "cpp"


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_core_tests_pass_under_sanitizers(sanitized, sanitizers):
    done = subprocess.run(sanitized(sanitizers)("core-tests"), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def check_api(core, headers):
    source = ROOT / "tests" / "cpp" / "check_api.cpp"
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", f"-I{core}", f"-I{headers}", source]
    return subprocess.run(command, capture_output=True, text=True)


def test_api_declaration_matches_the_official_header(official_headers):
    done = check_api(CORE, official_headers)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("X(9, Run", "X(8, Run", "Run has moved"),
        (
            "const OrtValue*, int, OrtAllocator*",
            "const OrtValue*, size_t, OrtAllocator*",
            "GetValue has another",
        ),
    ],
)
def test_a_wrong_declaration_is_caught(official_headers, tmp_path, right, wrong, complaint):
    header = shutil.copytree(CORE, tmp_path / "cpp") / "engines" / "onnxruntime" / "api.hpp"
    header.write_text(header.read_text().replace(right, wrong))
    assert complaint in check_api(tmp_path / "cpp", official_headers).stderr


@pytest.mark.parametrize("name", ["floor.c", "bare_run.hpp"])
def test_the_benchmarks_native_code_still_compiles(name):
    compiler = ["cc"] if name.endswith(".c") else ["c++", "-std=c++17", "-w", f"-I{CORE}"]
    command = [*compiler, "-fsyntax-only", ROOT / "bench" / "native" / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_benchmark_script_still_imports():
    names = [path.stem for path in (ROOT / "bench").glob("*.py")]
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT / "bench")
    assert done.returncode == 0, done.stderr
