"""Resolves the names that a user gives to model files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import BenchmarkError, UsageError
from ..core.files import check_input, user_path
from ..core.text import natural_key, printable
from ..recording.entries import is_recording
from . import commits, examples, hub, in_memory
from .paddle import layouts
from .skeleton import Skeleton, read_skeleton

SUFFIXES = (".onnx", ".ort")
_SIDE_FILE_NAME = re.compile(r"([._]data|\.bin|\.pdiparams(\.info)?)$|^test_data_set", re.I)


class ModelFile(NamedTuple):
    name: str  # as given, with the file that was chosen for a bare hub name
    path: Path  # symlinks are not resolved, since external data lies beside the link
    skeleton: Skeleton | None  # None for the .ort format
    side_files: tuple[Path, ...]
    paddle: layouts.Layout | None = None  # the Paddle model that it was converted from
    recording: Path | None = None  # the recording in which this is the busiest model
    other_format: str = ""  # the suffix of a format that is not ONNX Runtime's

    @property
    def format(self) -> str:
        return self.other_format or (".onnx" if self.skeleton else ".ort")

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
    if name.startswith(in_memory.PREFIX):
        return [name]
    if name.startswith(commits.PREFIX):
        commits.split(name)
        return [name]
    name = os.path.expanduser(name)  # noqa: PTH111  (keeps the user's spelling)
    if os.path.isfile(name):  # noqa: PTH113  (does not raise on a name that is too long)
        return [name]
    matches = [name] if os.path.isdir(name) else _glob(name)  # noqa: PTH112
    if not matches:
        raise UsageError(
            f"no such file or folder: '{name}'; give an .onnx or .ort file, "
            "hf:OWNER/REPO[/FILE] or example:cnn"
        )
    models = [model for match in matches for model in _models_at(match)]
    if not models:
        raise UsageError(f"there is no .onnx, .ort or Paddle model in '{name}'; check the path")
    return sorted(models, key=lambda model: [natural_key(part) for part in Path(model).parts])


def _glob(pattern: str) -> list[str]:
    """Expands a glob pattern.

    Brackets are literal in the leading folders that exist. In the rest of the pattern, they are
    taken literally if the pattern would otherwise match nothing.
    """
    ends = (match.end() for match in re.finditer(r"[/\\]", pattern))
    split = max((end for end in ends if os.path.isdir(pattern[:end])), default=0)  # noqa: PTH112
    folder, rest = glob.escape(pattern[:split]), pattern[split:]
    found = glob.glob(folder + rest, recursive=True)  # noqa: PTH207
    return found or glob.glob(folder + rest.replace("[", "[[]"), recursive=True)  # noqa: PTH207


def _models_at(place: str) -> Iterator[str]:
    if not Path(place).is_dir():
        has_suffix = place.lower().endswith((*SUFFIXES, layouts.LITE_SUFFIX))
        if has_suffix or layouts.is_program(Path(place)):
            yield place
        return
    seen = set()
    for folder, subfolders, files in os.walk(place, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        if is_recording(Path(folder)):
            subfolders.clear()
            yield str(Path(folder))
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        visible = sorted(str(Path(folder, file)) for file in files if not file.startswith("."))
        programs = [str(path) for path in layouts.programs_in(Path(folder))]
        yield from (file for file in visible if file.lower().endswith(SUFFIXES))
        if len(programs) == 1:
            yield str(Path(folder))
        else:
            yield from programs
        # Paddle Lite files are listed so that opening them reports a clear error. An old export has
        # a second file, param.nb, which is not a model of its own.
        lite = [file for file in visible if file.lower().endswith(layouts.LITE_SUFFIX)]
        yield from (file for file in lite if len(lite) == 1 or Path(file).name != "param.nb")


def entries_of(folder: str) -> tuple[dict[str, str], list[str]]:
    """Returns the folder's models, each mapped to its entry's name, and the entries with none."""
    root = user_path(folder)
    if not root.is_dir():
        raise UsageError(f"'{folder}' is not a folder; give one whose entries are models")
    if list(_models_at(str(root))) == [str(root)]:  # one Paddle model, not a folder of them
        return {str(root): root.resolve().name}, []
    names, others = {}, []
    for entry in sorted(root.iterdir(), key=lambda path: (path.name.casefold(), path.name)):
        if entry.name.startswith("."):
            continue
        models = sorted(_models_at(str(entry)))
        for model in models:
            relative = Path(model).relative_to(root).as_posix()
            names[model] = entry.name if len(models) == 1 else relative
        if not (models or _SIDE_FILE_NAME.search(entry.name)):
            others.append(printable(entry.name))
    if not names:
        raise UsageError(f"there is no .onnx, .ort or Paddle model in '{folder}'; check the path")
    return names, others


def open_model(name: str) -> ModelFile:
    """Downloads or builds the model if necessary, and checks that its files are complete."""
    paddle = None
    if is_recording(folder := Path(name).absolute()):
        from ..recording.reading import read_recording

        busiest = open_model(str(read_recording(folder).busiest.loadable_path()))
        return busiest._replace(name=name, recording=folder)
    if name.startswith(hub.PREFIX):
        name = hub.choose_file(name)
        path = hub.download(name)
    elif name.startswith(examples.PREFIX):
        path = examples.build(name)
    elif name.startswith(in_memory.PREFIX):
        path = in_memory.path_of(name)
    elif name.startswith(commits.PREFIX):
        path = commits.checked_out(name)
    elif name.lower().endswith(layouts.LITE_SUFFIX):
        raise BenchmarkError(layouts.NOT_CONVERTIBLE)
    elif paddle := layouts.layout_of(path := Path(name).absolute()):
        from .paddle.conversion import converted

        for file in paddle.files():
            check_input(file)
        path = converted(paddle)
    skeleton = read_skeleton(path)
    external = skeleton.external_files() if skeleton else {}
    for location in external:
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise BenchmarkError(
                f"its external data '{location}' lies outside the model's folder, which ONNX "
                "forbids; export the model again"
            )
    if external and name.startswith(hub.PREFIX):
        path = hub.staged(name, path, list(external))
    for location, needed in external.items():
        if not (data_file := path.parent / location).is_file():
            raise BenchmarkError(
                f"its external data file '{location}' is missing; copy it beside the model"
            )
        check_input(data_file)
        if data_file.stat().st_size < needed:
            raise BenchmarkError(f"its external data file '{location}' is truncated; copy it again")
    return ModelFile(name, path, skeleton, tuple(path.parent / each for each in external), paddle)


def open_other_format(name: str, side_suffixes: Sequence[str]) -> ModelFile:
    """Finds a model that only its own engine can read, with its side files of these suffixes."""
    if name.startswith(hub.PREFIX):
        path = hub.download(name)
    elif name.startswith(in_memory.PREFIX):
        path = in_memory.path_of(name)
    elif name.startswith(commits.PREFIX):
        path = commits.checked_out(name)
    else:
        path = Path(name).absolute()
    side_files = tuple(filter(Path.is_file, map(path.with_suffix, side_suffixes)))
    for file in (path, *side_files):
        check_input(file)
    return ModelFile(name, path, None, side_files, other_format=path.suffix.lower())


def local_files_of(name: str) -> list[Path]:
    """Returns the local files that a name refers to, as far as is known without fetching any."""
    files, models = [user_path(name)], []
    with suppress(BenchmarkError):
        models = _expand(name)
    for path in map(Path, models):
        with suppress(BenchmarkError, OSError):  # `open_model` reports these errors
            files.append(path)
            if is_recording(path):
                files += path.rglob("*")
            elif paddle := layouts.layout_of(path):
                files += paddle.files()
            elif skeleton := read_skeleton(path):
                files += [path.parent / location for location in skeleton.external_files()]
    return files
