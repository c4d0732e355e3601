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

# The other graphs of a generation. Every other companion is a JSON file, under its usual name.
ENCODER, FIRST_DECODER, EMBEDDING = GRAPHS = "encoder", "first_decoder", "embedding"
TOKENIZER, PREPROCESSOR = "tokenizer.json", "preprocessor_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
COMPANIONS = (*config.NAMES, TOKENIZER, TOKENIZER_CONFIG, PREPROCESSOR)
_PART = re.compile(
    r"(decoder_model_merged|decoder_with_past_model|decoder_model|encoder_model|embed_tokens|model)"
    r"(.*)\.onnx"
)
_DECODERS = ("decoder_model_merged", "decoder_with_past_model", "decoder_model", "model")


class _Place(NamedTuple):
    files: Collection[PurePosixPath]  # below the root
    name_of: Callable[[PurePosixPath], str]  # as a MODEL would be written
    given: PurePosixPath  # a file or a folder


def _place(name: str) -> _Place:
    if name.startswith(hub.PREFIX):
        repository, given, revision = hub.split(name)
        at = f"@{revision}" if revision else ""
        files = set(map(PurePosixPath, hub.files_of(repository, revision)))
        return _Place(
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
    if root.absolute().name == "onnx":  # its configuration lies one level up
        root, folder = Path(os.path.normpath(root / "..")), PurePosixPath("onnx")
    entries = (entry for pattern in ("*", "onnx/*") for entry in root.glob(pattern))
    files = {PurePosixPath(entry.relative_to(root).as_posix()) for entry in entries}
    return _Place(
        files, lambda file: str(root / file), folder if path.is_dir() else folder / path.name
    )


def local_file(name: str) -> Path:
    """A companion that is no graph."""
    return hub.download(name) if name.startswith(hub.PREFIX) else Path(name)


def config_of(companions: Mapping[str, str]) -> Config:
    return Config(
        {name: local_file(companions[name]) for name in config.NAMES if name in companions}
    )


def _texts(
    place: _Place, folder: PurePosixPath, names: Collection[str] = (*config.NAMES, TOKENIZER)
) -> dict[str, str]:
    """The nearest of each JSON file, in the folder or above it."""
    return {
        name: place.name_of(above / name)
        for above in reversed([folder, *folder.parents])
        for name in names
        if above / name in place.files
    }


def config_beside(name: str) -> Config:
    """For one model's file."""
    if name.startswith(examples.PREFIX):
        return Config({})
    place = _place(name)
    return config_of(_texts(place, place.given.parent))


def file_beside(model: str, name: str) -> Path | None:
    if not (model.startswith(hub.PREFIX) or os.path.isfile(model)):  # noqa: PTH113
        return None
    place = _place(model)
    found = _texts(place, place.given.parent, [name])
    return local_file(found[name]) if found else None


def tokenizer_file(choice: str) -> Path:
    """What --tokenizer names: a file, its folder, or a place on the hub."""
    if choice.startswith(hub.PREFIX):
        repository, given, revision = hub.split(choice)
        file = given if given.endswith(".json") else PurePosixPath(given, TOKENIZER)
        return hub.download(f"{hub.PREFIX}{repository}{f'@{revision}' if revision else ''}/{file}")
    path = user_path(choice)
    if not (path := path / TOKENIZER if path.is_dir() else path).is_file():
        raise UsageError(f"--tokenizer {path} does not exist; give a {TOKENIZER} or hf:OWNER/REPO")
    return path


def tokenizer_for(model: str, choice: str | None) -> Path:
    """The one that --tokenizer names, or else the one beside the model."""
    if (file := tokenizer_file(choice) if choice else file_beside(model, TOKENIZER)) is None:
        raise UsageError(f"there is no {TOKENIZER} beside it; name one with --tokenizer")
    return file


def find_decoder(name: str) -> tuple[str, dict[str, str]]:
    """Returns the graph that makes each later token, and its companions by their roles."""
    if name.startswith(examples.PREFIX):
        examples.check_name(name)
        return name, {}
    place = _place(name)
    is_file = place.given.suffix.lower() in (".onnx", ".ort")
    texts = _texts(place, place.given.parent if is_file else place.given)
    genai = config_of(texts).genai
    if section(genai, "model", "decoder").get("pipeline"):
        raise UsageError("its decoder is a pipeline of several graphs; export it as one graph")
    file = place.given if is_file else _choose(place, genai)
    graphs: dict[str, PurePosixPath] = {}
    if match := _PART.fullmatch(file.name):
        file, graphs = _with_parts(place, file, *match.groups())
    for role in (ENCODER, EMBEDDING):
        if isinstance(filename := section(genai, "model", role).get("filename"), str):
            graphs[role] = file.parent / filename
    return place.name_of(file), texts | {role: place.name_of(each) for role, each in graphs.items()}


def _choose(place: _Place, genai: Mapping[str, object]) -> PurePosixPath:
    if isinstance(filename := section(genai, "model", "decoder").get("filename"), str):
        return place.given / filename
    for folder in (place.given, place.given / "onnx"):
        for part in _DECODERS:
            if (file := folder / f"{part}.onnx") in place.files:
                return file
    models = sorted(f for f in place.files if f.suffix == ".onnx" and place.given in f.parents)
    parts = [each for each in models if _PART.fullmatch(each.name)]
    if len(models) == 1 or (parts == models and len({_suffix_of(each) for each in parts}) == 1):
        return models[0]
    if not models:
        raise UsageError("it holds no .onnx file; name a decoder's file, or export one first")
    raise UsageError(f"it holds several models; name the decoder among {listing(models)}")


def _suffix_of(file: PurePosixPath) -> tuple[PurePosixPath, str]:
    return file.parent, _PART.sub(r"\2", file.name)


def _with_parts(
    place: _Place, file: PurePosixPath, part: str, suffix: str
) -> tuple[PurePosixPath, dict[str, PurePosixPath]]:
    """optimum and transformers.js name the parts alike, with one suffix for each precision."""

    def sibling(name: str, *suffixes: str) -> PurePosixPath | None:
        found = (file.with_name(f"{name}{each}.onnx") for each in (suffix, *suffixes))
        return next((each for each in found if each in place.files), None)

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
