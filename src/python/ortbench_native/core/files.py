"""The cache folder, hashing files, and writing a file so that it is whole or untouched."""

import hashlib
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import BenchmarkError

_KEPT_SECONDS = 30 * 24 * 3600
OUR_SIGN = "made-by-ortbench"  # in the cache, which is also our folder when this is a device
LFS_POINTER_START = b"version https://git-lfs"
NEVER_OVERWRITTEN = (
    ".onnx", ".ort", ".onnx_data", ".data", ".bin", ".pb", ".npy", ".npz", ".safetensors",
    ".pdmodel", ".pdiparams", ".nb", ".so", ".dll", ".dylib",
)  # fmt: skip


def user_path(text: str | Path) -> Path:
    """With `~` expanded. Path's own method raises where `~name` is nobody's."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def cache_folder(name: str) -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    root = os.environ.get("ORTBENCH_CACHE") or Path(base, "ortbench_native")
    folder = user_path(Path(root, name)).absolute()
    try:
        if not folder.is_dir():
            folder.with_name(OUR_SIGN).mkdir(parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
    except OSError as error:
        raise BenchmarkError(
            f"cannot make the cache folder {folder} ({error.strerror}); "
            "set ORTBENCH_CACHE to a folder that you can write"
        ) from error
    return folder


def expiring_cache_folder(name: str) -> Path:
    """What it holds is dropped after 30 days."""
    folder = cache_folder(name)
    for path in folder.iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
    return folder


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def refuse_lfs_pointer(path: Path, kind: type[BenchmarkError] = BenchmarkError) -> None:
    """A clone without Git LFS has a short text in place of each large file."""
    with suppress(OSError):  # whoever reads the file reports that
        is_small = path.is_file() and path.stat().st_size < 1024
        if is_small and path.read_bytes().startswith(LFS_POINTER_START):
            raise kind(f"{path} is a Git LFS pointer, not the file itself; run 'git lfs pull'")


def is_stream(path: Path) -> bool:
    """True of a device or a pipe, such as /dev/null, which must never be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def write_atomically(path: Path, content: bytes) -> None:
    try:
        if is_stream(path):
            path.write_bytes(content)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> BenchmarkError:
    return BenchmarkError(f"cannot write {path} ({error.strerror}); free space or use another path")


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".ortbench-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafted_folder(folder: Path) -> Iterator[Path]:
    """An empty draft that becomes `folder` once filled. The draft's parent is scratch space."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another command made it at the same time
                raise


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


def stamp_of(files: Iterable[Path]) -> list[object]:
    """Changes whenever one of the files is written, replaced or removed."""
    found: list[object] = []
    for path in files:
        with suppress(OSError):
            facts = path.stat()
            found.append((facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    return found
