"""From what a user names to model files."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import BenchmarkError, UsageError
from ..text import natural_key
from . import conv_model, examples, hub
from .skeleton import Skeleton, read_skeleton

SUFFIXES = (".onnx", ".ort")


class ModelFile(NamedTuple):
    name: str  # as given, with the file that was chosen for a bare hub name
    path: Path  # links are not resolved: external data lies beside the link
    skeleton: Skeleton | None  # None for the .ort format
    side_files: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, *self.side_files)


def find_models(names: Iterable[str]) -> list[str]:
    """Expands folders and globs. Nothing is opened or downloaded."""
    found: dict[str, str] = {}
    for name in names:
        for model in _expand(name):
            found.setdefault(os.path.abspath(model), model)  # noqa: PTH100  (must not follow links)
    if not found:
        raise UsageError("no model was given; name a file, or try example:cnn")
    return list(found.values())


def _expand(name: str) -> list[str]:
    if name.startswith(hub.PREFIX):
        hub.split(name)
        return [name]
    if name.startswith(examples.PREFIX):
        examples.check_name(name)
        return [name]
    name = os.path.expanduser(name)  # noqa: PTH111  (keeps the user's spelling)
    if os.path.isfile(name):  # noqa: PTH113  (does not raise on a name that is too long)
        return [name]
    matches = [name] if os.path.isdir(name) else glob.glob(name, recursive=True)  # noqa: PTH112, PTH207
    if not matches:
        raise UsageError(
            f"no such file or folder: '{name}'; give an .onnx or .ort file, "
            "hf:OWNER/REPO[/FILE] or example:cnn"
        )
    models = [model for match in matches for model in _models_at(match)]
    if not models:
        raise UsageError(f"there is no .onnx or .ort file in '{name}'; check the path")
    return sorted(models, key=lambda model: [natural_key(part) for part in Path(model).parts])


def _models_at(place: str) -> Iterator[str]:
    if not Path(place).is_dir():
        if place.lower().endswith(SUFFIXES):
            yield place
        return
    seen = set()
    for folder, subfolders, files in os.walk(place, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for file in files:
            if file.lower().endswith(SUFFIXES) and not file.startswith("."):
                yield str(Path(folder, file))


def open_model(name: str) -> ModelFile:
    """Downloads or builds the model if need be, and checks that its files are whole."""
    if name.startswith(hub.PREFIX):
        name = hub.choose_file(name)
        path = hub.download(name)
    elif name.startswith(examples.PREFIX):
        path = examples.build(name)
    elif name.startswith(conv_model.PREFIX + "Rank:"):
        path = conv_model.build(name)
    else:
        path = Path(name).absolute()
    skeleton = read_skeleton(path)
    side_files = []
    for location, needed in (skeleton.external_files() if skeleton else {}).items():
        side = path.parent / location
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise BenchmarkError(
                f"its external data '{location}' lies outside the model's folder, which ONNX "
                "forbids; export the model again"
            )
        if name.startswith(hub.PREFIX):
            hub.download(f"{name.rpartition('/')[0]}/{location}")
        if not side.is_file():
            raise BenchmarkError(
                f"its external data file '{location}' is missing; copy it beside the model"
            )
        if side.stat().st_size < needed:
            raise BenchmarkError(f"its external data file '{location}' is truncated; copy it again")
        side_files.append(side)
    return ModelFile(name, path, skeleton, tuple(side_files))


def sha256_of(files: Iterable[Path]) -> str:
    """Of the files' contents, one after the other."""
    digest = hashlib.sha256()
    for path in files:
        try:
            with path.open("rb") as file:
                while chunk := file.read(1 << 18):
                    digest.update(chunk)
        except OSError as error:
            raise BenchmarkError(f"cannot read {path} ({error.strerror}); check it") from error
    return digest.hexdigest()
