"""What runs inside a Dask worker."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.files import cache_folder, sha256_of
from ..measure.listener import Collector
from ..measure.resolve import Preparer
from ..measure.trial import Trial
from ..records import Report
from ..studies.compare import Comparer, Rules
from ..studies.sweep import run_sweep
from ..targets.target import Target
from .bundle import ROOT, Bundle, stored, unpack

_abandoned: set[str] = set()


class Job(msgspec.Struct, frozen=True):
    """Not a tuple, which Dask would look into for tasks."""

    command: str  # tells this command's jobs from another's
    bundle: Bundle
    rules: Rules | None  # None for a case on its own


class Outcome(NamedTuple):
    """One of the three."""

    part: Report | None = None  # in which a row's id is its case's place in the job
    missing: Sequence[str] = ()  # hashes of files that this worker needs first
    refusal: BenchmarkError | None = None
    worker: str = ""


class _Watcher(Collector):
    def __init__(self, empty: Report, command: str) -> None:
        super().__init__(empty)
        self._command = command

    def advanced(self, share: float) -> None:
        if self._command in _abandoned:
            raise KeyboardInterrupt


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
    if missing := {each for each in job.bundle.files.values() if not stored(each).exists()}:
        return Outcome(missing=sorted(missing), worker=worker)
    folder = ROOT
    try:
        with _host_lock(), tempfile.TemporaryDirectory(dir=cache_folder("cluster")) as folder:
            part = _measure(job, unpack(job.bundle, Path(folder)))
            if pause := job.bundle.cases[0].plan.cooldown:
                time.sleep(pause)
    except BenchmarkError as error:
        return Outcome(refusal=type(error)(str(error).replace(folder, "")), worker=worker)
    except KeyboardInterrupt:
        return Outcome(worker=worker)
    # Messages then name each file as the user knows it.
    text = msgspec.json.encode(part).replace(msgspec.json.encode(folder)[1:-1], b"")
    return Outcome(msgspec.json.decode(text, type=Report), worker=worker)


def _host_lock() -> FileLock:
    """The system frees it the moment that a worker dies, where Dask's own waits out a lease."""
    # Not TMPDIR, which a batch system may set for each worker.
    folder = "/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir()
    return FileLock(Path(folder, "ortbench_native.lock"), mode=0o666, poll_interval=0.5)


def _measure(job: Job, cases: Sequence[Case]) -> Report:
    target = Target()
    watcher = _Watcher(Report(environment=target.environment), job.command)
    watcher.advanced(0)
    if job.rules is None:
        run_sweep(cases, target, watcher)
        places = {result.id: "0" for result in watcher.report.results}
    else:
        preparer = Preparer(cases, target)
        Comparer(target, watcher).run([cases], job.rules, preparer=preparer)
        places = {Trial(case, preparer, n).identity: str(n) for n, case in enumerate(cases)}
    return renamed(watcher.report, places)


def renamed(part: Report, ids: dict[str, str]) -> Report:
    return replace(
        part,
        results=tuple(replace(each, id=ids[each.id]) for each in part.results),
        comparisons=tuple(
            replace(each, baseline=ids[each.baseline], candidate=ids[each.candidate])
            for each in part.comparisons
        ),
    )
