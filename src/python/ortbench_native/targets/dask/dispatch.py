"""Hands Dask one job for each idle host, and sends a host the files that it lacks."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...core.errors import BenchmarkError, TargetLost
from ..cluster import Job
from ..target import OnTransfer
from .connection import Connection
from .tasks import Outcome, run_job

_MAX_UPLOADS = 8  # of one job's files, to workers that then die or lose them


class _Entry(NamedTuple):
    number: int
    job: Job
    uploads: int = 0  # how often its files have been sent


class Dispatcher:
    def __init__(
        self,
        connection: Connection,
        on_transfer: OnTransfer,
        on_progress: Callable[[int, int], None],
        on_end: Callable[[int, Any], None],
    ) -> None:
        self._connection, self._on_transfer = connection, on_transfer
        self._on_progress, self._on_end = on_progress, on_end
        self._waiting = deque[_Entry]()
        self._running: dict[Any, tuple[str, _Entry]] = {}  # by future, with its host
        self._lacking_files = deque[tuple[str, _Entry, Outcome]]()
        self._job_finished = threading.Event()

    def run(self, jobs: Sequence[Job]) -> None:
        self._waiting.extend(_Entry(number, job) for number, job in enumerate(jobs))
        while self._waiting or self._running or self._lacking_files:
            self._collect_and_submit()
            if self._lacking_files:
                self._send_missing_files(*self._lacking_files[0])
                self._lacking_files.popleft()
            elif self._running:
                _, entry = next(iter(self._running.values()))
                self._on_progress(entry.number, len(self._waiting) + len(self._running))
                self._job_finished.wait(2)  # with a timeout, since a new host may join
                self._job_finished.clear()

    def _collect_and_submit(self) -> None:
        """Collects the jobs that have finished, and submits a waiting job to each idle host."""
        for future in [each for each in self._running if each.done()]:
            host, entry = self._running.pop(future)
            try:
                outcome = self._outcome(future)
            except TargetLost:
                raise
            except BenchmarkError as error:
                self._on_end(entry.number, error)
                continue
            if outcome.result:
                self._on_end(entry.number, outcome.result)
            else:
                self._lacking_files.append((host, entry, outcome))
        if self._waiting or self._running:
            busy = {host for host, *_ in (*self._running.values(), *self._lacking_files)}
            for host in sorted(self._connection.hosts() - busy)[: len(self._waiting)]:
                self._submit(self._waiting.popleft(), host, host)

    def _submit(self, entry: _Entry, host: str, place: str) -> None:
        with self._connection.guarded():
            future = self._connection.client.submit(
                run_job,
                entry.job,
                self._connection.command,
                workers=[place],
                allow_other_workers=True,
                pure=False,
            )
        future.add_done_callback(lambda _: self._job_finished.set())
        self._running[future] = host, entry

    def _outcome(self, future: Any) -> Outcome:
        from distributed import KilledWorker

        if future.cancelled():
            raise self._connection.lost_link_error("its scheduler dropped our work")
        with self._connection.guarded():
            error = future.exception()
            if error is None:
                outcome: Outcome = future.result()
                if outcome.refusal:
                    raise type(outcome.refusal)(f"on {outcome.worker}: {outcome.refusal}")
                return outcome
        if isinstance(error, KilledWorker):
            raise BenchmarkError("every worker that took it died; if memory ran out, use less")
        raise BenchmarkError(f"the cluster failed on it ({error!r}); check its workers' logs")

    def _send_missing_files(self, host: str, entry: _Entry, outcome: Outcome) -> None:
        def on_progress(name: str, sent: int, size: int) -> None:
            self._on_transfer(name, sent, size)
            self._collect_and_submit()  # the other hosts must not wait for a long transfer

        if entry.uploads >= _MAX_UPLOADS:
            message = "the workers keep losing its files; check their logs and ORTBENCH_CACHE"
            self._on_end(entry.number, BenchmarkError(message))
            return
        for digest in outcome.missing:
            path = entry.job.paths[digest]
            if refusal := self._connection.send(path, digest, outcome.worker, on_progress):
                self._on_end(entry.number, refusal)
                return
        self._submit(entry._replace(uploads=entry.uploads + 1), host, outcome.worker)
