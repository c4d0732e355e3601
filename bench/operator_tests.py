"""Sweeps ONNX's own operator tests: with their data, without it, and a tenth of them."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from common import ORTBENCH, Footprint, alternating, conclude, footprint, wall_seconds

import numpy as np
from onnx import TensorProto, numpy_helper

PLAIN_SCRIPT = """
import pathlib, sys, onnx, onnxruntime
folder = pathlib.Path(sys.argv[1])
session = onnxruntime.InferenceSession(folder / "model.onnx")
tensors = map(onnx.load_tensor, folder.glob("test_data_set_0/input_*.pb"))
inputs = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
for _ in range(3):
    session.run(None, inputs)
"""


def passes_in_python(case: Any) -> bool:
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    inputs, expected = case.data_sets[0]
    try:
        session = ort.InferenceSession(case.model.SerializeToString())
        names = [port.name for port in case.model.graph.input]
        found = session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if ours.dtype == object:
                np.testing.assert_array_equal(ours, theirs)
            else:
                np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=case.atol)
    except Exception:  # ONNX Runtime's errors have no narrower common base
        return False
    return True


def write_cases(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases() if "_expanded" not in case.name]
    for case in cases:
        case.data_sets = [
            [
                [numpy_helper.to_array(v) if isinstance(v, TensorProto) else v for v in side]
                for side in data
            ]
            for data in case.data_sets
        ]
        values = [value for side in case.data_sets[0] for value in side]
        if all(isinstance(v, np.ndarray | np.generic) for v in values) and passes_in_python(case):
            data = folder / case.name / "test_data_set_0"
            data.mkdir(parents=True)
            (data.parent / "model.onnx").write_bytes(case.model.SerializeToString())
            ports = (case.model.graph.input, case.model.graph.output)
            for role, named, side in zip(
                ("input", "output"), ports, case.data_sets[0], strict=True
            ):
                for number, (port, value) in enumerate(zip(named, side, strict=True)):
                    tensor = numpy_helper.from_array(np.asarray(value), port.name)
                    (data / f"{role}_{number}.pb").write_bytes(tensor.SerializeToString())


def sweep(models: list[Path], output: Path, *flags: str) -> tuple[list[Any], Footprint]:
    cost = footprint("run", *models, "--runs", 3, "--json", output, *flags)
    results = json.loads(output.read_bytes())["results"]
    for result in results:
        if result["status"] != "ok":
            print(f"  {Path(result['model']).parent.name}: {result['error'][:200]}", flush=True)
    return results, cost


def speed_ups(models: list[Path], output: Path) -> Iterator[float]:
    """Against a plain script for each model, which would isolate a crash as we do."""

    def plain_seconds(some: list[Path]) -> float:
        return sum(wall_seconds(sys.executable, "-c", PLAIN_SCRIPT, model) for model in some)

    for part in range(3):
        some = models[part::15]
        ours = partial(wall_seconds, *ORTBENCH, "run", *some, "--runs", 3, "--json", output)
        ((our_seconds, their_seconds),) = alternating(ours, partial(plain_seconds, some), 1)
        yield their_seconds / our_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the models and results here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "models").exists():
            write_cases(folder / "models")
        models = sorted((folder / "models").iterdir())
        _, tenth = sweep(models[::10], folder / "tenth.json")
        given, whole = sweep([folder / "models"], folder / "given.json")
        made, planned = sweep([folder / "models"], folder / "generated.json", "--random-inputs")
        speed_up = median(speed_ups(models, folder / "part.json"))
    verified = sum(result["status"] == "ok" and result["verified"] for result in given)
    ran, count = sum(result["status"] == "ok" for result in made), len(models)
    flawed = sum(any(w["code"].endswith("_output") for w in r["warnings"]) for r in made)
    print(f"the sweep takes {whole.seconds:.0f} s, and {planned.seconds:.0f} s without data")
    growth = whole.seconds / tenth.seconds, whole.parent_bytes / tenth.parent_bytes
    conclude([
        (f"with their data, {verified} of {count} verify (all)", verified == count),
        (f"without, {ran} of {count} run (98%); {flawed} warn of outputs", ran >= 0.98 * count),
        (f"the sweep is {speed_up:.1f}× as fast as plain scripts (3)", speed_up >= 3),
        (f"ten times the models: {growth[0]:.1f}× the time (at most 11)", growth[0] <= 11),
        (f"and {growth[1]:.2f}× the memory, {whole.parent_bytes / 1e6:.0f} MB", growth[1] <= 11),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
