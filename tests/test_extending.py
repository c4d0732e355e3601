"""Applies each example of docs/extending.md to a copy of the package, and runs its command."""

import csv
import io
import json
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
from support import ROOT

SOURCE = ROOT / "src/python/ortbench_native"


@pytest.fixture
def apply(tmp_path):
    """The copy has an environment of its own, so that its workers import it too."""
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    (packages / "others.pth").write_text("\n".join(site.getsitepackages()))
    copy = shutil.copytree(SOURCE, packages / "ortbench_native")
    for built in (_core.__file__, RUNNER):
        shutil.copy(built, copy)

    def run(title, most_files):
        section = re.search(rf"## {title}\n(.*?)(?=\n## |\Z)", EXTENDING.read_text("utf-8"), re.S)
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section[1], re.S))
        patches = re.findall(r"--- (\S+)\n((?:[ +].*\n)+)", blocks["diff"])
        assert len(patches) <= most_files
        for name, patch in patches:
            lines = patch.splitlines(keepends=True)
            context = "".join(line[1:] for line in lines if line[0] == " ")
            old = (copy / name).read_text("utf-8") if context else ""
            assert old.count(context) == 1 and (copy / name).exists() == bool(context)
            (copy / name).write_text(old.replace(context, "".join(line[1:] for line in lines)))
        (words,) = commands(blocks["sh"])
        command = [tmp_path / "bin" / Path(sys.executable).name, "-m", "ortbench_native", *words]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_setting(apply):
    on, off = csv.DictReader(io.StringIO(apply("A setting", most_files=2)))
    assert (on["prepacking"], off["prepacking"]) == ("true", "false")
    assert off["baseline"] == on["id"] and on["key"] != off["key"]


def test_a_metric(apply):
    assert re.search(r"Best run +[\d.]+ \w+ \(95% interval", apply("A metric", most_files=2))


def test_a_format(apply):
    text = apply("A format", most_files=1)
    seconds = re.fullmatch(r'ortbench_median_seconds\{key="\w{16}"\} (\S+)\n', text)[1]
    assert 0 < float(seconds) < 0.01


def test_an_engine(apply):
    report = json.loads(apply("An engine", most_files=2))
    assert [row["runtime"]["library"] == "onnx" for row in report["results"]] == [False, True]
    assert report["comparisons"][0]["outputs"]["status"] == "identical"


def test_a_suite(apply):
    rows = list(csv.DictReader(io.StringIO(apply("A suite", most_files=1))))
    assert [(row["tags"], row["inputs"]) for row in rows] == [
        ("side=16", "x=16x16"),
        ("side=64", "x=64x64"),
    ]


def test_the_core_names_no_suite():
    # "Convert" and "OperatorChange" hold a suite's letters by chance.
    suite = re.compile(r"conv(?!er)|transformer|(?<!opera)torch", re.I)
    files = [
        path for name in ("core", "measure", "studies") for path in (SOURCE / name).rglob("*.py")
    ]
    assert len(files) > 20
    assert [path.name for path in files if suite.search(path.read_text("utf-8"))] == []
