"""Converts a Paddle model to ONNX, and gets Paddle's outputs to check the conversion against."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.cache import cache_entry
from ...core.errors import BenchmarkError
from ...core.files import drafted_folder, sha256_of
from ...core.keys import short_hash
from ...core.tensors import InputSet, Value, from_array, to_array
from ...core.text import printable
from ..skeleton import read_skeleton
from .environment import PACKAGES, call_helper
from .layouts import Layout

_log = logging.getLogger(__name__)


def _cached(key: object, make: Callable[[Path], None]) -> Path:
    """Returns the cache folder for `key`. If it is missing, `make` fills it atomically."""
    folder = cache_entry("paddle", short_hash(key))
    if not folder.exists():
        with drafted_folder(folder) as draft:
            make(draft)
            for name in ("model.json", "model.pdmodel", "model.pdiparams", "inputs.npz"):
                (draft / name).unlink(missing_ok=True)
    return folder


def converted(layout: Layout) -> Path:
    def make(folder: Path) -> None:
        _log.info("converting %s to ONNX", printable(str(layout.program.parent)))
        cause = call_helper("convert", folder, layout.program, layout.weights or "")
        try:
            read_skeleton(folder / "model.onnx")
        except BenchmarkError as error:
            raise BenchmarkError(
                f"paddle2onnx cannot convert it ({cause}); check its files, or export it again "
                "with a current Paddle"
            ) from error

    files = layout.files()
    key = PACKAGES, [path.name for path in files], sha256_of(files)
    return _cached(key, make) / "model.onnx"


def own_outputs(layout: Layout, model: Path, feeds: InputSet) -> list[Value]:
    """Runs the model in Paddle, and returns its outputs in order. `model` is the converted file."""
    given = [feed for feed in feeds if feed.tensors]

    def make(folder: Path) -> None:
        arrays = [to_array(feed.tensors[0]) for feed in given]
        np.savez(folder / "inputs.npz", *arrays, names=[feed.name for feed in given])
        cause = call_helper("run", folder, layout.program, layout.weights or "")
        if not (folder / "outputs.npz").exists():
            raise BenchmarkError(
                f"Paddle cannot run it ({cause}), so the conversion cannot be checked; give other "
                "inputs with --shape or --data, or convert it yourself"
            )

    key = model.parent.name, [(feed.name, feed.tensors) for feed in given]
    with np.load(_cached(key, make) / "outputs.npz") as saved:
        return [Value("tensor", from_array(saved[f"arr_{n}"])) for n in range(len(saved.files))]
