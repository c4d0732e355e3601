"""Reading and hashing files, and writing a file so that it is whole or untouched."""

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
_inputs: set[str] = set()  # the stamps of the files that this process has read as inputs


def user_path(text: str | Path) -> Path:
    """With `~` expanded. Path's own method raises where `~name` is nobody's."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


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


def check_input(path: Path, kind: type[BenchmarkError] = BenchmarkError) -> None:
    """Call this before opening a user's file. From then on, nothing is written over it."""
    refuse_lfs_pointer(path, kind)
    _inputs.update(map(repr, stamp_of([path])))


def is_stream(path: Path) -> bool:
    """True of a device or a pipe, such as /dev/null, which must never be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def write_atomically(path: Path, content: bytes) -> None:
    try:
        if is_stream(path):
            path.write_bytes(content)
        elif not _inputs.isdisjoint(map(repr, stamp_of([path]))):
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
