"""Copies a session's model into a recording, with the weights that the application gave it.

It runs inside the application, in any Python from 3.8, so it uses nothing else of ours.
"""

from __future__ import annotations

import hashlib
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

GIVEN_WEIGHTS = "given-weights.arrays"
# How protobuf stores the entry that names a tensor's external file, up to that name's length.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def append_arrays(file: Path, arrays: Iterable[Any]) -> None:
    with file.open("ab") as stream:
        for array in arrays:
            if array.dtype.kind == "O":  # strings, which NumPy would pickle
                texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
                array = np.array(texts, str).reshape(array.shape)
            np.save(stream, array, allow_pickle=False)


def keep_model(
    root: Path,
    model: Path | bytes,
    weights_folder: str | None,
    files: Mapping[str, Any],
    weights: Mapping[str, Any],
) -> str:
    """Copies the model once for all processes, and returns its place in the recording.

    `files` are its external files as buffers, and `weights` replace single initializers.
    """
    if isinstance(model, Path):
        facts, name = model.stat(), model.name
        digest = hashlib.sha256(ascii((model, facts.st_size, facts.st_mtime_ns)).encode())
        weights_folder = weights_folder or str(model.parent)
    else:
        digest, name = hashlib.sha256(model), "model.ort" if model[4:8] == b"ORTM" else "model.onnx"
    digest.update(ascii((weights_folder, list(files), list(weights))).encode())
    contents: list[Any] = [*files.values(), *map(np.ascontiguousarray, weights.values())]
    for content in contents:
        digest.update(content)
    folder = root / "models" / digest.hexdigest()[:12]
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            _copy(model, draft / name)
            given = {os.path.normpath(location): content for location, content in files.items()}
            for location in set(_external_files(draft / name)):
                if location in given:
                    _copy(given[location], draft / location)
                elif weights_folder and os.path.isfile(Path(weights_folder, location)):  # noqa: PTH113
                    _copy(Path(weights_folder, location), draft / location)
            if weights:
                append_arrays(draft / GIVEN_WEIGHTS, weights.values())
            with suppress(OSError):  # another process has just done the same
                draft.rename(folder)
    return f"models/{folder.name}/{name}"


def _copy(source: Any, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Path):
        shutil.copyfile(source, target)
    else:
        target.write_bytes(source)


def _external_files(model: Path) -> Iterator[str]:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        place = content.find(b"\x0a\x08location\x12")
        while place >= 0:
            if match := _LOCATION.match(content[place : place + 13]):
                length = sum((byte & 127) << 7 * n for n, byte in enumerate(match[1]))
                start = place + match.end()
                location = content[start : start + length].decode(errors="replace")
                if not Path(location).is_absolute() and ".." not in Path(location).parts:
                    yield os.path.normpath(location)
            place = content.find(b"\x0a\x08location\x12", place + 1)
