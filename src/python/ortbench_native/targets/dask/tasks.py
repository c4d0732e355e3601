"""The functions that run inside a Dask worker."""

import tempfile
from collections.abc import Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from ...core.cache import cache_entry, cache_folder
from ...core.errors import BenchmarkError
from ...core.files import link_or_copy, sha256_of
from ..cluster import Job

_abandoned: set[str] = set()


class Outcome(NamedTuple):
    """Holds the job's result, or the files that are missing, or an error."""

    worker: str
    result: object = None
    missing: Sequence[str] = ()  # hashes of files that this worker needs first
    refusal: BenchmarkError | None = None


def stored(digest: str) -> Path:
    return cache_entry("cluster", digest)


def abandon(command: str) -> None:
    """Tells a command's running jobs to stop, since Dask cannot cancel a task that has started."""
    _abandoned.add(command)


def is_measuring() -> bool:
    try:
        with _host_lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


def store_chunk(digest: str, command: str, offset: int, chunk: bytes, is_last: bool) -> None:
    draft = stored(digest).with_suffix(f".{command}")
    try:
        with draft.open("ab" if offset else "wb") as file:
            file.write(chunk)
        if is_last and sha256_of([draft]) == digest:
            draft.replace(stored(digest))
        elif is_last:
            draft.unlink()
            raise BenchmarkError("(it changed on the way); run again")
    except OSError as error:
        draft.unlink(missing_ok=True)
        advice = "free space there, or set its ORTBENCH_CACHE"
        raise BenchmarkError(f"({error.strerror}); {advice}") from error


def run_job(job: Job, command: str) -> Outcome:
    """Runs a job, unless files are missing. `command` identifies the command that sent it."""
    from distributed import get_worker

    worker = get_worker().address
    if missing := {each for each in job.digests.values() if not stored(each).exists()}:
        return Outcome(worker, missing=sorted(missing))
    try:
        with _host_lock(), tempfile.TemporaryDirectory(dir=cache_folder("cluster")) as folder:
            for name, digest in job.digests.items():
                link_or_copy(stored(digest), Path(folder, name))
            return Outcome(worker, job.work(Path(folder), lambda: command in _abandoned))
    except BenchmarkError as error:
        return Outcome(worker, refusal=error)
    except KeyboardInterrupt:
        return Outcome(worker)


def _host_lock() -> FileLock:
    """Returns the lock that a host holds while it measures.

    The system releases a file lock as soon as a worker dies. Dask's own lock would wait for a lease
    to expire.
    """
    # Avoid TMPDIR, which a batch system may set differently for each worker.
    folder = "/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir()
    return FileLock(Path(folder, "ortbench_native.lock"), mode=0o666, poll_interval=0.5)


def runtime_version() -> str:
    """Returns ONNX Runtime's version. Several distributions provide it, such as onnxruntime-gpu."""
    names = packages_distributions()["onnxruntime"]
    return ", ".join(sorted({version(name) for name in names}))
