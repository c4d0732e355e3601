"""Keeps a command from overwriting its own inputs, or a file that another command is writing."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import NEVER_OVERWRITTEN, is_stream, user_path
from ..core.keys import short_hash
from ..inputs.data_places import find_data
from ..models.decoders.files import COMPANIONS
from ..models.discovery import local_files_of
from ..results.result_file import is_result_file


def files_in_options(given: Mapping[str, Any]) -> list[str]:
    """Returns the values of the options that may name an input file."""
    names = [given.get("data"), given.get("runner"), given.get("tokenizer")]
    names.append((given.get("loss") or "").rpartition(":")[0])
    for option in ("replace", "input"):
        names += dict(given.get(option) or ()).values()
    for option in ("custom_ops", "runtime", "provider"):
        names += value if isinstance(value := given.get(option), list | tuple) else [value]
    return [name for name in names if name]


def check_not_read(flag: str, path: Path, read: Iterable[str]) -> None:
    """Raises UsageError if `path` is an input file, or is in the Hugging Face cache.

    `read` holds the models and other inputs, as the user named them.
    """
    if not path.is_file():
        return
    in_hub_cache = any(folder.name.startswith("models--") for folder in path.resolve().parents)
    if in_hub_cache or any(_is_same(path, file) for name in read for file in _files_of(name)):
        raise UsageError(f"{flag} {path} would overwrite an input; give another file name")


def _files_of(name: str) -> Iterator[Path]:
    """Yields every file that may be read for a model or data name.

    They must be found in advance, because a sweep saves its first row before it opens its last
    model.
    """
    files = local_files_of(name)
    yield from files
    folders = {each for file in files for each in (file, file.parent)}
    folders |= {folder / ".." for folder in folders if folder.absolute().name == "onnx"}
    yield from (folder / companion for folder in folders for companion in COMPANIONS)
    with suppress(BenchmarkError, OSError, ValueError):  # most names do not refer to data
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
    """Returns an output file's path, or raises UsageError if it must not or cannot be written.

    With `is_result`, the path may be an existing result file, since the caller preserves its rows.
    """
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
    """Holds a lock that keeps other ortbench commands from writing to `path`.

    The operating system releases the lock if the command is killed, so a leftover lock file is
    harmless.
    """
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
