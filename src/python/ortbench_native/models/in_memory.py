"""Saves in-memory models and arrays to the cache, since workers can only read files."""

import hashlib
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError, UsageError
from ..core.files import drafted_folder, write_atomically

PREFIX = "memory:"


def name_for(model: Any) -> str:
    """Saves a ModelProto or a model's bytes to the cache, and returns its `memory:` name."""
    try:
        is_bytes = isinstance(model, bytes | bytearray | memoryview)
        content = bytes(model) if is_bytes else model.SerializeToString()
    except AttributeError as error:
        kind = type(model).__name__
        raise UsageError(f"a model is a path, a ModelProto or bytes, not {kind}") from error
    except Exception as error:  # protobuf's exception types depend on its version
        raise UsageError(f"the model cannot be serialised ({error}); save it to a file") from error
    return name_for_file(content, ".ort" if content[4:8] == b"ORTM" else ".onnx")


def name_for_file(content: bytes, suffix: str) -> str:
    path = cache_entry("given", f"{hashlib.sha256(content).hexdigest()[:12]}{suffix}")
    if not path.exists():
        write_atomically(path, content)
    return PREFIX + path.name


def path_of(name: str) -> Path:
    file = name.removeprefix(PREFIX)
    if not re.fullmatch(r"\w+\.\w+", file) or not (path := cache_entry("given", file)).exists():
        raise BenchmarkError("it was given from memory, and is no longer cached; give it again")
    return path


def folder_for(sets: Iterable[Mapping[str, Any]]) -> Path:
    """Saves each set of arrays as an .npz file, and returns their folder."""
    import numpy as np

    digest, saved = hashlib.sha256(), []
    for each in sets:
        if not isinstance(each, Mapping):
            raise UsageError("--data needs a path, or a list of dicts from input names to arrays")
        arrays = {str(name): np.asarray(value) for name, value in each.items()}
        saved.append({k: a.astype(str) if a.dtype == object else a for k, a in arrays.items()})
        for name, array in saved[-1].items():
            digest.update(ascii((len(saved), name, array.dtype, array.shape)).encode())
            digest.update(array.tobytes())
    if not saved:
        raise UsageError("--data is an empty list; give at least one dict of arrays")
    folder = cache_entry("given", digest.hexdigest()[:12])
    if not folder.exists():
        with drafted_folder(folder) as draft:
            for number, arrays in enumerate(saved):
                # np.savez takes the names as keywords, so an input could not be called "file".
                with zipfile.ZipFile(draft / f"{number}.npz", "w") as archive:
                    for name, array in arrays.items():
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                            np.save(member, array, allow_pickle=False)
    return folder
