"""Keeps a command from writing over what it reads, or over what another command is writing."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import NEVER_OVERWRITTEN, is_stream, user_path
from ..core.keys import short_hash
from ..models.data_places import find_data
from ..models.decoders.files import COMPANIONS
from ..models.discovery import files_behind
from ..store.result_file import is_result_file


def files_in_options(arguments: Namespace) -> list[str]:
    """The values of the shared flags that may name a file which is read."""
    given = vars(arguments)
    names = [
        given.get("data"),
        given.get("runner"),
        given.get("tokenizer"),
        (given.get("loss") or "").rpartition(":")[0],
        *(new for _, new in given.get("replace") or ()),
        *(text for _, text in given.get("input") or ()),
    ]
    for option in ("custom_ops", "runtime", "provider"):
        names += value if isinstance(value := given.get(option), list) else [value]
    return [name for name in names if name]


def check_not_read(flag: str, path: Path, read: Iterable[str]) -> None:
    """`read` are models and other files, as the user named them."""
    if not path.is_file():
        return
    in_hub_cache = any(folder.name.startswith("models--") for folder in path.resolve().parents)
    if in_hub_cache or any(_is_same(path, file) for name in read for file in _files_of(name)):
        raise UsageError(f"{flag} {path} would overwrite an input; give another file name")


def _files_of(name: str) -> Iterator[Path]:
    """A sweep saves its first row before it opens its last model, so these are found beforehand."""
    files = files_behind(name)
    yield from files
    folders = {each for file in files for each in (file, file.parent)}
    folders |= {folder / ".." for folder in folders if folder.absolute().name == "onnx"}
    yield from (folder / companion for folder in folders for companion in COMPANIONS)
    with suppress(BenchmarkError, OSError, ValueError):  # most names are no data
        yield from find_data(Workload(model="", data=name), Path())


def _is_same(path: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):  # a flag's value need not be a path
        return path.samefile(other)
    return False


def check_writable(
    flag: str,
    text: str,
    read: Iterable[str] = (),
    may_be_model: bool = False,
    is_result: bool = False,
) -> Path:
    """With `is_result`, the file may replace a result file, whose rows the caller keeps."""
    path = user_path(text)
    try:
        if path.is_dir() or text.endswith(("/", os.sep)):
            raise UsageError(f"{flag} '{text}' is a folder; give a file name")
        if is_stream(path):
            return path
        suffixes = {path.suffix.lower(), path.resolve().suffix.lower()}
        if suffixes.intersection(NEVER_OVERWRITTEN) and not may_be_model:
            raise UsageError(f"{flag} {text} would overwrite an input; give another file name")
        check_not_read(flag, path, read)
        if not is_result and is_result_file(path):
            raise UsageError(
                f"{flag} {text} would overwrite a result file with another format; "
                f"give {flag} a file name of its own"
            )
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"{flag} {text} is read-only; give another file name")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise UsageError(
            f"{flag} {text} cannot be written ({error.strerror}); "
            "make its folder or give another path"
        ) from error
    return path


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The system frees the lock when a command is killed, so a leftover lock file does no harm."""
    from filelock import FileLock, Timeout  # it is slow to import

    real = path.resolve()
    lock = FileLock(real.with_name(f".ortbench-{short_hash(real.name)}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise UsageError(
            f"another ortbench command is writing {path}; wait for it, or give another file name"
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
