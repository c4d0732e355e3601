"""Finds the user's data, without reading it."""

import re
from pathlib import Path

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import user_path
from ..core.keys import TENSOR_FILE_SUFFIXES
from ..core.text import natural_key

_SET_FOLDER = re.compile(r"test_data_set_?\d+", re.I)
_TENSOR_FILE = re.compile(r"(input|output)_?(\d+)\.(?:pb|npy)", re.I)
_NUMPY_SUFFIXES = (".npz", ".npy")


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=lambda path: natural_key(path.name))
    except OSError as error:
        raise BenchmarkError(f"cannot list {folder} ({error.strerror}); check it") from error


def sets_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if _SET_FOLDER.fullmatch(path.name) and path.is_dir()]


def tensor_files(folder: Path, role: str) -> list[tuple[int, Path]]:
    """The numbered `input` or `output` files of one set."""
    matches = ((_TENSOR_FILE.fullmatch(path.name), path) for path in _entries(folder))
    return [(int(match[2]), path) for match, path in matches if match and match[1].lower() == role]


def find_data(workload: Workload, model: Path) -> list[Path]:
    """One folder or NumPy file for each set; none where inputs are to be generated."""
    if workload.data is None:
        wanted = not (workload.generate or workload.shapes_its_inputs)
        return sets_in(model.parent) if wanted else []
    place = user_path(workload.data)
    if place.is_file() and place.suffix.lower() in _NUMPY_SUFFIXES:
        return [place]
    if place.is_dir():
        if sets := sets_in(place):
            return sets
        if tensor_files(place, "input"):
            return [place]
        visible = [path for path in _entries(place) if not path.name.startswith(".")]
        if archives := [path for path in visible if path.suffix.lower() == ".npz"]:
            return archives
    problem = "holds no data" if place.exists() else "does not exist"
    raise UsageError(
        f"--data {workload.data} {problem}; give an .npz or .npy file, a folder with input_0.pb, "
        "or a folder of test_data_set_N folders"
    )


def files_read(workload: Workload, sets: list[Path]) -> list[Path]:
    """Every file whose contents become inputs or expected outputs."""
    given = workload.overrides.values()
    files = [Path(text) for text in given if text.lower().endswith(TENSOR_FILE_SUFFIXES)]
    for place in sets:
        roles = ("input", "output") if place.is_dir() else ()
        files += [path for role in roles for _, path in tensor_files(place, role)] + [place]
    return [path for path in files if path.is_file()]
