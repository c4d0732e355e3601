"""Recognises the ways in which Paddle has saved inference models."""

from pathlib import Path
from typing import NamedTuple

from ...core.errors import BenchmarkError

LITE_SUFFIX = ".nb"
NOT_CONVERTIBLE = (
    "it is Paddle Lite's own .nb format, whose kernels are already chosen for a device and which "
    "nothing converts to ONNX; give the Paddle inference folder that it was made from"
)
_OLD_PROGRAM, _OLD_WEIGHTS = "__model__", ("__params__", "params")


class Layout(NamedTuple):
    program: Path
    weights: Path | None  # None if each weight has a file of its own

    def files(self) -> list[Path]:
        if self.weights:
            return [self.program, self.weights]
        return sorted(path for path in self.program.parent.iterdir() if path.is_file())


def is_program(path: Path) -> bool:
    has_weights = path.suffix == ".json" and path.with_suffix(".pdiparams").is_file()
    is_plain = path.name == "model" and path.with_name("params").is_file()
    return has_weights or is_plain or path.suffix == ".pdmodel" or path.name == _OLD_PROGRAM


def programs_in(folder: Path) -> list[Path]:
    """Returns one program file for each model. If both formats exist, the newer .json is used."""
    found = sorted(path for path in folder.iterdir() if is_program(path) and path.is_file())
    replaced = {path.with_suffix(".pdmodel") for path in found if path.suffix == ".json"}
    return [path for path in found if path not in replaced]


def layout_of(path: Path) -> Layout | None:
    """Returns the layout for a program file or its folder, or None for any other file."""
    if path.is_dir():
        programs = programs_in(path)
        if len(programs) != 1:
            raise BenchmarkError("the folder does not hold just one Paddle model; name its file")
        path = programs[0]
    elif not is_program(path):
        return None
    if not path.suffix:
        candidates = (path.with_name(name) for name in _OLD_WEIGHTS)
        return Layout(path, next(filter(Path.is_file, candidates), None))
    weights = path.with_suffix(".pdiparams")
    if not weights.is_file():
        raise BenchmarkError(f"its weights, {weights.name}, are missing; copy them beside it")
    return Layout(path, weights)
