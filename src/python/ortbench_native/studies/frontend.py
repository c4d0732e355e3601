"""Calls a study. The command line and the Python API both come through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .. import engines, targets
from ..core.case import Case, Settings
from ..core.errors import TargetLost, UsageError
from ..core.schema import OPTIONS
from ..core.text import printable
from ..engines.loader import Loader
from ..measure.resolve import Resolver
from ..measure.scheduler import Scheduler
from ..results.events import Collector, Event, Finished, Sink
from ..results.records import GateOutcome, Part, Report
from ..results.warnings import Audience, reworded
from ..targets.cluster import Cluster
from ..targets.target import Target
from . import repository
from .declaration import Study, declaration_of
from .options import Options, checked, is_range, parse_options, settings_of
from .protection import check_writable

Work = Callable[[Scheduler], None]
Judge = Callable[[Report], GateOutcome | None]


class Frontend:
    """The caller's side of a study.

    This base class only collects the report. The command line uses a subclass that does more.
    """

    def __init__(self, kind: str, audience: Audience, label: str | None = None) -> None:
        self.kind, self.audience, self.label = kind, audience, label
        self._input_names: list[str] = []

    def protect(self, names: Iterable[str]) -> None:
        """Registers files that the study will read, so that no output file overwrites them."""
        self._input_names += names

    def output_file(self, flag: str, text: str) -> Path:
        """Checks that the study may write the file, and returns its path."""
        return check_writable(flag, text, self._input_names)

    def header(self, target: Target, **fields: Any) -> Report:
        """Returns a report with no rows yet."""
        commit = repository.current_commit()
        environment = replace(
            target.environment,
            label=self.label and printable(self.label),
            commit=commit,
            has_uncommitted_changes=commit is not None and repository.has_uncommitted_changes(),
        )
        return reworded(Report(kind=self.kind, environment=environment, **fields), self.audience)

    def run(
        self,
        target: Target,
        work: Work,
        cases: Sequence[Case] = (),
        header: Report | None = None,
        judge: Judge | None = None,
    ) -> Report:
        """Runs `work` and returns the report.

        `cases` lists everything that will be measured, if that is known in advance. After Ctrl-C or
        a lost link to the target, the exception's `report` attribute holds what was measured so
        far.
        """
        collector = Collector(header or self.header(target))
        try:
            self.schedule(target, work, collector, judge)
        except (KeyboardInterrupt, TargetLost) as stop:
            vars(stop)["report"] = collector.report
            raise
        return collector.report

    def schedule(
        self,
        target: Target,
        work: Work,
        collector: Collector,
        judge: Judge | None,
        others: Sequence[Sink] = (),
        earlier: Report | None = None,
    ) -> None:
        def sink(event: Event) -> None:
            if isinstance(event, Finished):
                event = event._replace(part=reworded(event.part, self.audience))
            collector(event)
            for other in others:
                other(event)

        if isinstance(target, Cluster):
            from ..measure.cluster_scheduler import ClusterScheduler  # rarely needed

            work(ClusterScheduler(target, sink, earlier))
        else:
            work(Scheduler(target, sink, earlier))
        if outcome := judge and judge(collector.report):
            collector(Finished(Part(gate=outcome)))


def call_study(models: Sequence[str], given: Mapping[str, Any], frontend: Frontend) -> Report:
    """Runs the frontend's study. `given` holds the options by name, with None for a default."""
    options, keywords = split_options(declaration_of(frontend.kind), given)
    frontend.protect(models)
    # Settings are checked by their engine, and the models' suffix may already say which that is.
    readers = {engines.for_suffix(name).name for name in models}
    if len(readers) == 1 and readers != {engines.default().name}:
        options.setdefault("engine", tuple(readers))
    measure = import_module(f".{frontend.kind}.study", __package__).measure
    report: Report = measure(models, options, frontend, **keywords)
    return report


def split_options(study: Study, given: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Validates the options. Returns those of the shared schema, and the study's own."""
    declared = study.options
    present = {name: value for name, value in given.items() if value is not None}
    shared = {name: value for name, value in present.items() if name in OPTIONS}
    if unknown := present.keys() - declared.keys():
        name = min(unknown)
        if name in OPTIONS:
            raise UsageError(f"this function has no {OPTIONS[name].flag}; leave it out")
        raise UsageError(f"there is no option '{name}'; check its spelling")
    own = {name: checked(declared[name], v) for name, v in present.items() if name not in shared}
    return parse_options(shared), own


@contextmanager
def connected(options: Options, takes_cluster: bool = True) -> Iterator[tuple[Target, Options]]:
    """Opens the target that --on names. Yields it with the options resolved for that target."""
    with closing(targets.open_target(options)) as target:
        if isinstance(target, Cluster) and not takes_cluster:
            raise UsageError("this cannot use a cluster; name one machine with --on")
        yield target, options_on(target, options)


def options_on(target: Target, options: Options, baseline: Options | None = None) -> Options:
    """Checks the config keys on the target, and replaces `big` and `little` with core numbers.

    If `baseline` is given, `options` holds only a further side's changes to the baseline's options.
    """
    has_core_class = any(isinstance(core, str) for core in options.get("cores", ()))
    if isinstance(target, Cluster):
        if has_core_class:
            raise UsageError(
                "a cluster's hosts may differ in their big cores; give --cores numbers"
            )
        return options
    if "config" in options or "run_config" in options:
        _check_config(target, options, baseline or {})
    if not has_core_class:
        return options
    cores = [
        core
        for each in options["cores"]
        for core in (target.cores_of_class(each) if isinstance(each, str) else (each,))
    ]
    return options | {"cores": tuple(cores)}


def _check_config(target: Target, options: Options, baseline: Options) -> None:
    asked: Options = baseline | {"config": {}, "run_config": {}} | options
    # The installed release stands in for a range of releases, so that none is downloaded here.
    runtimes = asked.get("runtime", ("installed",))
    asked["runtime"] = tuple({"installed" if is_range(each) else each for each in runtimes})
    asked.pop("rate", None)  # the rate may be `max`, which is not a number
    resolver, by_loader = Resolver(target), dict[Loader, list[Settings]]()
    for settings in settings_of(asked):
        by_loader.setdefault(resolver.loader(settings), []).append(settings)
    for loader, alternatives in by_loader.items():
        loader.check_config(alternatives)
