"""Applies each example of docs/extending.md to a copy of the package, and runs its command."""

import csv
import io
import json
import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from manual import EXTENDING, commands
from ortbench_native import _core
from ortbench_native.workers.commands import RUNNER
from support import SOURCE

pytestmark = pytest.mark.slow


@pytest.fixture
def apply(tmp_path):
    """The copy has an environment of its own, so that its workers import it too."""
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    (packages / "others.pth").write_text("\n".join(site.getsitepackages()))
    copy = shutil.copytree(SOURCE, packages / "ortbench_native")
    for built in (_core.__file__, RUNNER, RUNNER.with_name("plotly.min.js")):
        shutil.copy(built, copy)

    def run(title, *edited):
        section = re.search(rf"## {title}\n(.*?)(?=\n## |\Z)", EXTENDING.read_text("utf-8"), re.S)
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section[1], re.S))
        patches = re.findall(r"--- (\S+)\n((?:[ +].*\n)+)", blocks["diff"])
        assert all(name.startswith(edited) for name, _ in patches)
        for name, patch in patches:
            lines = patch.splitlines(keepends=True)
            context = "".join(line[1:] for line in lines if line[0] == " ")
            old = (copy / name).read_text("utf-8") if context else ""
            assert old.count(context) == 1 and (copy / name).exists() == bool(context)
            (copy / name).parent.mkdir(exist_ok=True)
            (copy / name).write_text(old.replace(context, "".join(line[1:] for line in lines)))
        (words,) = commands(blocks["sh"])
        return python("-m", "ortbench_native", *words)

    def python(*words):
        command = [tmp_path / "bin" / Path(sys.executable).name, *words]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run.python = python
    return run


def test_a_setting(apply):
    on, off = csv.DictReader(io.StringIO(apply("A setting", "core/schema.py", "core/case.py")))
    assert (on["strict_shapes"], off["strict_shapes"]) == ("true", "false")
    assert off["baseline"] == on["id"] and on["key"] != off["key"]


def test_a_metric(apply):
    assert re.search(r"Best run +[\d.]+ \w+ \(95% interval", apply("A metric", "core/metrics.py"))


def test_a_format(apply):
    text = apply("A format", "report/formats/")
    seconds = re.fullmatch(r'ortbench_median_seconds\{key="\w{16}"\} (\S+)\n', text)[1]
    assert 0 < float(seconds) < 0.01


def test_an_engine(apply):
    report = json.loads(apply("An engine", "engines/reference/", "engines/__init__.py"))
    assert [row["runtime"]["library"] == "onnx" for row in report["results"]] == [False, True]
    assert [row["threads"] for row in report["results"]] == [1, 1]
    assert report["comparisons"][0]["outputs"]["status"] == "identical"
    # It needs no ONNX Runtime, not even to try the inputs, and it refuses what it cannot follow.
    script = """
import importlib.util, os, shutil, tempfile, pytest, ortbench_native as bench
from ortbench_native.models import examples
find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "onnxruntime" else find(name, *rest)
(row,) = bench.run("example:tiny", engine="reference", runs=3).results
assert (row.error, row.threads) == (None, len(os.sched_getaffinity(0))), row
with pytest.raises(bench.BenchmarkError, match="reference engine has no `spinning`"):
    bench.run("example:tiny", engine="reference", spinning=False)
# A suffix that only this engine reads chooses it.
from ortbench_native.engines.reference import ENGINES
ENGINES[0] = ENGINES[0]._replace(suffixes=(".ref",))
bench.engines.find.cache_clear()
shutil.copy(examples.build("example:tiny"), path := tempfile.mkdtemp() + "/model.ref")
(row,) = bench.run(path, runs=3).results
assert (row.error, row.engine) == (None, "reference"), row
"""
    apply.python("-c", script)


def test_a_target(apply):
    report = json.loads(apply("A target", "targets/shell/", "targets/__init__.py"))
    (row,) = report["results"]
    assert (report["environment"]["target"], row["runs"], bool(row["host"])) == (
        "shell://sh",
        20,
        True,
    )


def test_a_study(apply):
    text = apply("A study", "studies/matmul/", "studies/__init__.py")
    assert [(row["tags"], row["inputs"]) for row in csv.DictReader(io.StringIO(text))] == [
        ("side=16", "x=16x16"),
        ("side=64", "x=64x64"),
    ]
    script = (
        "import ortbench_native as b; print(b.study('matmul', side=8, runs=3).rows()[0]['inputs'])"
    )
    assert apply.python("-c", script).strip() == "x=8x8"
