"""The cache: a folder that holds only what we made, so that any of it may be deleted."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .errors import BenchmarkError
from .files import user_path

OUR_SIGN = "made-by-ortbench"  # in the cache, which is also our folder when this is a device
KEPT_DAYS = 30
_USES = ".used"  # a folder of empty files, since touching a model would make it look replaced


class Section(NamedTuple):
    contents: str
    is_private: bool = True  # it may hold the user's models or data


SECTIONS = {
    "runtimes": Section("releases of ONNX Runtime", is_private=False),
    "nvidia": Section("NVIDIA's libraries", is_private=False),
    "runners": Section("runners for devices", is_private=False),
    "examples": Section("built-in models", is_private=False),
    "hub": Section("hub models with external data"),
    "commits": Section("models from git commits"),
    "paddle": Section("Paddle's converter, and converted models"),
    "recorded": Section("recorded models with the weights that their application gave"),
    "given": Section("models and data that were given from memory"),
    "cluster": Section("files that were sent to this host of a cluster"),
    "sweeps": Section("results for --resume"),
    "traces": Section("traces of profiles"),
    "speeds": Section("the usual speed of each machine"),
}


def cache_root() -> Path:
    if chosen := os.environ.get("ORTBENCH_CACHE"):
        return user_path(Path(chosen, "ortbench-cache")).absolute()  # the user's files may be there
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    return user_path(Path(base, "ortbench_native")).absolute()


def cache_folder(section: str) -> Path:
    folder = cache_root() / section
    try:
        if not (folder / _USES).is_dir():
            folder.with_name(OUR_SIGN).mkdir(parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            if SECTIONS[section].is_private:
                folder.chmod(0o700)
            (folder / _USES).mkdir(exist_ok=True)
    except OSError as error:
        raise BenchmarkError(
            f"cannot make the cache folder {folder} ({error.strerror}); "
            "set ORTBENCH_CACHE to a folder that you can write"
        ) from error
    return folder


def cache_entry(section: str, name: str) -> Path:
    """Notes that the entry is in use. A new one first clears out those that no longer are."""
    path = cache_folder(section) / name
    with suppress(OSError):  # a cache that is read-only still serves
        if not path.exists():
            _remove_unused(section)
        (path.parent / _USES / name).touch()
    return path


def entries_of(section: str) -> list[Path]:
    return [path for path in (cache_root() / section).glob("*") if path.name != _USES]


def remove_entry(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    (path.parent / _USES / path.name).unlink(missing_ok=True)


def _remove_unused(section: str) -> None:
    oldest_kept = time.time() - KEPT_DAYS * 24 * 3600
    for path in entries_of(section):
        use = path.parent / _USES / path.name
        with suppress(OSError):
            used_at = use.stat().st_mtime if use.exists() else 0
            if max(path.lstat().st_mtime, used_at) < oldest_kept:
                remove_entry(path)
