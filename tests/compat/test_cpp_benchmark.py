"""The stand-in for onnx-cpp-benchmark."""

import re

import pytest

from ortbench_native.models.examples import build
from tiny_models import floats

TIMES = (
    r"=======================\n======= Results =======\n=======================\n"
    r"Time \(in seconds\) for inference: mean:  (\S+) stddev:(\S+)\n"
    r"Time \(in seconds\) for input: mean:  (\S+)\n$"
)


def test_the_lines(cli, dense):
    ran = cli("cpp-benchmark", dense)
    assert (ran.status, ran.out.splitlines()) == (0, [
        f"Model {dense} has 1 inputs and 1 outputs.",
        "  Input 0 name: x type: FLOAT shape: -1,4,",
        "  Output 0 name: y type: FLOAT shape: -1,3,",
        "iterations (i.e. number of inference run used for benchmark): 1000",
        "batch_size (i.e. number of parallel inputs fed to network in one run/iteration): 10",
    ])  # fmt: skip
    mean, _, each = map(float, re.search(TIMES, ran.err).groups())
    assert each == pytest.approx(mean / 10, rel=1e-4)


def test_times_are_in_seconds(cli, dense, scripted):
    scripted(lambda process: 1e6 * (process.runs % 3 + 1))
    ran = cli("cpp-benchmark", dense, "--iterations=3", "--batch_size", 4)
    assert re.search(TIMES, ran.err).groups() == ("0.002", "0.001", "0.0005")


def test_only_the_batch_axis_takes_the_batch_size_and_ids_are_valid(cli):
    ran = cli("cpp-benchmark", build("example:encoder"), "--batch_size", 2, "--iterations", 2)
    assert "  Input 0 name: ids type: INT64 shape: -1,-1," in ran.out
    assert "input ids ran at 2x128" in ran.err
    assert ran.status == 0


@pytest.mark.parametrize("flags", [[], ["--batch_size", 8]])
def test_a_fixed_batch_is_not_divided_by_the_flag(cli, model, flags):
    path = model(
        "g (float16[1, 4] x) => (float16[1, 4] y) { y = Add(x, w) }", w=floats(4, dtype="f2")
    )
    ran = cli("cpp-benchmark", path, "--iterations", 1, *flags)
    mean, spread, each = re.search(TIMES, ran.err).groups()
    assert (each, spread, ran.out[-4:]) == (mean, "n/a", ": 1\n")
    assert "type: FLOAT16 shape: 1,4," in ran.out
    assert ("batch is fixed" in ran.err) == bool(flags)


@pytest.mark.parametrize(
    ("flags", "status", "word"),
    [
        (["--backend", "tensorflow"], 1, "onnxruntimecpu"),
        (["--backend", "onnxruntimecuda"], 1, "cuda is not available"),
        (["--iterations", "0"], 2, "--iterations"),
        (["--iterations", "-5"], 2, "--iterations"),
        (["--batch_size", "0"], 2, "--batch_size"),
        (["--batch_size", str(10**12)], 1, "memory"),
    ],
)
def test_refusals(cli, dense, flags, status, word):
    cli("cpp-benchmark", dense, *flags).assert_refused(status, word)


def test_a_missing_file(cli, tmp_path):
    cli("cpp-benchmark", tmp_path).assert_refused(2, "no such file")
