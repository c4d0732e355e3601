"""Real Paddle exports, converted by the real paddle2onnx."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import ortbench_native
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.models.discovery import entries_of, open_model
from ortbench_native.models.paddle.environment import VARIABLE, paddle_python
from support import QUICK, ROOT, need

pytestmark = pytest.mark.network


@pytest.fixture(scope="module")
def exports(tmp_path_factory, cache):
    """Without the variable, this also tests our own setting up of Paddle."""
    try:
        python = paddle_python()
    except BenchmarkError as error:
        need(False, str(error))
    root = tmp_path_factory.mktemp("paddle")
    for name, is_new in (("json", "1"), ("pdmodel", "0")):
        (root / name).mkdir()
        command = [python, ROOT / "tests/lab/export_paddle.py", root / name]
        done = subprocess.run(
            command,
            env=os.environ | {"FLAGS_enable_pir_api": is_new},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    (root / "combined").mkdir()
    for folder in ("combined", "apart"):
        shutil.copy(root / "pdmodel/model.pdmodel", root / folder / "__model__")
    shutil.copy(root / "pdmodel/model.pdiparams", root / "combined/__params__")
    return root


@pytest.mark.parametrize("layout", ["json", "pdmodel", "combined", "apart"])
def test_each_layout_gives_paddles_own_outputs(exports, layout):
    """The expected outputs come from the network itself, before it was saved."""
    data = exports / ("json" if layout == "json" else "pdmodel")
    (result,) = ortbench_native.run(exports / layout, data=data, runs=3, atol=1e-6).results
    assert (result.error, result.verified, result.model) == (None, True, str(exports / layout))


def test_a_wrong_conversion_is_caught(cli, exports, tmp_path, monkeypatch):
    import onnx

    monkeypatch.setenv(VARIABLE, paddle_python())
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    assert "match Paddle's own" in cli("run", exports / "json", *QUICK).out
    path = open_model(str(exports / "json")).path
    model = onnx.load(path)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Abs"
    onnx.save(model, path)
    ran = cli("run", exports / "json", *QUICK)
    assert ran.status == 1 and "differ from Paddle's own" in ran.err


def test_broken_exports_get_a_reason(cli, exports, tmp_path):
    shutil.copytree(exports / "pdmodel", tmp_path / "m")
    (tmp_path / "m/model.pdmodel").write_bytes(np.arange(99, dtype=np.uint8).tobytes())
    ran = cli("run", tmp_path / "m")
    assert ran.status == 1 and "paddle2onnx cannot convert it" in ran.err.splitlines()[-1]
    (tmp_path / "m/model.pdiparams").unlink()
    cli("run", tmp_path / "m").assert_refused(1, "model.pdiparams", "missing")


def test_entries_and_lite_files(cli, tmp_path):
    for name in ("a/__model__", "B/inference.json", "B/inference.pdiparams", "B/inference.pdmodel",
                 "c/__model__.nb", "c/param.nb", "d.nb", "e/config.json"):  # fmt: skip
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    names, others = entries_of(str(tmp_path))
    assert (list(names.values()), others) == (["a", "B", "c", "d.nb"], ["e"])
    (tmp_path / "top.pdmodel").touch()
    assert list(entries_of(str(tmp_path))[0].values()) == [*names.values(), "top.pdmodel"]
    for name in ("c", "d.nb"):
        cli("run", tmp_path / name).assert_refused(1, "Paddle Lite's own .nb", "inference folder")
