"""Finds the user's data, without reading it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..core.case import TENSOR_FILE_SUFFIXES, Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import user_path
from ..core.text import listing, natural_key, plural
from ..models.decoders.files import COMPANIONS, file_beside, tokenizer_file
from ..models.discovery import ModelFile
from ..recording.entries import is_recording

_SET_FOLDER = re.compile(r"test_data_set_?\d+", re.I)
_TENSOR_FILE = re.compile(r"(input|output)_?(\d+)\.(?:pb|npy)", re.I)
_SUFFIXES = {
    "tensors": ".npz .npy",
    "tables": ".csv .tsv .parquet .pq .jsonl .ndjson",
    "texts": ".txt .text",
    # Unreadable formats are listed too, so that such files cause an error and are not skipped.
    "images": ".png .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .avif .jp2 .ppm .pgm .pbm "
    ".pnm .tga .heic .heif .jxl",
    "sound": ".wav .flac .ogg .oga .opus .mp3 .aiff .aif .aifc .au .caf .w64 .m4a .aac .wma",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_ALBUM_ART = re.compile(r"cover|folder|front|back|album_?art.*", re.I)
_ADVICE = (
    "give a recording, an .npz, .npy, .csv, .parquet, .jsonl or .txt file, images, sound, or a "
    "folder with input_0.pb or test_data_set_N"
)


def _entries(folder: Path, pattern: re.Pattern[str] | None = None) -> list[Path]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 - making a Path of every name is slow
    except OSError as error:
        raise BenchmarkError(f"cannot list {folder} ({error.strerror}); check it") from error
    if pattern:  # a sweep lists its folder for every model, so only the matches are sorted
        names = list(filter(pattern.fullmatch, names))
    return [folder / name for name in sorted(names, key=natural_key)]


def sets_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder, _SET_FOLDER) if path.is_dir()]


def tensor_files(folder: Path, role: str) -> list[tuple[int, Path]]:
    """Returns the number and path of each file of a data set. `role` is "input" or "output"."""
    matches = ((_TENSOR_FILE.fullmatch(path.name), path) for path in _entries(folder, _TENSOR_FILE))
    return [(int(match[2]), path) for match, path in matches if match and match[1].lower() == role]


def kind_of(places: Sequence[Path]) -> str:
    """Returns the kind of data: "recording", "tensors", "tables", "texts", "images" or "sound"."""
    if places[0].is_dir():
        return "recording" if is_recording(places[0]) else "tensors"
    return _KINDS[places[0].suffix.lower()]


def find_data(workload: Workload, model: Path) -> list[Path]:
    """Returns the files or folders that hold the data, or [] if inputs are to be generated."""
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
    files = list(_visible_files(place))
    by_kind = {k: [p for p in files if _KINDS.get(p.suffix.lower()) == k] for k in _SUFFIXES}
    archives = [path for path in by_kind["tensors"] if path.suffix.lower() == ".npz"]
    if any(path.parent == place for path in archives):
        return archives
    pictures = [path for path in by_kind["images"] if not _ALBUM_ART.fullmatch(path.stem)]
    if by_kind["sound"] and len(by_kind["sound"]) >= len(pictures):
        return by_kind["sound"]
    if found := by_kind["images"] or archives:
        return found
    suffixes = listing(dict.fromkeys(path.suffix or path.name for path in files), 3)
    problem = (
        f"holds only files of an unsupported format for a folder ({suffixes})"
        if files
        else "holds no data"
    )
    raise UsageError(f"--data {workload.data} {problem}; {_ADVICE}")


def _visible_files(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yields the non-hidden files at any depth, without following links to a parent folder."""
    ancestors |= {folder.resolve()}
    for path in _entries(folder):
        if not path.name.startswith((".", "__MACOSX")):
            if not path.is_dir():
                yield path
            elif path.resolve() not in ancestors:
                yield from _visible_files(path, ancestors)


def passed_over(data: str, used: Sequence[Path]) -> list[str]:
    """Describes the unused files in the data folder as counts by suffix, such as "2 .md files"."""
    folder = user_path(data)
    others = set(_visible_files(folder)) - set(used) if folder.is_dir() else set()
    counts = Counter(path.suffix.lower() or "other" for path in others)
    return [plural(count, f"{suffix} file") for suffix, count in sorted(counts.items())]


def files_read(workload: Workload, model: ModelFile | None) -> list[Path]:
    """Returns every file, other than the model's own, that inputs or expected outputs come from."""
    given = workload.overrides.values()
    files = [Path(text) for text in given if text.lower().endswith(TENSOR_FILE_SUFFIXES)]
    if model and model.recording:
        return _recording_files(model.recording)
    places = find_data(workload, model.path if model else Path()) if model or workload.data else []
    kind = kind_of(places) if places else "tensors"
    if kind == "recording":
        return _recording_files(places[0])
    for place in places:
        if place.is_dir():
            files += [path for role in ("input", "output") for _, path in tensor_files(place, role)]
        files.append(place)
    if kind != "tensors":
        files += filter(None, (file_beside(workload.model, name) for name in COMPANIONS))
        if workload.tokenizer:
            files.append(tokenizer_file(workload.tokenizer))
    return [path for path in files if path.is_file()]


def _recording_files(folder: Path) -> list[Path]:
    from ..recording.reading import files_of

    return files_of(folder)
