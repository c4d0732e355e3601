"""Finds a decoder, and the files that belong with it, in a folder or on the hub."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...core.errors import UsageError
from ...core.files import user_path
from ...core.text import listing
from .. import examples, hub
from . import config
from .config import Config, section

# A decoder's companions are the files that belong with it. Other graphs are keyed by these roles,
# and JSON files by their standard file names.
ENCODER, FIRST_DECODER, EMBEDDING = GRAPHS = "encoder", "first_decoder", "embedding"
TOKENIZER, PREPROCESSOR = "tokenizer.json", "preprocessor_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
COMPANIONS = (*config.NAMES, TOKENIZER, TOKENIZER_CONFIG, PREPROCESSOR)
_GRAPH_FILE_NAME = re.compile(
    r"(decoder_model_merged|decoder_with_past_model|decoder_model|encoder_model|embed_tokens|model)"
    r"(.*)\.onnx"
)
_DECODERS = ("decoder_model_merged", "decoder_with_past_model", "decoder_model", "model")


class _Location(NamedTuple):
    files: Collection[PurePosixPath]  # relative to the root folder or the repository
    name_of: Callable[[PurePosixPath], str]  # spells a file as a MODEL argument
    given: PurePosixPath  # the file or folder that the user named


def _locate(name: str) -> _Location:
    if name.startswith(hub.PREFIX):
        repository, given, revision = hub.split(name)
        at = f"@{revision}" if revision else ""
        files = set(map(PurePosixPath, hub.files_of(repository, revision)))
        return _Location(
            files, lambda file: f"{hub.PREFIX}{repository}{at}/{file}", PurePosixPath(given)
        )
    path = user_path(name)
    if not os.path.exists(path):  # noqa: PTH110  (does not raise on a name that is too long)
        raise UsageError(
            f"no such file or folder: '{name}'; give a decoder's .onnx file, its folder, "
            "hf:OWNER/REPO or example:decoder"
        )
    root = path if path.is_dir() else path.parent
    folder = PurePosixPath()
    if root.absolute().name == "onnx":  # the configuration files are one level up
        root, folder = Path(os.path.normpath(root / "..")), PurePosixPath("onnx")
    entries = (entry for pattern in ("*", "onnx/*") for entry in root.glob(pattern))
    files = {PurePosixPath(entry.relative_to(root).as_posix()) for entry in entries}
    return _Location(
        files, lambda file: str(root / file), folder if path.is_dir() else folder / path.name
    )


def local_file(name: str) -> Path:
    """Returns the local path of a JSON companion, after downloading it if it is on the hub."""
    return hub.download(name) if name.startswith(hub.PREFIX) else Path(name)


def config_of(companions: Mapping[str, str]) -> Config:
    return Config(
        {name: local_file(companions[name]) for name in config.NAMES if name in companions}
    )


def _json_files(
    location: _Location, folder: PurePosixPath, names: Collection[str] = (*config.NAMES, TOKENIZER)
) -> dict[str, str]:
    """Finds each of these JSON files in the folder, or else in its nearest parent that has it."""
    return {
        name: location.name_of(parent / name)
        for parent in reversed([folder, *folder.parents])
        for name in names
        if parent / name in location.files
    }


def _has_folder(model: str) -> bool:
    """An example, a commit's model and a model in memory have no files beside them."""
    return model.startswith(hub.PREFIX) or os.path.isfile(model)  # noqa: PTH113


def config_beside(name: str) -> Config:
    """Reads the configuration files in a model file's folder or above it."""
    if not _has_folder(name):
        return Config({})
    location = _locate(name)
    return config_of(_json_files(location, location.given.parent))


def file_beside(model: str, name: str) -> Path | None:
    if not _has_folder(model):
        return None
    location = _locate(model)
    found = _json_files(location, location.given.parent, [name])
    return local_file(found[name]) if found else None


def tokenizer_file(choice: str) -> Path:
    """Returns the file for --tokenizer, whose value is a file, a folder or a name on the hub."""
    if choice.startswith(hub.PREFIX):
        repository, given, revision = hub.split(choice)
        file = given if given.endswith(".json") else PurePosixPath(given, TOKENIZER)
        at = f"@{revision}" if revision else ""
        return hub.download(f"{hub.PREFIX}{repository}{at}/{file}")
    path = user_path(choice)
    if path.is_dir():
        path = path / TOKENIZER
    if not path.is_file():
        raise UsageError(f"--tokenizer {path} does not exist; give a {TOKENIZER} or hf:OWNER/REPO")
    return path


