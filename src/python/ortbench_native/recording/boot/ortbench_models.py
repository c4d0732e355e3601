"""Copies a session's model into a recording, with the weights that the application gave it.

This runs inside the application, on any Python from 3.8, so it must not import ortbench_native.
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
# The protobuf bytes that precede the name of a tensor's external file. The group is the name's
# length, as a varint.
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
    """Copies the model once for all processes, and returns its path within the recording.

    `files` holds the model's external data files as buffers, and `weights` holds the arrays that
    replace individual initializers.
    """
    if isinstance(model, Path):
        stat, name = model.stat(), model.name
        digest = hashlib.sha256(ascii((model, stat.st_size, stat.st_mtime_ns)).encode())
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
        offset = content.find(b"\x0a\x08location\x12")
        while offset >= 0:
            if match := _LOCATION.match(content[offset : offset + 13]):
                length = sum((byte & 127) << 7 * n for n, byte in enumerate(match[1]))
                start = offset + match.end()
                location = content[start : start + length].decode(errors="replace")
                if not Path(location).is_absolute() and ".." not in Path(location).parts:
                    yield os.path.normpath(location)
            offset = content.find(b"\x0a\x08location\x12", offset + 1)
