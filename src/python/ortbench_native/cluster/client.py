"""A cluster as a target: groups become jobs, and what comes back becomes rows."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Case, Plan
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of
from ..core.keys import row_ids
from ..core.text import printable
from ..measure.events import Finished, Ordered, Sink
from ..measure.summary import bare_result
from ..models.discovery import open_model
from ..models.source import Source
from ..records import Environment, Part, Report
from ..studies.study import Groups, Method, Study
from ..targets.target import Target
from .bundle import is_built_in, pack
from .connection import Connection
from .dispatch import Dispatcher, Shipment
from .tasks import Job


class Cluster(Target):
    is_cluster = True

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address

    @cached_property
    def connection(self) -> Connection:
        return Connection(self._address)

    def _describe(self) -> Environment:
        """Describes this machine, which measures nothing. Each row has its own."""
        here = super()._describe()
        versions = here.versions | {"onnxruntime": self.connection.runtime_versions()}
        return replace(here, target=self.connection.address, versions=versions)

    def close(self) -> None:
        if "connection" in vars(self):
            self.connection.close()


class ClusterStudy(Study):
    """Each host runs an ordinary study on one group at a time."""

    def __init__(self, target: Target, sink: Sink, earlier: Report | None) -> None:
        super().__init__(target, sink, earlier)
        assert isinstance(target, Cluster)
        self._connection = target.connection
        self._paddle_errors: dict[str, str | None] = {}
        self._digest = cache(lambda path: sha256_of([path]))
        # Without the graph, which a sweep of many models would keep for nothing.
        self._source = cache(lambda name: Source(open_model(name)._replace(skeleton=None)))

    def run_groups(self, groups: Groups, method: Method) -> None:
        versions = self.target.environment.versions["onnxruntime"]
        if "," in versions and any(c.settings.runtime == "installed" for g in groups for c in g):
            raise UsageError(
                f"the workers have different releases of ONNX Runtime ({versions}); "
                "choose one with --runtime VERSION"
            )
        shipments, waiting = [self._shipment(cases, method) for cases in groups], []
        self.sink(Ordered([each for shipment in shipments for each in shipment.ids]))

        def on_end(shipment: Shipment, outcome: tuple[Part, Environment] | BenchmarkError) -> None:
            if isinstance(outcome, UsageError) and len(groups) == 1:
                raise outcome
            if isinstance(outcome, BenchmarkError):
                pairs = zip(shipment.ids, shipment.cases, strict=True)
                part = Part(results=tuple(bare_result(*pair, outcome) for pair in pairs))
            else:
                part = _labelled(shipment, *outcome)
            self.sink(Finished(part))

        for shipment in shipments:
            if part := self.find(shipment.ids, method):
                self.sink(Finished(part, is_resumed=True))
            elif isinstance(shipment.job, BenchmarkError):
                on_end(shipment, shipment.job)
            else:
                waiting.append(shipment)
        Dispatcher(self._connection, self.sink, on_end).run(waiting, len(groups))

    def _shipment(self, cases: Sequence[Case], method: Method) -> Shipment:
        packed, files = list[Case](), dict[str, Path]()
        models, failure = [case.workload.model for case in cases], None
        try:
            for place, case in enumerate(cases):
                source = None if is_built_in(models[place]) else self._source(models[place])
                models[place] = source.file.name if source else models[place]
                if source and source.file.paddle:
                    self._check_against_paddle(case)
                theirs, own = pack(case, source, self._source)
                packed, files = [*packed, theirs], files | own
            digests = {name: self._digest(path) for name, path in files.items()}
        except BenchmarkError as error:
            failure, digests = error, {}
        # The hosts are left out: any of them may take a case, and its row says which did.
        machine = self.target.environment
        ids = row_ids(
            cases, [machine.target, machine.versions, sorted(digests.values())], method.salt
        )
        job = failure or Job(self._connection.command, tuple(packed), digests, method, ids)
        return Shipment(cases, ids, models, job, {each: files[n] for n, each in digests.items()})

    def _check_against_paddle(self, case: Case) -> None:
        """This is done here, since the hosts have no Paddle."""
        if (key := repr(case.workload)) not in self._paddle_errors:
            with closing(Target()) as here:
                once = Case(case.workload, plan=Plan(runs=1, warmup=0))
                self._paddle_errors[key] = Study(here).run_alone(once, refuses=True).error
        if error := self._paddle_errors[key]:
            raise BenchmarkError(error)


def _labelled(shipment: Shipment, part: Part, environment: Environment) -> Part:
    """Gives the rows the user's own names for things, and the machine that measured them."""
    machine, rows = replace(environment, command="", target="dask"), []
    for row in part.results:
        place = shipment.ids.index(row.id)
        asked, model = bare_result(row.id, shipment.cases[place], None), shipment.models[place]
        row = replace(row, key=asked.key, workload=asked.workload, settings=asked.settings)
        rows.append(replace(row, model=printable(model), host=machine.host, environment=machine))
    return replace(part, results=tuple(rows))
