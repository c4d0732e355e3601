"""A phone, a board or a server behind adb or ssh. It is connected when first needed."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .. import engines
from ..core.case import Settings
from ..core.errors import UsageError
from ..core.files import stamp_of
from ..models.discovery import ModelFile, open_model
from ..records import Environment
from ..workers import usage
from ..workers.process import WorkerProcess, WorkerRefusal
from ..workers.runtimes import RuntimeFiles, find_runtime, find_runtime_for_linux, is_release
from . import facts, machine
from .abi import Abi, check_binary, host_abi, parse_abi
from .cores import linux_cores
from .relay import Relay
from .relayed import RelayedProcess
from .runners import find_runner
from .sensors import THERMAL_FOLDER, Reading, Sensors
from .shell import Greeting, Link, Shell
from .store import Store
from .target import Target


class _Connection(NamedTuple):
    name: str
    greeting: Greeting
    abi: Abi
    relay: Relay
    store: Store
    sensors: Sensors


class Device(Target):
    is_remote = True

    def __init__(
        self, link: Callable[[], Link], abi: str | None, runner: str | None, folder: str | None
    ) -> None:
        super().__init__()
        self._link, self._abi, self._runner, self._folder = link, abi, runner, folder
        self._open: _Connection | None = None
        self._stamps: dict[Path, object] = {}
        self._checked: set[Path] = set()

    @property
    def _connection(self) -> _Connection:
        if self._open is None:
            shell = Shell(self._link())
            try:
                self._open = self._connect(shell)
            except BaseException:
                shell.close()
                raise
        return self._open

    def _connect(self, shell: Shell) -> _Connection:
        name, greeting = shell.link.name, shell.greet()
        if greeting.kernel not in ("Linux", ""):  # early Android has no uname
            raise UsageError(f"{name} runs {greeting.kernel}; only Linux and Android are supported")
        abi = facts.detect_abi(greeting)
        abi = parse_abi(self._abi, abi.system) if self._abi else abi
        if not abi.machine:
            raise UsageError(f"{name} does not say what processor it has; give --abi")
        runner = find_runner(abi, self._runner)
        folder = shell.enter(self._folder)
        shell.become_relay(runner, abi)
        relay = Relay(shell)
        store = Store(
            relay, folder, name, greeting.host, lambda *progress: self.on_transfer(*progress)
        )
        cores = linux_cores(store.read)
        sensors = Sensors(cores, store.listing(THERMAL_FOLDER), store.read_all)
        return _Connection(name, greeting, abi, relay, store, sensors)

    def _describe(self) -> Environment:
        name, greeting, abi, *_, sensors = self._connection
        top_khz = sensors.frequencies("cpuinfo_max_freq")
        return facts.describe_device(name, greeting, abi, self.read, top_khz)

    def read(self, path: str) -> str:
        return self._connection.store.read(path)

    def runtime(self, choice: str) -> RuntimeFiles:
        if choice.partition(":")[0] == "gpu":
            raise UsageError("--runtime gpu is for this machine; install ortbench on the GPU's own")
        abi = self._connection.abi
        if abi == host_abi() or not (choice == "installed" or is_release(choice)):
            return find_runtime(choice)
        if abi.system == "android" or abi.machine not in ("aarch64", "x86_64"):
            source = "onnxruntime-android's .aar" if abi.system == "android" else "your own build"
            raise UsageError(
                f"ONNX Runtime has no wheel for {abi}; give --runtime the libonnxruntime.so "
                f"from {source}"
            )
        return find_runtime_for_linux(choice, abi.machine)

    def check(self, settings: Settings, runtime: RuntimeFiles) -> None:
        if not engines.find(settings.engine).is_native:
            raise UsageError(f"a device has no Python for the {settings.engine} engine; use native")
        if settings.provider != "cpu":
            for library in runtime.provider_libraries():
                self._place(library)
        if runtime.library not in self._checked:
            with closing(self.start(runtime)) as worker:
                try:
                    worker.preload(runtime.library)
                    worker.wait_until_ready()
                except WorkerRefusal as error:
                    raise UsageError(f"{self._connection.name}: {error}") from error
            self._checked.add(runtime.library)

    def receive(self, model: ModelFile) -> None:
        if self._stamps.get(model.path) != (stamp := stamp_of(model.files)):
            self._connection.store.places.pop(model.path, None)  # it may have been replaced
            self._stamps[model.path] = stamp
        self._connection.store.place(model.path, model.side_files)

    def _place(self, path: Path, is_model: bool = False) -> str:
        store = self._connection.store
        if path not in store.places:
            if is_model:
                self.receive(open_model(str(path)))
            else:
                check_binary(path, self._connection.abi, "give one that was built for the device")
        return store.place(path)

    def _start_process(
        self,
        engine: str,
        runtime: RuntimeFiles,
        variables: Mapping[str, str] | None,
        shows_log: bool,
    ) -> WorkerProcess:
        """The variables are left out, since they name folders of this machine."""
        self._place(runtime.library)
        return RelayedProcess(self._connection.relay, self._connection.store, self._place)

    def scratch(self) -> AbstractContextManager[str]:
        return self._connection.store.scratch()

    @contextmanager
    def fetched(self, place: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "fetched")).open("wb") as file:
                self._connection.store.pull(place, file)
            yield path

    def available_memory(self) -> int:
        return machine.available_memory(self.read)

    def others_cpu_seconds(self) -> float:
        return usage.busy_seconds(self.read) - usage.cpu_seconds("self", self.read)

    def sensors(self) -> Reading | None:
        return self._connection.sensors.read()

    def raise_if_lost(self) -> None:
        if self._open:
            self._open.relay.raise_if_lost()

    def close(self) -> None:
        if self._open:
            self._open.relay.close()
