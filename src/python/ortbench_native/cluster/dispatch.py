"""Hands Dask one group of cases for each idle host. Dask runs it, and moves it if a worker dies."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost
from ..measure.events import Sink, Started, Transferred
from ..records import Environment, Part
from .connection import Connection
from .tasks import Job, Outcome, run_job

_MOST_SENDINGS = 8  # to workers that then die, or lose the files


class Shipment(NamedTuple):
    """A group, as it is sent to a host."""

    cases: Sequence[Case]
    ids: Sequence[str]
    models: Sequence[str]  # what the rows call them
    job: Job | BenchmarkError
    paths: dict[str, Path]  # by hash
    sendings: int = 0


class Dispatcher:
    def __init__(
        self,
        connection: Connection,
        sink: Sink,
        on_end: Callable[[Shipment, tuple[Part, Environment] | BenchmarkError], None],
    ) -> None:
        self._connection, self._sink, self._on_end = connection, sink, on_end
        self._waiting = deque[Shipment]()
        self._running: dict[Any, tuple[str, Shipment]] = {}  # by future, with its host
        self._needy = deque[tuple[str, Shipment, Outcome]]()  # their workers lack files
        self._has_news = threading.Event()

    def run(self, groups: Sequence[Shipment], total: int) -> None:
        self._waiting.extend(groups)
        while self._waiting or self._running or self._needy:
            self._turn()
            if self._needy:
                self._supply(*self._needy[0])
                self._needy.popleft()
            elif self._running:
                cases = next(iter(self._running.values()))[1].cases
                done = total - len(self._waiting) - len(self._running)
                self._sink(Started(cases, done, total))
                self._has_news.wait(2)  # not for ever, since a host may join
                self._has_news.clear()

    def _turn(self) -> None:
        """Takes in what has ended, and gives each idle host more."""
        for future in [each for each in self._running if each.done()]:
            host, group = self._running.pop(future)
            try:
                outcome = self._outcome(future)
            except TargetLost:
                raise
            except BenchmarkError as error:
                self._on_end(group, error)
                continue
            if outcome.part:
                self._on_end(group, outcome.part)
            else:
                self._needy.append((host, group, outcome))
        if self._waiting or self._running:
            busy = {host for host, *_ in (*self._running.values(), *self._needy)}
            for host in sorted(self._connection.hosts() - busy)[: len(self._waiting)]:
                self._submit(self._waiting.popleft(), host, host)

    def _submit(self, group: Shipment, host: str, place: str) -> None:
        with self._connection.guarded():
            future = self._connection.client.submit(
                run_job, group.job, workers=[place], allow_other_workers=True, pure=False
            )
        future.add_done_callback(lambda _: self._has_news.set())
        self._running[future] = host, group

    def _outcome(self, future: Any) -> Outcome:
        from distributed import KilledWorker

        if future.cancelled():
            raise self._connection.loss("its scheduler dropped our work")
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

    def _supply(self, host: str, group: Shipment, outcome: Outcome) -> None:
        def on_progress(name: str, sent: int, size: int) -> None:
            self._sink(Transferred(name, sent, size))
            self._turn()  # the other hosts must not wait for a long transfer

        if group.sendings >= _MOST_SENDINGS:
            message = "the workers keep losing its files; check their logs and ORTBENCH_CACHE"
            self._on_end(group, BenchmarkError(message))
            return
        for digest in outcome.missing:
            path = group.paths[digest]
            if refusal := self._connection.send(path, digest, outcome.worker, on_progress):
                self._on_end(group, refusal)
                return
        self._submit(group._replace(sendings=group.sendings + 1), host, outcome.worker)
