"""Turns a case into files and inputs that a worker is known to accept."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Case, Settings, Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of, short_hash
from ..core.keys import case_key
from ..core.text import listing
from ..engines import PYTORCH
from ..models.data_places import files_read, find_data
from ..models.discovery import open_model
from ..models.source import Source
from ..providers.placement import find_placement, save_optimized
from ..providers.plan import ProviderPlan, plan_for
from ..records import Environment, Provider
from ..targets.machine import check_affinity
from ..targets.target import Target
from ..workers.runtimes import RuntimeFiles, find_runtime
from ..workloads.probe import Bench, Prober
from ..workloads.single_call import Prepared, with_inputs_of, with_own_inputs


class Preparer:
    """Remembers runtimes, and the models and inputs in use."""

    def __init__(self, cases: Sequence[Case], target: Target) -> None:
        """Refuses at once whatever would fail every model alike."""
        self.target, self._machine = target, target.environment.machine()
        self._sources: dict[str, Source | BenchmarkError] = {}
        self._prepared: dict[bytes, Prepared] = {}
        self._runtimes: dict[str, RuntimeFiles] = {}
        self._plans: dict[str, ProviderPlan] = {}
        self._placements: dict[tuple[str, str], Provider] = {}
        self._saved: dict[tuple[str, str], str] = {}
        self._scratch = ExitStack()
        for settings in {id(case.settings): case.settings for case in cases}.values():
            _check_machine(settings, target.environment)
            target.check(settings, self.runtime(settings))
            self.providers(settings).fields()

    def runtime(self, settings: Settings) -> RuntimeFiles:
        if settings.runtime not in self._runtimes:
            self._runtimes[settings.runtime] = self.target.runtime(settings.runtime)
        return self._runtimes[settings.runtime]

    def providers(self, settings: Settings) -> ProviderPlan:
        if settings.engine in PYTORCH:
            return ProviderPlan()
        choice = settings.provider, settings.provider_options
        if (key := repr((settings.runtime, choice))) not in self._plans:
            self._plans[key] = plan_for(self.runtime(settings), *choice, self.target)
        return self._plans[key]

    def placement(self, case: Case) -> Provider:
        model, settings = case.workload.model, case.settings
        if (key := (model, repr(replace(settings, tensors=None)))) not in self._placements:
            runtime, plan = self.runtime(settings), self.providers(settings)
            path = self.source(model).file.path
            self._placements[key] = find_placement(
                self.target, path, runtime, settings, plan, case.plan.timeout
            )
        return self._placements[key]

    def file_to_time(self, case: Case) -> Path | str:
        """The model itself, or where its optimised form was saved on the target."""
        file, settings = self.source(case.workload.model).file, case.settings
        if not settings.saved_optimized or file.skeleton is None:  # an .ort file is optimised
            return file.path
        if (key := (case.workload.model, repr(settings))) not in self._saved:
            runtime, plan = self.runtime(settings), self.providers(settings)
            folder = self._scratch.enter_context(self.target.scratch())
            with closing(self.target.start(runtime, case.plan.timeout, plan.variables())) as worker:
                self._saved[key] = save_optimized(
                    worker,
                    folder,
                    file.path,
                    runtime,
                    settings,
                    plan.fields(),
                    bool(file.side_files),
                )
        return self._saved[key]

    def source(self, name: str) -> Source:
        if name not in self._sources:
            try:
                self._sources[name] = Source(open_model(name))
            except BenchmarkError as error:  # a download or a conversion is slow to fail again
                self._sources[name] = error
        if isinstance(source := self._sources[name], BenchmarkError):
            raise source
        return source

    def keep_only(self, workloads: Sequence[Workload]) -> None:
        models, keys = {each.model for each in workloads}, set(map(_key, workloads))
        self._sources = {name: kept for name, kept in self._sources.items() if name in models}
        self._prepared = {key: kept for key, kept in self._prepared.items() if key in keys}
        self._placements = {key: kept for key, kept in self._placements.items() if key[0] in models}
        self._saved.clear()
        self._scratch.close()

    def identify(self, case: Case, salt: object = None) -> str:
        """Changes with anything that could change the result."""
        library = self.runtime(case.settings).library
        parts: list[object] = [case_key(case), self._machine, library, library.stat().st_size, salt]
        plugins = self.providers(case.settings).libraries or {}
        parts += [(path, path.stat().st_size) for path in plugins.values()]
        with suppress(BenchmarkError):  # preparing the case reports it
            parts += _contents_of(case, self.source(case.workload.model))
        return short_hash(parts)

    def prepare(self, case: Case) -> Prepared:
        key = _key(case.workload)
        if key not in self._prepared:
            source = self.source(case.workload.model)
            with closing(self._prober(case)) as prober:
                self._prepared[key] = with_own_inputs(source, case.workload, prober)
        return self._prepared[key]

    def prepare_like(self, case: Case, donor: Prepared) -> Prepared:
        """With another model's inputs."""
        source = self.source(case.workload.model)
        with closing(self._prober(case)) as prober:
            return with_inputs_of(source, donor, case.workload, prober)

    def _prober(self, case: Case) -> Prober:
        """On the CPU if it can: a GPU lets an index out of range pass, and is slow to start.

        And on this machine if it can: a failed guess may cost a phone all its memory.
        """
        settings, runtime = case.settings, self.runtime(case.settings)
        benches = [Bench(self.target, runtime, ProviderPlan(), settings)]
        if (providers := self.providers(settings)).choices:
            benches.append(Bench(self.target, runtime, providers, settings))
        if self.target.is_remote:
            with suppress(UsageError):
                here = replace(settings, threads=0, cores=(), affinity=None)
                benches.insert(0, Bench(Target(), find_runtime("installed"), ProviderPlan(), here))
        return Prober(self.source(case.workload.model), benches, case.plan.timeout)


def _contents_of(case: Case, source: Source) -> list[object]:
    """Hashes of the files that a case reads."""
    data = files_read(case.workload, find_data(case.workload, source.file.path))
    extras = [*data, *map(Path, case.settings.custom_ops)]
    return [source.sha256, [path.name for path in extras], sha256_of(extras)]


def _key(workload: Workload) -> bytes:
    return ascii(workload).encode()


def _check_machine(settings: Settings, environment: Environment) -> None:
    if missing := set(settings.cores) - set(environment.available_cores):
        raise UsageError(
            f"core {min(missing)} is not available; "
            f"give --cores some of {listing(environment.available_cores, 64)}"
        )
    check_affinity("--affinity", settings.affinity or "", environment.available_cores)
    for library in settings.custom_ops:
        if not Path(library).is_file():
            raise UsageError(f"--custom-ops {library} does not exist; check the path")
