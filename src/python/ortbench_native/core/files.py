"""Reads and hashes files, and writes them atomically."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import BenchmarkError

LFS_POINTER_START = b"version https://git-lfs"
NEVER_OVERWRITTEN = (
    ".onnx", ".ort", ".onnx_data", ".data", ".bin", ".pb", ".npy", ".npz", ".safetensors",
    ".pdmodel", ".pdiparams", ".nb", ".so", ".dll", ".dylib",
)  # fmt: skip
_input_stamps: set[str] = set()  # the stamps of the files that this process has read as inputs


def user_path(text: str | Path) -> Path:
    """Returns the path with `~` expanded.

    Path.expanduser is not used, because it raises an error for `~name` if there is no such user.
    """
    return Path(os.path.expanduser(text))  # noqa: PTH111


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def refuse_lfs_pointer(path: Path, kind: type[BenchmarkError] = BenchmarkError) -> None:
    """Raises an error if the file is a Git LFS pointer.

    In a clone made without Git LFS, such a short text file replaces each large file.
    """
    with suppress(OSError):  # the code that reads the file reports such errors
        is_small = path.is_file() and path.stat().st_size < 1024
        if is_small and path.read_bytes().startswith(LFS_POINTER_START):
            raise kind(f"{path} is a Git LFS pointer, not the file itself; run 'git lfs pull'")


def check_input(path: Path, kind: type[BenchmarkError] = BenchmarkError) -> None:
    """Checks a user's file before it is opened, and protects it from being overwritten later."""
    refuse_lfs_pointer(path, kind)
    _input_stamps.update(map(repr, stamp_of([path])))


def is_stream(path: Path) -> bool:
    """Returns whether the path is a device or pipe, such as /dev/null, which is never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def write_atomically(path: Path, content: bytes) -> None:
    try:
        if is_stream(path):
            path.write_bytes(content)
        elif not _input_stamps.isdisjoint(map(repr, stamp_of([path]))):
            raise BenchmarkError(f"{path} was read as an input, so it is kept; give another name")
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
    """Yields an empty folder to fill, and then renames it to `folder`.

    The caller may use the yielded folder's parent for temporary files.
    """
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another command made it at the same time
                raise


def sha256_of(files: Iterable[Path]) -> str:
    """Returns the SHA-256 of the files' concatenated contents."""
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
    """Returns a value that changes whenever one of the files is written, replaced or removed."""
    found: list[object] = []
    for path in files:
        with suppress(OSError):
            stat = path.stat()
            found.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return found
