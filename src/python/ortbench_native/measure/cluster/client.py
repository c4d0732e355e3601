"""Hands Dask one group of cases for each idle host. Dask runs it, and moves it if a worker dies."""

from __future__ import annotations

import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...case import Case, Plan
from ...errors import BenchmarkError, TargetLost, UsageError
from ...files import sha256_of
from ...models.discovery import open_model
from ...models.source import Source
from ...records import Environment, Report
from ...text import printable
from ..comparison import Rules, finished_part
from ..listener import Collector, Listener
from ..machine import describe_environment
from ..prepare import identity_of
from ..sweep import run_sweep
from ..targets.target import Target
from ..trial import failed_result, printable_workload
from .bundle import Bundle, is_built_in, pack
from .connection import Connection
from .tasks import Job, Outcome, renamed, run_job

_MOST_SENDINGS = 8  # to workers that then die, or lose the files


class _Group(NamedTuple):
    cases: Sequence[Case]
    ids: Sequence[str]
    models: Sequence[str]  # what the rows call them
    job: Job | BenchmarkError
    paths: dict[str, Path]  # by hash
    sendings: int = 0


class Cluster:
    has_python = True

    def __init__(self, address: str) -> None:
        self._address, self._command = address, secrets.token_hex(8)
        self._conversions: dict[str, str | None] = {}
        self._has_news = threading.Event()
        self._digest = cache(lambda path: sha256_of([path]))
        self._source = cache(lambda name: Source(open_model(name)._replace(skeleton=None)))

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self._address)

    @cached_property
    def environment(self) -> Environment:
        """Of this machine, which measures nothing: each row has its own."""
        here, runtimes = describe_environment(), self._connection.runtime_versions()
        versions = here.versions | {"onnxruntime": runtimes}
        return replace(here, target=self._connection.address, versions=versions)

    def sweep(
        self, cases: Sequence[Case], listener: Listener, earlier: Report | None = None
    ) -> None:
        def deliver(part: Report, is_new: bool) -> None:
            listener.finished(part.results[0], is_new)

        self._spread([[case] for case in cases], None, listener, earlier, deliver)

    def compare(
        self,
        groups: Sequence[Sequence[Case]],
        rules: Rules,
        listener: Listener,
        earlier: Report | None = None,
    ) -> None:
        self._spread(groups, rules.over(groups), listener, earlier, listener.finished_group)

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close(self._command)

    def _group(self, cases: Sequence[Case], rules: Rules | None) -> _Group:
        packed, files, models = (
            list[Case](),
            dict[str, Path](),
            [case.workload.model for case in cases],
        )
        job: Job | BenchmarkError
        try:
            for side, case in enumerate(cases):
                source = None if is_built_in(models[side]) else self._source(models[side])
                models[side] = source.file.name if source else models[side]
                if source and source.file.paddle:
                    self._check_conversion(case)
                theirs, own = pack(case, source)
                packed, files = [*packed, theirs], files | own
            digests = {name: self._digest(path) for name, path in files.items()}
            job = Job(self._command, Bundle(tuple(packed), digests), rules)
        except BenchmarkError as error:
            job, digests = error, {}
        # Not the hosts: any of them may take a case, and its row says which did.
        shared = self.environment.target, self.environment.versions, cases, [*digests.values()]
        ids = [identity_of([shared, side]) for side in range(len(cases))]
        return _Group(cases, ids, models, job, {each: files[n] for n, each in digests.items()})

    def _check_conversion(self, case: Case) -> None:
        """Here, since the hosts have no Paddle."""
        if (key := repr(case.workload)) not in self._conversions:
            collector = Collector(Report(environment=self.environment))
            run_sweep([Case(case.workload, plan=Plan(runs=1, warmup=0))], Target(), collector)
            self._conversions[key] = collector.report.results[0].error
        if error := self._conversions[key]:
            raise BenchmarkError(error)

    def _spread(
        self,
        sides: Sequence[Sequence[Case]],
        rules: Rules | None,
        listener: Listener,
        earlier: Report | None,
        deliver: Callable[[Report, bool], None],
    ) -> None:
        groups = [self._group(cases, rules) for cases in sides]
        listener.expects([each for group in groups for each in group.ids])
        done = {result.id: result for result in earlier.results} if earlier else {}
        waiting, running = deque[_Group](), dict[Any, tuple[str, _Group]]()
        for group in groups:
            if part := finished_part(earlier, done, group.ids):
                deliver(part, False)
            elif isinstance(group.job, BenchmarkError):
                deliver(self._failed(group, group.job, len(groups)), True)
            else:
                waiting.append(group)
        while waiting or running:
            for host in sorted(self._connection.hosts() - {host for host, _ in running.values()}):
                if waiting:
                    group = waiting.popleft()
                    running[self._submit(group, host)] = host, group
            label = next(iter(running.values()))[1].cases[0].workload.label
            listener.started(label, len(groups) - len(waiting) - len(running), len(groups))
            for future in self._finished(list(running)):
                host, group = running.pop(future)
                try:
                    outcome = self._outcome(future)
                    if outcome.part:
                        part = _labelled(outcome.part, group)
                    else:
                        group = self._supplied(group, outcome, listener)
                        running[self._submit(group, outcome.worker)] = host, group
                        continue
                except TargetLost:
                    raise
                except BenchmarkError as error:
                    part = self._failed(group, error, len(groups))
                deliver(part, True)

    def _submit(self, group: _Group, place: str) -> Any:
        with self._connection.guarded():
            future = self._connection.client.submit(
                run_job, group.job, workers=[place], allow_other_workers=True, pure=False
            )
        future.add_done_callback(lambda _: self._has_news.set())
        return future

    def _finished(self, futures: list[Any]) -> list[Any]:
        """It returns now and then, since a host may have joined."""
        self._has_news.wait(2)
        self._has_news.clear()
        return [future for future in futures if future.done()]

    def _outcome(self, future: Any) -> Outcome:
        from distributed import KilledWorker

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

    def _supplied(self, group: _Group, outcome: Outcome, listener: Listener) -> _Group:
        if group.sendings >= _MOST_SENDINGS:
            raise BenchmarkError("the workers keep losing its files; check their ORTBENCH_CACHE")
        for digest in outcome.missing:
            path = group.paths[digest]
            self._connection.send(path, digest, outcome.worker, self._command, listener.transferred)
        return group._replace(sendings=group.sendings + 1)

    def _failed(self, group: _Group, error: BenchmarkError, groups: int) -> Report:
        if isinstance(error, UsageError) and groups == 1:
            raise error
        rows = (failed_result(*each, error) for each in zip(group.ids, group.cases, strict=True))
        return Report(environment=self.environment, results=tuple(rows))


def _labelled(part: Report, group: _Group) -> Report:
    """With the user's own names for things, and the machine that measured them."""
    machine = replace(part.environment, command="", target="dask")
    rows = (
        replace(
            row,
            model=printable(group.models[int(row.id)]),
            workload=printable_workload(group.cases[int(row.id)]),
            settings=group.cases[int(row.id)].settings,
            host=machine.host,
            environment=machine,
        )
        for row in part.results
    )
    ids = {str(side): each for side, each in enumerate(group.ids)}
    return renamed(replace(part, results=tuple(rows)), ids)
