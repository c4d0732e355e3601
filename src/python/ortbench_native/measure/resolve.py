"""Finds what a case needs on its target: the runtime, the providers, the model and a program."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from .. import _core, engines
from ..analysis.stopping import processes_for_runs
from ..core.case import Case, Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.files import check_input, sha256_of, stamp_of
from ..core.tensors import InputSet, Value
from ..core.text import listing
from ..models.data_places import files_read
from ..models.decoders.files import GRAPHS, local_file
from ..models.discovery import open_model
from ..models.source import Source
from ..providers.placement import (
    SessionSetup,
    default_threads,
    find_placement,
    optimized_graph,
    save_optimized,
)
from ..providers.plan import ProviderPlan, plan_for
from ..records import Environment, Provider
from ..targets.machine import check_affinity
from ..targets.target import Target
from ..workers.runtimes import RuntimeFiles, find_runtime
from ..workloads.probe import Lend, Prober, unknown_free_dims
from ..workloads.program import Program
from ..workloads.single_call import with_inputs_of, with_own_inputs
from .binding import check_provider

Found = TypeVar("Found")
_LARGEST_FORKED_BYTES = 16_000_000  # beside a larger model's load, a fresh start costs little


class Resolver:
    """Remembers what it found, since cases share runtimes, models and inputs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._given: dict[str, Source] = {}
        self._sources: dict[str, Source | BenchmarkError] = {}
        # By model, or under None where it holds for all of them.
        self._found: dict[str | None, dict[str, Any]] = {}
        self._programs: dict[tuple[str, str], Program] = {}
        self._saved: dict[tuple[Source, str], str] = {}
        self._engine_folders: dict[tuple[str, str], str] = {}
        self._scratch = ExitStack()

    def _once(self, model: str | None, key: object, find: Callable[[], Found]) -> Found:
        known, text = self._found.setdefault(model, {}), ascii(key)
        if text not in known:
            known[text] = find()
        found: Found = known[text]
        return found

    def check(self, cases: Sequence[Case]) -> None:
        """Refuses at once whatever would fail every model alike."""
        for settings in {id(case.settings): case.settings for case in cases}.values():
            _check_machine(settings, self.target.environment)
            self.target.check(settings, self.runtime(settings))
            self.providers(settings).fields()
            if not engines.find(settings.engine).package:
                check_provider(settings, self.providers(settings))
            self.provider_threads(settings)

    def runtime(self, settings: Settings) -> RuntimeFiles:
        files = self._once(None, settings.runtime, lambda: self.target.runtime(settings.runtime))
        libraries = settings.custom_ops
        needs_python = self._once(None, libraries, lambda: any(map(_is_extension, libraries)))
        return files._replace(needs_python=needs_python)

    def providers(self, settings: Settings) -> ProviderPlan:
        if engines.find(settings.engine).package:
            return ProviderPlan()
        choice = self.runtime(settings), settings.provider, settings.provider_options
        return self._once(None, choice, lambda: plan_for(*choice, self.target))

    def providers_for(self, source: Source, settings: Settings) -> ProviderPlan:
        """Two builds of a TensorRT engine can differ in speed, so a group's processes share one."""
        plan = self.providers(settings)
        if plan.name != "tensorrt":
            return plan
        key = (
            source.sha256,
            ascii((settings.runtime, settings.provider_options, settings.optimization)),
        )
        if key not in self._engine_folders:
            self._engine_folders[key] = self._scratch.enter_context(self.target.scratch())
        cache = {"trt_engine_cache_enable": "1", "trt_engine_cache_path": self._engine_folders[key]}
        return plan.with_options(cache)

    def plain_outputs(
        self, case: Case, sets: Sequence[InputSet], options: Mapping[str, str]
    ) -> list[Sequence[Value]]:
        """Runs each set in an untimed session, with no graph and with these provider options."""
        source, setup = (
            self.source(case.workload.model),
            self.setup(case.settings, case.plan.timeout),
        )
        setup = setup._replace(plan=self.providers_for(source, case.settings).with_options(options))
        with setup.start() as worker:
            setup.open(worker, source.file.path, {}, {})
            worker.bind(sets)
            return [worker.probe(index, contents=True).outputs for index in range(len(sets))]

    def setup(self, settings: Settings, timeout_s: float | None = None) -> SessionSetup:
        runtime, plan = self.runtime(settings), self.providers(settings)
        return SessionSetup(self.target, runtime, settings, plan, timeout_s)

    def provider_threads(self, settings: Settings) -> int | None:
        """A session with a provider cannot count its own threads."""
        if settings.provider == "cpu" or settings.threads:
            return None
        runtime = self.runtime(settings)
        return self._once(None, settings, lambda: default_threads(self.target, runtime, settings))

    def placement(self, case: Case) -> Provider:
        model, settings = case.workload.model, _for_placement(case.settings)
        source, setup = self.source(model), self.setup(settings, case.plan.timeout)
        setup = setup._replace(plan=self.providers_for(source, settings))
        return self._once(model, settings, lambda: find_placement(setup, source.file.path))

    def known_placement(self, case: Case) -> Provider:
        """Until the placement has been found, this is only the provider that was asked for."""
        known = self._found.get(case.workload.model, {})
        asked = self.providers(case.settings).record()
        placement: Provider = known.get(ascii(_for_placement(case.settings)), asked)
        return placement

    def file_to_time(self, source: Source, case: Case) -> Path | str:
        """Returns the model itself, or where its optimised form was saved on the target."""
        file, settings = source.file, case.settings
        if not settings.saved_optimized or file.skeleton is None:  # an .ort file is optimised
            return file.path
        if (key := (source, repr(settings))) not in self._saved:
            setup = self.setup(settings, case.plan.timeout)
            folder = self._scratch.enter_context(self.target.scratch())
            self._saved[key] = save_optimized(setup, file.path, folder, bool(file.side_files))
        return self._saved[key]

    def add(self, source: Source) -> None:
        """Takes a model that a suite has made itself. Cases name it by its path."""
        self._given[str(source.file.path)] = source

    def source(self, name: str) -> Source:
        if name not in self._sources:
            try:
                self._sources[name] = self._given.get(name) or Source(open_model(name))
            except BenchmarkError as error:  # it may have been slow to download, and would be again
                self._sources[name] = error
        if isinstance(source := self._sources[name], BenchmarkError):
            raise source
        return source

    def keep_only(self, cases: Sequence[Case]) -> list[str]:
        """Forgets all other models, and returns those of these that have been replaced."""
        models = {
            name for c in cases for name in (c.workload.model, *c.workload.companions.values())
        }
        replaced = [
            name
            for name, source in self._sources.items()
            if name in models and isinstance(source, Source) and source.is_replaced()
        ]
        models -= set(replaced)
        self._sources = {name: kept for name, kept in self._sources.items() if name in models}
        self._found = {name: kept for name, kept in self._found.items() if name in {None, *models}}
        wanted = {ascii(case.workload) for case in cases if case.workload.model in models}
        self._programs = {key: kept for key, kept in self._programs.items() if key[0] in wanted}
        self._saved.clear()
        self._engine_folders.clear()
        self._scratch.close()
        return replaced

    def fingerprint(self, case: Case) -> list[object]:
        """Everything outside the case that could change its result."""
        plugins = self.providers(case.settings).libraries or {}
        runtime = self.runtime(case.settings)
        libraries = [runtime.library, *plugins.values()]
        if case.settings.provider != "cpu":
            libraries += runtime.provider_libraries()
        if engines.find(case.settings.engine).imports_runtime:
            libraries += runtime.python_binaries()
        found: list[object] = [self.target.environment.machine()]
        found += [(path, self._hash_of([path])) for path in libraries]
        with suppress(BenchmarkError, OSError):  # preparing the case reports it
            files = [*self._data_files(case), *sorted(map(Path, case.settings.custom_ops))]
            found.append(self.source(case.workload.model).sha256)
            found += [[path.name for path in files], self._hash_of(files)]
            found += [self.source(name).sha256 for name in case.workload.replacements.values()]
            for role, name in case.workload.companions.items():
                is_graph = role in GRAPHS
                found.append(
                    self.source(name).sha256 if is_graph else sha256_of([local_file(name)])
                )
        return found

    def _data_files(self, case: Case) -> list[Path]:
        return sorted(files_read(case.workload, self.source(case.workload.model).file))

    def contents_hash(self, case: Case) -> str:
        """Of all that it reads beside its model."""
        return self._hash_of(self._data_files(case))

    def _hash_of(self, files: list[Path]) -> str:
        return self._once(None, (files, stamp_of(files)), lambda: sha256_of(files))

    def is_constant(self, program: Program, case: Case) -> bool:
        """Whether graph optimisation leaves no node to run."""
        source, settings = program.source, case.settings
        if len(program.sources) > 1 or settings.provider != "cpu" or not source.ignores_inputs:
            return False
        with suppress(BenchmarkError):
            left = optimized_graph(self.setup(settings, case.plan.timeout), source.file.path)
            return set(_core.model_operators(left.content)) <= {"Identity", "Constant"}
        return False

    def is_brief(self, case: Case) -> bool:
        """True where starting a process would take much of the case's time."""
        settings = case.settings
        is_plain = settings.provider == "cpu" and engines.find(settings.engine).is_native
        is_here = not (self.target.is_remote or settings.saved_optimized)
        is_here = is_here and not self.runtime(settings).needs_python
        if not (is_plain and is_here and case.plan.runs and processes_for_runs(case) == 1):
            return False
        with suppress(Exception):  # preparing the case reports it
            source = self.source(case.workload.model)
            return source.byte_size <= _LARGEST_FORKED_BYTES and not source.file.recording
        return False

    def program(self, case: Case, like: Program | None = None, lend: Lend | None = None) -> Program:
        """The case's single call: on its own inputs, or on those of `like`."""
        workload, settings = case.workload, case.settings
        source = self.source(workload.model)
        if source.file.recording:
            from ..workloads.replay import replay_program  # it imports NumPy, which is slow

            folder, manner = (
                source.file.recording,
                (settings.streams, settings.rate, settings.engine),
            )
            key = ascii(workload), ascii((manner, settings.tensors))
            if key not in self._programs:
                self._programs[key] = replay_program(case, folder, self.source)
            return self._programs[key]
        if like and like.replay:
            raise UsageError("a recording is compared with a model through --replace OLD=NEW")
        for name in unknown_free_dims(settings, source.file):
            raise UsageError(f"no input has the dynamic dimension '{name}'; see 'ortbench inspect'")
        fixed = settings.free_dims, settings.free_denotations
        key = ascii(workload), ascii((fixed, stamp_of(self._data_files(case))))
        if like is None and key in self._programs:
            return self._programs[key]
        with closing(Prober(source, self._probe_setups(case), lend)) as prober:
            if like:
                return with_inputs_of(source, like, workload, prober)
            self._programs[key] = with_own_inputs(source, workload, prober)
        return self._programs[key]

    def _probe_setups(self, case: Case) -> list[SessionSetup]:
        """The CPU comes first, since a GPU lets an index out of range pass and is slow to start.

        This machine comes before a device, since a failed guess may cost a phone all its memory.
        """
        own = self.setup(case.settings, case.plan.timeout)
        setups = [own._replace(plan=ProviderPlan()), own] if own.plan.choices else [own]
        if self.target.is_remote:
            with suppress(UsageError):
                settings = replace(case.settings, threads=0, cores=(), affinity=None)
                here = SessionSetup(Target(), find_runtime("installed"), settings)
                setups.insert(0, here._replace(timeout_s=own.timeout_s))
        return setups


def _is_extension(library: str) -> bool:
    """PyPI's onnxruntime-extensions, for one, has its operators in a Python module."""
    return Path(library).is_file() and b"\0PyInit_" in Path(library).read_bytes()


def _for_placement(settings: Settings) -> Settings:
    return replace(settings, tensors=None, graph=None, flush_l2=False)


def _check_machine(settings: Settings, environment: Environment) -> None:
    if settings.affinity and environment.os.startswith(("Android", "Darwin")):
        raise UsageError("ONNX Runtime ignores --affinity on Android and macOS; leave it out")
    if missing := set(settings.cores) - set(environment.available_cores):
        raise UsageError(
            f"core {min(missing)} is not available; "
            f"give --cores some of {listing(environment.available_cores, 64)}"
        )
    check_affinity("--affinity", settings.affinity or "", environment.available_cores)
    for library in settings.custom_ops:
        if not Path(library).is_file():
            raise UsageError(f"--custom-ops {library} does not exist; check the path")
        check_input(Path(library), UsageError)
