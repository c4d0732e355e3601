"""The cache folder. It holds only files that ortbench made, so any of them may be deleted."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .errors import BenchmarkError
from .files import user_path

# Marks the cache as made by ortbench. When this machine is used as a device, the same folder is our
# working folder, and the host checks for this marker.
OUR_SIGN = "made-by-ortbench"
KEPT_DAYS = 30
# Holds an empty file for each entry, whose modification time records the entry's last use. Touching
# a cached model itself would make it look as if it had been replaced.
_LAST_USE_FOLDER = ".used"


class Section(NamedTuple):
    contents: str
    is_private: bool = True  # only the owner may read it, as it may hold the user's models or data


SECTIONS = {
    "runtimes": Section("releases of ONNX Runtime and of other engines", is_private=False),
    "nvidia": Section("NVIDIA's libraries", is_private=False),
    "runners": Section("runners for devices", is_private=False),
    "examples": Section("built-in models", is_private=False),
    "hub": Section("hub models with external data"),
    "commits": Section("models from git commits"),
    "paddle": Section("Paddle's converter, and converted models"),
    "recorded": Section("recorded models with the weights that their application gave"),
    "given": Section("models and data that were given from memory"),
    "cluster": Section("files that were sent to this host of a cluster"),
    "optimizing": Section("candidates of an unfinished 'optimize'"),
    "sweeps": Section("results for --resume"),
    "traces": Section("traces of profiles"),
    "speeds": Section("the usual speed of each machine"),
}


def cache_root() -> Path:
    if chosen := os.environ.get("ORTBENCH_CACHE"):
        # A subfolder, because the chosen folder may also hold the user's own files.
        return user_path(Path(chosen, "ortbench-cache")).absolute()
    import platformdirs  # a short command needs no cache

    return platformdirs.user_cache_path("ortbench_native", appauthor=False, opinion=False)


def cache_folder(section: str) -> Path:
    folder = cache_root() / section
    try:
        if not (folder / _LAST_USE_FOLDER).is_dir():
            folder.with_name(OUR_SIGN).mkdir(parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            if SECTIONS[section].is_private:
                folder.chmod(0o700)
            (folder / _LAST_USE_FOLDER).mkdir(exist_ok=True)
    except OSError as error:
        raise BenchmarkError(
            f"cannot make the cache folder {folder} ({error.strerror}); "
            "set ORTBENCH_CACHE to a folder that you can write"
        ) from error
    return folder


def cache_entry(section: str, name: str) -> Path:
    """Returns the path of an entry, and records its use.

    If the entry is new, the section's expired entries are removed first.
    """
    path = cache_folder(section) / name
    with suppress(OSError):  # a read-only cache is still usable
        if not path.exists():
            _remove_unused(section)
        (path.parent / _LAST_USE_FOLDER / name).touch()
    return path


def entries_of(section: str) -> list[Path]:
    return [path for path in (cache_root() / section).glob("*") if path.name != _LAST_USE_FOLDER]


def remove_entry(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    (path.parent / _LAST_USE_FOLDER / path.name).unlink(missing_ok=True)


def _remove_unused(section: str) -> None:
    oldest_kept = time.time() - KEPT_DAYS * 24 * 3600
    for path in entries_of(section):
        last_use = path.parent / _LAST_USE_FOLDER / path.name
        with suppress(OSError):
            used_at = last_use.stat().st_mtime if last_use.exists() else 0
            if max(path.lstat().st_mtime, used_at) < oldest_kept:
                remove_entry(path)