def tokenizer_for(model: str, choice: str | None) -> Path:
    """Returns the tokenizer file that --tokenizer names, or else the one beside the model."""
    file = tokenizer_file(choice) if choice else file_beside(model, TOKENIZER)
    if file is None:
        raise UsageError(f"there is no {TOKENIZER} beside it; name one with --tokenizer")
    return file


def find_decoder(name: str) -> tuple[str, dict[str, str]]:
    """Returns the graph that generates the tokens after the first, and its companions by role."""
    if name.startswith(examples.PREFIX):
        examples.check_name(name)
        return name, {}
    location = _locate(name)
    is_file = location.given.suffix.lower() in (".onnx", ".ort")
    json_files = _json_files(location, location.given.parent if is_file else location.given)
    genai = config_of(json_files).genai
    if section(genai, "model", "decoder").get("pipeline"):
        raise UsageError("its decoder is a pipeline of several graphs; export it as one graph")
    file = location.given if is_file else _choose_decoder(location, genai)
    graphs: dict[str, PurePosixPath] = {}
    if match := _GRAPH_FILE_NAME.fullmatch(file.name):
        file, graphs = _decoder_and_companions(location, file, *match.groups())
    for role in (ENCODER, EMBEDDING):
        if isinstance(filename := section(genai, "model", role).get("filename"), str):
            graphs[role] = file.parent / filename
    graph_names = {role: location.name_of(each) for role, each in graphs.items()}
    return location.name_of(file), json_files | graph_names


def _choose_decoder(location: _Location, genai: Mapping[str, object]) -> PurePosixPath:
    if isinstance(filename := section(genai, "model", "decoder").get("filename"), str):
        return location.given / filename
    for folder in (location.given, location.given / "onnx"):
        for part in _DECODERS:
            if (file := folder / f"{part}.onnx") in location.files:
                return file
    models = sorted(
        f for f in location.files if f.suffix == ".onnx" and location.given in f.parents
    )
    parts = [each for each in models if _GRAPH_FILE_NAME.fullmatch(each.name)]
    is_one_export = parts == models and len({_folder_and_suffix(each) for each in parts}) == 1
    if len(models) == 1 or is_one_export:
        return models[0]
    if not models:
        raise UsageError("it holds no .onnx file; name a decoder's file, or export one first")
    raise UsageError(f"it holds several models; name the decoder among {listing(models)}")


def part_of(file_name: str) -> str | None:
    """Returns the start of a graph's file name that says which part of an export it is."""
    return match[1] if (match := _GRAPH_FILE_NAME.fullmatch(file_name)) else None


def _folder_and_suffix(file: PurePosixPath) -> tuple[PurePosixPath, str]:
    return file.parent, _GRAPH_FILE_NAME.sub(r"\2", file.name)


def _decoder_and_companions(
    location: _Location, file: PurePosixPath, part: str, suffix: str
) -> tuple[PurePosixPath, dict[str, PurePosixPath]]:
    """Given any one graph of an export, returns the decoder and the other graphs by role.

    Optimum and transformers.js use the same file names, with one suffix for each precision.
    """

    def sibling(name: str, *suffixes: str) -> PurePosixPath | None:
        found = (file.with_name(f"{name}{each}.onnx") for each in (suffix, *suffixes))
        return next((each for each in found if each in location.files), None)

    if part in ("encoder_model", "embed_tokens"):
        file = next(filter(None, map(sibling, _DECODERS)), file)
    elif part == "decoder_model":
        file = sibling("decoder_with_past_model") or file
    graphs = {EMBEDDING: sibling("embed_tokens", "")}
    if file.name.startswith("decoder"):
        graphs[ENCODER] = sibling("encoder_model", "")
    if file.name.startswith("decoder_with_past_model"):
        graphs[FIRST_DECODER] = sibling("decoder_model")
    return file, {role: each for role, each in graphs.items() if each}
