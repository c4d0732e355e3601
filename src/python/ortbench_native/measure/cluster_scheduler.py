"""Measures on a cluster. Each group becomes a job, whose outcome is turned into result rows."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..core.case import Case, Plan
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of
from ..core.keys import row_ids
from ..core.text import printable
from ..models import examples
from ..models.discovery import open_model
from ..models.source import Source
from ..results.events import Advanced, Event, Finished, Judged, Ordered, Sink, Started
from ..results.records import Environment, Part, Report
from ..targets.cluster import Cluster, Job
from ..targets.local import LocalTarget
from .cluster_files import pack, unpack
from .method import Groups, Method
from .scheduler import Scheduler
from .summary import bare_result


class Shipment(NamedTuple):
    """A group, as it is sent to a host."""

    cases: Sequence[Case]
    ids: Sequence[str]
    models: Sequence[str]  # the models' names, as the rows show them
    job: Job | BenchmarkError


class ClusterScheduler(Scheduler):
    """Each host runs an ordinary scheduler on one group at a time."""

    def __init__(self, target: Cluster, sink: Sink, earlier: Report | None) -> None:
        super().__init__(target, sink, earlier)
        self._cluster = target
        self._paddle_errors: dict[str, str | None] = {}
        self._digest = cache(lambda path: sha256_of([path]))
        # The graph is dropped, since a sweep of many models would keep them all in memory unused.
        self._source = cache(lambda name: Source(open_model(name)._replace(skeleton=None)))

    def run_groups(self, groups: Groups, method: Method) -> None:
        environment = self.target.environment
        versions = environment.versions["onnxruntime"]
        if "," in versions and any(c.settings.runtime == "installed" for g in groups for c in g):
            raise UsageError(
                f"the workers have different releases of ONNX Runtime ({versions}); "
                "choose one with --runtime VERSION"
            )
        shipments = [self._shipment(cases, method) for cases in groups]
        self.sink(Ordered([each for shipment in shipments for each in shipment.ids]))

        def finish(shipment: Shipment, outcome: tuple[Part, Environment] | BenchmarkError) -> None:
            if isinstance(outcome, UsageError) and len(groups) == 1:
                raise outcome
            if isinstance(outcome, BenchmarkError):
                pairs = zip(shipment.ids, shipment.cases, strict=True)
                part = Part(results=tuple(bare_result(*pair, outcome) for pair in pairs))
            else:
                kind = (environment.target or "").partition(":")[0]
                part = _labelled(shipment, *outcome, kind)
            self.sink(Finished(part))

        waiting, jobs = list[Shipment](), list[Job]()
        for shipment in shipments:
            if part := self.find(shipment.ids, method):
                self.sink(Finished(part, is_resumed=True))
            elif isinstance(shipment.job, BenchmarkError):
                finish(shipment, shipment.job)
            else:
                waiting.append(shipment)
                jobs.append(shipment.job)

        def on_progress(index: int, unfinished: int) -> None:
            self.sink(Started(waiting[index].cases, len(groups) - unfinished, len(groups)))

        self._cluster.run(jobs, on_progress, lambda index, outcome: finish(waiting[index], outcome))

    def _shipment(self, cases: Sequence[Case], method: Method) -> Shipment:
        packed, files = list[Case](), dict[str, Path]()
        models, failure = [case.workload.model for case in cases], None
        try:
            for place, case in enumerate(cases):
                source = None
                # A host builds the examples and the method's own models for itself.
                if not (method.make_model or models[place].startswith(examples.PREFIX)):
                    source = self._source(models[place])
                    models[place] = source.file.name
                if source and source.file.paddle:
                    self._check_against_paddle(case)
                loader = self.resolver.loader(case.settings)
                packed_case, case_files = pack(case, source, self._source, loader)
                packed.append(packed_case)
                files |= case_files
            digests = {name: self._digest(path) for name, path in files.items()}
        except BenchmarkError as error:
            failure, digests = error, {}
        # The fingerprint leaves out the hosts, because any of them may run a case. The row records
        # which one did.
        machine = self.target.environment
        fingerprint = [machine.target, machine.versions, sorted(digests.values())]
        ids = row_ids(cases, fingerprint, method.extra_key)
        paths = {digest: files[name] for name, digest in digests.items()}
        job = failure or Job(partial(_measure_on_host, packed, ids, method), digests, paths)
        return Shipment(cases, ids, models, job)

    def _check_against_paddle(self, case: Case) -> None:
        """Checks a converted model against Paddle on this machine, since the hosts lack Paddle."""
        if (key := repr(case.workload)) not in self._paddle_errors:
            with closing(LocalTarget()) as here:
                once = Case(case.workload, plan=Plan(runs=1, warmup=0))
                self._paddle_errors[key] = Scheduler(here).run_alone(once, fail_on_usage=True).error
        if error := self._paddle_errors[key]:
            raise BenchmarkError(error)


def _measure_on_host(
    packed: Sequence[Case],
    ids: Sequence[str],
    method: Method,
    folder: Path,
    is_abandoned: Callable[[], bool],
) -> tuple[Part, Environment]:
    """Measures one group on a host, and returns its rows and the host's description.

    The path of `folder` is removed from all messages, so that they show the user's own paths.
    """

    def stop_if_abandoned(event: Event) -> None:
        if isinstance(event, Advanced | Judged) and is_abandoned():
            raise KeyboardInterrupt

    stop_if_abandoned(Advanced(0))
    cases = unpack(packed, folder)
    try:
        with closing(LocalTarget()) as target:
            scheduler = Scheduler(target, stop_if_abandoned)
            scheduler.resolver.check(cases)
            group = scheduler.group(cases, method)
            group.ids = list(ids)
            outcome = scheduler.run(group, method, fail_on_usage=True), target.environment
    except BenchmarkError as error:
        raise type(error)(str(error).replace(str(folder), "")) from error
    time.sleep(cases[0].plan.cooldown or 0)
    text = msgspec.json.encode(outcome).replace(msgspec.json.encode(str(folder))[1:-1], b"")
    return msgspec.json.decode(text, type=tuple[Part, Environment])


def _labelled(shipment: Shipment, part: Part, environment: Environment, kind: str) -> Part:
    """Restores the user's own paths and names in the rows, and adds the host that measured them."""
    machine, rows = replace(environment, command="", target=kind), []
    for row in part.results:
        place = shipment.ids.index(row.id)
        asked, model = bare_result(row.id, shipment.cases[place], None), shipment.models[place]
        row = replace(row, key=asked.key, workload=asked.workload, settings=asked.settings)
        rows.append(replace(row, model=printable(model), host=machine.host, environment=machine))
    return replace(part, results=tuple(rows))
