"""What runs inside a Dask worker."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout

from ..core.cache import cache_folder
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.files import sha256_of
from ..measure.events import Advanced, Event, Judged
from ..records import Environment, Part
from ..studies.study import Method, Study
from ..targets.target import Target
from .bundle import ROOT, stored, unpack

_abandoned: set[str] = set()


class Job(msgspec.Struct, frozen=True):
    """Not a tuple, which Dask would look into for tasks."""

    command: str  # tells this command's jobs from another's
    cases: tuple[Case, ...]  # with every path below ROOT
    files: dict[str, str]  # the hash of each, by its path below ROOT
    method: Method
    ids: Sequence[str]  # of its rows


class Outcome(NamedTuple):
    """It has a part with the machine that measured it, or missing files, or a refusal."""

    part: tuple[Part, Environment] | None = None
    missing: Sequence[str] = ()  # hashes of files that this worker needs first
    refusal: BenchmarkError | None = None
    worker: str = ""


def abandon(command: str) -> None:
    """Dask cannot stop a task that has started."""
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


def run_job(job: Job) -> Outcome:
    from distributed import get_worker

    worker = get_worker().address
    if missing := {each for each in job.files.values() if not stored(each).exists()}:
        return Outcome(missing=sorted(missing), worker=worker)
    folder = ROOT
    try:
        with _host_lock(), tempfile.TemporaryDirectory(dir=cache_folder("cluster")) as folder:
            part = _measure(job, unpack(job.cases, job.files, Path(folder)))
            if pause := job.cases[0].plan.cooldown:
                time.sleep(pause)
    except BenchmarkError as error:
        return Outcome(refusal=type(error)(str(error).replace(folder, "")), worker=worker)
    except KeyboardInterrupt:
        return Outcome(worker=worker)
    # Messages then name each file as the user knows it.
    text = msgspec.json.encode(part).replace(msgspec.json.encode(folder)[1:-1], b"")
    return Outcome(msgspec.json.decode(text, type=tuple[Part, Environment]), worker=worker)


def _host_lock() -> FileLock:
    """The system frees it the moment that a worker dies, where Dask's own waits out a lease."""
    # Not TMPDIR, which a batch system may set for each worker.
    folder = "/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir()
    return FileLock(Path(folder, "ortbench_native.lock"), mode=0o666, poll_interval=0.5)


def _measure(job: Job, cases: Sequence[Case]) -> tuple[Part, Environment]:
    def stop_if_abandoned(event: Event) -> None:
        if isinstance(event, Advanced | Judged) and job.command in _abandoned:
            raise KeyboardInterrupt

    stop_if_abandoned(Advanced(0))
    with closing(Target()) as target:
        study = Study(target, stop_if_abandoned)
        study.resolver.check(cases)
        group = study.group(cases, job.method)
        group.ids = list(job.ids)
        return study.run(group, job.method, refuses=True), target.environment


def runtime_version() -> str:
    """Several distributions give the package, such as onnxruntime-gpu."""
    names = packages_distributions()["onnxruntime"]
    return ", ".join(sorted({version(name) for name in names}))
