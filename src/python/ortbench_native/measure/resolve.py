"""Finds what a case needs on its target: its engine's loader, its model and a program."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from .. import _core, engines
from ..core.case import Case, Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.files import check_input, sha256_of, stamp_of
from ..core.tensors import InputSet, Value
from ..core.text import listing
from ..engines.loader import Accelerator, Loader, loader_class
from ..inputs.data_places import files_read
from ..models.decoders.files import GRAPHS, local_file
from ..models.discovery import open_model, open_other_format
from ..models.pretrained import PretrainedSource
from ..models.source import Source
from ..results.records import Environment
from ..targets.local import LocalTarget
from ..targets.machine import check_affinity
from ..targets.target import Target
from ..workloads.probe import Prober, ProbeSetup, TimedWorker, unknown_free_dims
from ..workloads.program import Program
from ..workloads.single_call import plan_program, program_like
from .binding import check_accelerator


class Resolver:
    """Caches what it finds, since cases share libraries, models and inputs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.loaders: dict[str, Loader] = {}  # by the name of their class
        self.make_model: Callable[[str], Path] | None = None  # for a study with models of its own
        self._added: dict[str, Source] = {}
        self._sources: dict[str, Source | BenchmarkError] = {}
        self._programs: dict[tuple[str, str], Program] = {}
        self._hashes: dict[str, str] = {}

    def loader(self, settings: Settings) -> Loader:
        engine = engines.find(settings.engine)
        if engine.loader not in self.loaders:
            self.loaders[engine.loader] = loader_class(engine)(self.target)
        return self.loaders[engine.loader]

    def accelerator(self, settings: Settings) -> Accelerator | None:
        return self.loader(settings).accelerator(settings)

    def check(self, cases: Sequence[Case]) -> None:
        """Raises early for any setting that would make every model fail."""
        for settings in {id(case.settings): case.settings for case in cases}.values():
            _check_machine(settings, self.target.environment)
            self.loader(settings).check(settings)
            if accelerator := self.accelerator(settings):
                check_accelerator(settings, accelerator)

    def untimed_outputs(
        self, case: Case, sets: Sequence[InputSet], options: Mapping[str, str]
    ) -> list[Sequence[Value]]:
        """Runs each set in an untimed session, with these provider options and no graph capture."""
        all_options = {**options, **case.settings.provider_options}
        settings = replace(case.settings, provider_options=all_options)
        loader = self.loader(settings)
        with closing(loader.start(settings, case.plan.timeout)) as worker:
            loader.open(worker, self.source(case.workload.model), settings)
            worker.bind(sets)
            return [worker.probe(index, contents=True).outputs for index in range(len(sets))]

    def add(self, name: str, source: Source) -> None:
        """Registers a model that a study has built, under the name that its cases use."""
        self._added[name] = source

    def _open(self, name: str) -> Source:
        if name in self._added:
            return self._added[name]
        if self.make_model:
            return Source(open_model(str(self.make_model(name)))._replace(name=name))
        if (engine := engines.for_suffix(name)) != engines.default() and not Path(name).is_dir():
            return Source(open_other_format(name, engine.side_suffixes))
        return Source(open_model(name))

    def source(self, name: str) -> Source:
        if name not in self._sources:
            try:
                self._sources[name] = self._open(name)
            except BenchmarkError as error:
                # The error is cached too, so that a slow download is not repeated.
                self._sources[name] = error
        if isinstance(source := self._sources[name], BenchmarkError):
            raise source
        return source

    def keep_only(self, cases: Sequence[Case]) -> list[str]:
        """Drops the cached data of all models that these cases do not use.

        Also drops those of the cases' own models whose files have been replaced, and returns their
        names.
        """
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
        wanted = {ascii(case.workload) for case in cases if case.workload.model in models}
        self._programs = {key: kept for key, kept in self._programs.items() if key[0] in wanted}
        for loader in self.loaders.values():
            loader.keep_only(models)
        return replaced

    def fingerprint(self, case: Case) -> list[object]:
        """Returns everything outside the case that could change its result."""
        libraries = self.loader(case.settings).files(case.settings)
        found: list[object] = [self.target.environment.machine()]
        # Hashing a library would add a tenth to a short command, and a rebuild changes its stamp.
        found += [libraries, stamp_of(libraries)]
        with suppress(BenchmarkError, OSError):  # the error is reported when the case is prepared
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
        """Returns a hash of the data files that the case reads besides its model."""
        return self._hash_of(self._data_files(case))

    def _hash_of(self, files: list[Path]) -> str:
        if (key := ascii((files, stamp_of(files)))) not in self._hashes:
            self._hashes[key] = sha256_of(files)
        return self._hashes[key]

    def is_constant(self, program: Program, case: Case) -> bool:
        """Returns whether graph optimisation leaves no node to run."""
        source, settings = program.source, case.settings
        if len(program.sources) > 1 or settings.provider != "cpu" or not source.ignores_inputs:
            return False
        with suppress(BenchmarkError):
            optimized = self.loader(settings).optimized_graph(source, settings, case.plan.timeout)
            return set(_core.model_operators(optimized.content)) <= {"Identity", "Constant"}
        return False

    def program(
        self, case: Case, like: Program | None = None, timed_worker: TimedWorker | None = None
    ) -> Program:
        """Returns the case's program, with its own inputs or with those of `like`."""
        workload, settings = case.workload, case.settings
        source = self.source(workload.model)
        if source.file.recording:
            from ..workloads.replay import replay_program  # it imports NumPy, which is slow

            folder = source.file.recording
            replay_settings = settings.streams, settings.rate, settings.engine
            key = ascii(workload), ascii((replay_settings, settings.tensors))
            if key not in self._programs:
                self._programs[key] = replay_program(case, folder, self.source)
            return self._programs[key]
        check_readable(source, settings.engine)
        if like and like.replay:
            raise UsageError("a recording is compared with a model through --replace OLD=NEW")
        if names := unknown_free_dims(settings, source.file):
            raise UsageError(
                f"no input has the dynamic dimension '{names[0]}'; see 'ortbench inspect'"
            )
        fixed = settings.free_dims, settings.free_denotations
        key = ascii(workload), ascii((fixed, stamp_of(self._data_files(case))))
        if like is None and key in self._programs:
            return self._programs[key]
        with closing(Prober(source, self._probe_setups(case), timed_worker)) as prober:
            if like:
                return program_like(source, like, workload, prober)
            self._programs[key] = plan_program(source, workload, prober)
        return self._programs[key]

    def _probe_setups(self, case: Case) -> list[ProbeSetup]:
        """Returns the setups on which to probe the inputs, in the order to try them.

        The CPU comes before a GPU, which is slow to start and does not notice an index that is out
        of range. This machine comes before a device, since a wrong guess may use up all of a
        phone's memory. The default engine comes before another library, so that a model's inputs
        do not depend on the engine.
        """
        loader, timeout_s = self.loader(case.settings), case.plan.timeout
        own = loader.probe_settings(case.settings)
        is_other_library = engines.find(own.engine).library != engines.default().library
        if is_other_library and not self.source(case.workload.model).file.other_format:
            usual = Case(case.workload, Settings(threads=own.threads), case.plan)
            with suppress(UsageError):  # the default engine need not be installed
                return [*self._probe_setups(usual), ProbeSetup(loader, own, timeout_s)]
        on_cpu = replace(own, provider="cpu", provider_options={})
        setups = [ProbeSetup(loader, own, timeout_s)]
        if loader.accelerator(own):
            setups.insert(0, ProbeSetup(loader, on_cpu, timeout_s))
        if self.target.is_remote:
            here = replace(on_cpu, runtime="installed", threads=0, cores=(), affinity=None)
            setups.insert(0, ProbeSetup(type(loader)(LocalTarget()), here, timeout_s))
        return setups


def check_readable(source: Source, name: str) -> None:
    engine = engines.find(name)
    if isinstance(source, PretrainedSource):
        if not engine.reads_pretrained:
            raise UsageError(f"the {name} engine cannot read a Hugging Face model; export it")
    elif (suffix := source.file.format) not in engine.suffixes:
        readers = [each.name for each in engines.every() if suffix in each.suffixes]
        raise UsageError(
            f"the {name} engine cannot read {suffix} files; give --engine {listing(readers, 8)}"
        )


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
