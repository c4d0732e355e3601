"""A cluster as a site: cases become jobs, and what comes back becomes rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Case, Plan, Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of, short_hash
from ..core.text import printable
from ..measure.listener import Collector, Listener
from ..measure.trial import failed_result, printable_workload
from ..models.discovery import open_model
from ..models.source import Source
from ..records import Environment, Peak, Report
from ..studies.compare import Rules, finished_part
from ..studies.sweep import run_sweep
from ..targets.machine import describe_environment
from ..targets.target import Target
from .bundle import Bundle, is_built_in, pack
from .connection import Connection
from .feed import Feed, Group
from .tasks import Job, renamed


class Cluster:
    has_python = True

    def __init__(self, address: str) -> None:
        self._address = address
        self._conversions: dict[str, str | None] = {}
        self._digest = cache(lambda path: sha256_of([path]))
        # Without the graph, which a sweep of many models would keep for nothing.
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

    def peaks(self, settings: Iterable[Settings]) -> tuple[Peak, ...]:
        """None, since no one host's would hold for the rest."""
        return ()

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
            self._connection.close()

    def _group(self, cases: Sequence[Case], rules: Rules | None) -> Group:
        packed, files = list[Case](), dict[str, Path]()
        models = [case.workload.model for case in cases]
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
            job = Job(self._connection.command, Bundle(tuple(packed), digests), rules)
        except BenchmarkError as error:
            job, digests = error, {}
        # Not the hosts: any of them may take a case, and its row says which did.
        shared = self.environment.target, self.environment.versions, cases, [*digests.values()]
        ids = [short_hash([shared, side]) for side in range(len(cases))]
        return Group(cases, ids, models, job, {each: files[n] for n, each in digests.items()})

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
        versions = self.environment.versions["onnxruntime"]
        if "," in versions and any(c.settings.runtime == "installed" for s in sides for c in s):
            raise UsageError(
                f"the workers have different releases of ONNX Runtime ({versions}); "
                "choose one with --runtime VERSION"
            )
        groups = [self._group(cases, rules) for cases in sides]
        listener.expects([each for group in groups for each in group.ids])
        done, waiting = {result.id: result for result in earlier.results} if earlier else {}, []

        def on_end(group: Group, outcome: Report | BenchmarkError) -> None:
            if isinstance(outcome, Report):
                deliver(_labelled(outcome, group), True)
            else:
                deliver(self._failed(group, outcome, len(groups)), True)

        for group in groups:
            if part := finished_part(earlier, done, group.ids):
                deliver(part, False)
            elif isinstance(group.job, BenchmarkError):
                on_end(group, group.job)
            else:
                waiting.append(group)
        Feed(self._connection, listener, on_end).run(waiting, len(groups))

    def _failed(self, group: Group, error: BenchmarkError, groups: int) -> Report:
        if isinstance(error, UsageError) and groups == 1:
            raise error
        rows = (failed_result(*each, error) for each in zip(group.ids, group.cases, strict=True))
        return Report(environment=self.environment, results=tuple(rows))


def _labelled(part: Report, group: Group) -> Report:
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
