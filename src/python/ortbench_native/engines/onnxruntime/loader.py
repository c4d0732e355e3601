"""Finds ONNX Runtime and its providers for a target, and caches what it learns about each model."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ...core.case import Case, Settings
from ...core.errors import BenchmarkError, UsageError
from ...core.files import user_path
from ...core.provider_names import is_library
from ...models.skeleton import Skeleton
from ...models.source import Source
from ...results.records import Provider
from ...targets.target import Target
from ...workers.commands import WorkerCommand
from ...workers.process import WorkerError
from ...workers.protocol import Fields
from ...workers.worker import Session, Worker
from ..loader import Accelerator, Loader, ProviderList
from . import BINDING, ENGINES, IO_BINDING, NATIVE
from .placement import (
    EP_CONTEXT_KEY,
    SessionSetup,
    default_threads,
    find_placement,
    optimized_graph,
    save_optimized,
)
from .provider_list import list_providers
from .providers import ProviderPlan, plan_for
from .runtimes import RuntimeFiles, find_runtime, find_runtime_for, is_release
from .sessions import (
    RUNNER_ENGINE,
    native_command,
    open_session,
    start_native,
    without_source_locations,
)

if TYPE_CHECKING:
    from ...workers.trace import Run

Found = TypeVar("Found")


class OnnxRuntimeLoader(Loader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._cache: dict[str, Any] = {}
        self._placements: dict[tuple[str, str], Provider] = {}  # by model and settings
        self._saved: dict[tuple[Source, str], str] = {}  # where each optimised model is
        self._tensorrt_folders: dict[tuple[str, str], str] = {}
        self._scratch = ExitStack()

    def _cached(self, key: tuple[object, ...], find: Callable[[], Found]) -> Found:
        if (text := ascii(key)) not in self._cache:
            self._cache[text] = find()
        found: Found = self._cache[text]
        return found

    def runtime(self, settings: Settings) -> RuntimeFiles:
        choice, libraries = settings.runtime, settings.custom_ops
        files = self._cached(("runtime", choice), lambda: find_runtime_for(self.target, choice))
        needs_python = self._cached(
            ("ops", libraries), lambda: any(map(_is_python_extension, libraries))
        )
        return files._replace(needs_python=needs_python and not self.target.is_remote)

    def providers(self, settings: Settings) -> ProviderPlan:
        choice = self.runtime(settings), settings.provider, settings.provider_options
        return self._cached(("providers", choice), lambda: plan_for(*choice, self.target))

    def _providers_for(self, source: Source, settings: Settings) -> ProviderPlan:
        """Returns the provider plan for a model, with an engine cache if the provider is TensorRT.

        Two builds of a TensorRT engine can differ in speed, so a group's processes share one build.
        """
        plan = self.providers(settings)
        if plan.name != "tensorrt":
            return plan
        key = (
            source.sha256,
            ascii((settings.runtime, settings.provider_options, settings.optimization)),
        )
        if key not in self._tensorrt_folders:
            self._tensorrt_folders[key] = self._scratch.enter_context(self.target.scratch())
        folder = self._tensorrt_folders[key]
        return plan.with_options({"trt_engine_cache_enable": "1", "trt_engine_cache_path": folder})

    def setup(self, settings: Settings, timeout_s: float | None = None) -> SessionSetup:
        runtime, plan = self.runtime(settings), self.providers(settings)
        return SessionSetup(self.target, runtime, settings, plan, timeout_s)

    def library(self, settings: Settings) -> str:
        return str(self.runtime(settings).library)

    def command(self, settings: Settings) -> WorkerCommand:
        runtime, name = self.runtime(settings), settings.engine
        variables = self.providers(settings).variables()
        if name == NATIVE.name:
            return native_command(runtime, variables)
        if name == BINDING.name:
            return WorkerCommand(RUNNER_ENGINE, f"{__package__}.python_binding", (), variables)
        if runtime.package_root is None:
            raise UsageError(
                f"the {name} engine needs ONNX Runtime's Python package for this Python, "
                f"and {runtime.library} comes without one; use another --runtime or "
                "--engine native"
            )
        root = str(runtime.package_root)
        first_on_path = () if root in sys.path else (root,)
        return WorkerCommand(name, f"{__package__}.python_api", first_on_path, variables)

    def check(self, settings: Settings) -> None:
        can_keep = settings.engine == IO_BINDING.name and settings.provider in ("cuda", "tensorrt")
        if settings.tensors == "resident" and _uses_python_package(settings) and not can_keep:
            raise UsageError(
                f"the {settings.engine} engine cannot keep tensors on {settings.provider}; "
                "use --tensors copied"
            )
        runtime = self.runtime(settings)
        if self.target.is_remote:
            if settings.provider != "cpu":
                for library in runtime.provider_libraries():
                    self.target.send_library(library)
            self._cached(("loads", runtime.library), lambda: self._check_that_it_loads(runtime))
        super().check(settings)
        self.providers(settings).fields()  # this raises for invalid provider options
        self.threads(settings)

    def _check_that_it_loads(self, runtime: RuntimeFiles) -> None:
        with closing(start_native(self.target, runtime)) as worker:
            try:
                worker.preload({"library": runtime.library})
                worker.wait_until_ready()
            except WorkerError as error:
                raise UsageError(f"{self.target.environment.target}: {error}") from error

    def check_config(self, alternatives: Sequence[Settings]) -> None:
        with_keys = [each for each in alternatives if each.config or each.run_config]
        if with_keys:
            from .config_keys import check_config_keys

            check_config_keys((each, self.runtime(each).library) for each in with_keys)

    def files(self, settings: Settings) -> list[Path]:
        runtime, plugins = self.runtime(settings), self.providers(settings).libraries or {}
        libraries = [runtime.library, *plugins.values()]
        if settings.provider != "cpu":
            libraries += runtime.provider_libraries()
        if _uses_python_package(settings):
            libraries += runtime.python_binaries()
        return libraries

    def start(
        self,
        settings: Settings,
        timeout_s: float | None = None,
        variables: Mapping[str, str] | None = None,
        preload: Fields | None = None,
        may_reuse: bool = False,
        shows_log: bool = False,
    ) -> Worker:
        preload = {"library": self.runtime(settings).library, **(preload or {})}
        worker = super().start(settings, timeout_s, variables, preload, may_reuse, shows_log)
        worker.tidy_error = without_source_locations
        return worker

    def open(
        self,
        worker: Worker,
        source: Source,
        settings: Settings,
        extra: Fields | None = None,
        captures: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Session:
        fields = self._providers_for(source, settings).fields(captures) | (extra or {})
        model: Path | str = source.file.path
        if settings.saved_optimized and (key := _saved_key(source, settings)) in self._saved:
            model, settings = self._saved[key], replace(settings, optimization="none")
        library = self.runtime(settings).library
        return open_session(worker, model, library, settings, meanwhile, fields)

    def probe_settings(self, settings: Settings) -> Settings:
        """Turns off prepacking, which pays only over many runs and slows a large model's load."""
        return replace(settings, engine=NATIVE.name, prepacking=False, saved_optimized=False)

    def prepare(self, source: Source, case: Case) -> None:
        settings, timeout_s, file = case.settings, case.plan.timeout, source.file
        if (key := _placement_key(case)) not in self._placements:
            setup = self.setup(_for_placement(settings), timeout_s)
            setup = setup._replace(plan=self._providers_for(source, settings))
            self._placements[key] = find_placement(setup, file.path)
        # An .ort file, which has no skeleton, is optimised already.
        saved_key = _saved_key(source, settings)
        if settings.saved_optimized and file.skeleton and saved_key not in self._saved:
            folder = self._scratch.enter_context(self.target.scratch())
            setup, has_side_files = self.setup(settings, timeout_s), bool(file.side_files)
            self._saved[saved_key] = save_optimized(setup, file.path, folder, has_side_files)

    def keep_only(self, models: Collection[str]) -> None:
        self._placements = {key: kept for key, kept in self._placements.items() if key[0] in models}
        self._saved.clear()
        self._tensorrt_folders.clear()
        self._scratch.close()

    def accelerator(self, settings: Settings) -> Accelerator | None:
        return self.providers(settings).accelerator

    def provider(self, case: Case) -> Provider:
        asked = self.providers(case.settings).record()
        return self._placements.get(_placement_key(case), asked)

    def threads(self, settings: Settings) -> int | None:
        """Returns the default thread count if a provider is used and --threads is not given.

        Such a session cannot count its threads, because the provider starts threads of its own.
        """
        if settings.provider == "cpu" or settings.threads:
            return None
        return self.default_threads(settings)

    def default_threads(self, settings: Settings) -> int:
        runtime = self.runtime(settings)
        return self._cached(
            ("threads", settings), lambda: default_threads(self.target, runtime, settings)
        )

    def optimized_graph(
        self, source: Source, settings: Settings, timeout_s: float | None = None
    ) -> Skeleton:
        without_context_file = replace(settings, config=settings.config | {EP_CONTEXT_KEY: "0"})
        return optimized_graph(self.setup(without_context_file, timeout_s), source.file.path)

    def profiled_runs(self, worker: Worker) -> list["Run"]:
        from ...workers.trace import read_runs

        if not (place := worker.end_profile()):
            raise BenchmarkError("this ONNX Runtime has no profiler; give --runtime a full build")
        with self.target.fetched(place) as file:
            return read_runs(file.read_bytes() if file.exists() else b"")

    def versions_between(self, first: str, last: str) -> list[str]:
        from .releases import GPU_WHEELS, releases_between  # it is slow to import

        is_gpu_build = first.startswith("gpu:")
        first, last = first.removeprefix("gpu:"), last.removeprefix("gpu:")
        last = "" if last in ("newest", "latest", "gpu") else last
        if is_gpu_build:
            return [f"gpu:{version}" for version in releases_between(first, last, GPU_WHEELS)]
        return releases_between(first, last)

    def list_providers(self, runtime: str, libraries: Sequence[str]) -> ProviderList:
        return list_providers(find_runtime(runtime), libraries)

    def for_another_host(self, settings: Settings, send: Callable[[Path], str]) -> Settings:
        if settings.runtime != "installed" and not is_release(settings.runtime):
            runtime = find_runtime(settings.runtime)
            if settings.provider != "cpu":
                for provider in runtime.provider_libraries():
                    send(provider)
            settings = replace(settings, runtime=send(runtime.library))
        library, device = re.split(r"(@[0-9]+)?\Z", settings.provider, maxsplit=1)[:2]
        if is_library(library):
            settings = replace(settings, provider=send(user_path(library)) + (device or ""))
        return settings


def _uses_python_package(settings: Settings) -> bool:
    return any(each.name == settings.engine and not each.has_native_worker for each in ENGINES)


def _placement_key(case: Case) -> tuple[str, str]:
    return case.workload.model, ascii(_for_placement(case.settings))


def _saved_key(source: Source, settings: Settings) -> tuple[Source, str]:
    return source, ascii((settings.runtime, settings.provider, settings.optimization))


def _is_python_extension(library: str) -> bool:
    """Returns whether a library is a Python extension, like PyPI's onnxruntime-extensions."""
    return Path(library).is_file() and b"\0PyInit_" in Path(library).read_bytes()


def _for_placement(settings: Settings) -> Settings:
    return replace(settings, tensors=None, graph=None, flush_l2=False)
