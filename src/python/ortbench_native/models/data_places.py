"""Finds the user's data, without reading it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import user_path
from ..core.keys import TENSOR_FILE_SUFFIXES
from ..core.text import listing, natural_key
from ..recording.entries import is_recording
from .decoders.files import PREPROCESSOR, TOKENIZER, file_beside, tokenizer_file
from .discovery import ModelFile

_SET_FOLDER = re.compile(r"test_data_set_?\d+", re.I)
_TENSOR_FILE = re.compile(r"(input|output)_?(\d+)\.(?:pb|npy)", re.I)
_SUFFIXES = {
    "tensors": ".npz .npy",
    "tables": ".csv .tsv .parquet .pq",
    "texts": ".txt .text",
    "images": ".png .jpg .jpeg .bmp .gif .tif .tiff .webp .ppm .pgm",
    "sound": ".wav .flac .ogg .mp3",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_DEEPEST_FOLDER = 2  # pictures often lie in one folder for each class
_ADVICE = (
    "give a recording, an .npz, .npy, .csv, .parquet or .txt file, images, WAV files, or a folder "
    "with input_0.pb or test_data_set_N"
)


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


def kind_of(places: Sequence[Path]) -> str:
    """Returns tensors, recording, or the name of a reader of samples."""
    if places[0].is_dir():
        return "recording" if is_recording(places[0]) else "tensors"
    return _KINDS[places[0].suffix.lower()]


def find_data(workload: Workload, model: Path) -> list[Path]:
    """The files or folders that hold the data; none where inputs are to be generated."""
    if workload.data is None:
        wanted = not (workload.generate or workload.shapes_its_inputs)
        return sets_in(model.parent) if wanted else []
    place = user_path(workload.data)
    if not place.exists():
        raise UsageError(f"--data {workload.data} does not exist; check the path")
    if not place.is_dir():
        if place.suffix.lower() in _KINDS:
            return [place]
        suffix = place.suffix or "no suffix"
        raise UsageError(
            f"--data {workload.data} is in an unsupported format ({suffix}); {_ADVICE}"
        )
    if sets := sets_in(place):
        return sets
    if is_recording(place) or tensor_files(place, "input"):
        return [place]
    if archives := [path for path in _visible(place, 0) if path.suffix.lower() == ".npz"]:
        return archives
    files = list(_visible(place, _DEEPEST_FOLDER))
    for kind in ("images", "sound"):
        if found := [path for path in files if _KINDS.get(path.suffix.lower()) == kind]:
            return found
    suffixes = listing(dict.fromkeys(path.suffix or path.name for path in files), 3)
    problem = (
        f"holds only files of an unsupported format for a folder ({suffixes})"
        if files
        else "holds no data"
    )
    raise UsageError(f"--data {workload.data} {problem}; {_ADVICE}")


def _visible(folder: Path, depth: int) -> Iterator[Path]:
    for path in _entries(folder):
        if not path.name.startswith((".", "__MACOSX")):
            if not path.is_dir():
                yield path
            elif depth:
                yield from _visible(path, depth - 1)


def files_read(workload: Workload, model: ModelFile | None) -> list[Path]:
    """Every file, beside the model's own, whose contents become inputs or expected outputs."""
    given = workload.overrides.values()
    files = [Path(text) for text in given if text.lower().endswith(TENSOR_FILE_SUFFIXES)]
    if model and model.recording:
        return _recording_files(model.recording)
    places = find_data(workload, model.path if model else Path()) if model or workload.data else []
    kind = kind_of(places) if places else "tensors"
    if kind == "recording":
        return _recording_files(places[0])
    for place in places:
        roles = ("input", "output") if place.is_dir() else ()
        files += [path for role in roles for _, path in tensor_files(place, role)] + [place]
    if kind != "tensors":
        beside = (file_beside(workload.model, n) for n in (TOKENIZER, PREPROCESSOR, "config.json"))
        files += filter(None, beside)
        files += [tokenizer_file(workload.tokenizer)] if workload.tokenizer else []
    return [path for path in files if path.is_file()]


def _recording_files(folder: Path) -> list[Path]:
    from ..recording.reading import files_of

    return files_of(folder)
