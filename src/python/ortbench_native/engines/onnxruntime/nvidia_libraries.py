"""Puts NVIDIA's libraries from pip ahead of the system's, as ONNX Runtime's Python package does."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

_VARIABLE = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
_PATTERNS = ("*/bin", "*/bin/x86_64", "*/bin/arm64") if os.name == "nt" else ("*/lib",)


def search_path(fetched: Sequence[Path]) -> dict[str, str]:
    """Returns the environment variable that puts NVIDIA's libraries on the search path.

    `fetched` lists folders named nvidia in the cache. They come before any installed packages.
    """
    roots = [*fetched, *_package_folders("nvidia")]
    folders = [path for root in roots for each in _PATTERNS for path in sorted(root.glob(each))]
    folders += _package_folders("tensorrt_libs")
    if os.name == "nt":  # on Windows, PyTorch bundles its own copies
        folders += [root / "lib" for root in _package_folders("torch")]
    paths = filter(None, [*map(str, folders), os.environ.get(_VARIABLE)])
    return {_VARIABLE: os.pathsep.join(paths)} if folders else {}


def _package_folders(package: str) -> list[Path]:
    spec = find_spec(package)
    return list(map(Path, spec.submodule_search_locations or ())) if spec else []
