"""A phone, a board or a server behind a link. It is connected when first needed."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import UsageError
from ...core.files import stamp_of
from ...models.discovery import ModelFile, open_model
from ...results.records import Environment
from ...workers import usage
from ...workers.abi import Abi, check_binary, parse_abi
from ...workers.commands import WorkerCommand
from ...workers.process import WorkerProcess
from ...workers.runners import find_runner
from .. import machine
from ..cores import linux_cores
from ..sensors import THERMAL_FOLDER, Reading, Sensors
from ..target import Target
from . import facts
from .relay import Relay
from .relayed import RelayedProcess
from .shell import DeviceInfo, Link, Shell
from .store import Store


class _Connection(NamedTuple):
    name: str
    greeting: DeviceInfo
    abi: Abi
    relay: Relay
    store: Store
    sensors: Sensors


class Device(Target):
    is_remote = True

    def __init__(self, link: Callable[[], Link], options: Mapping[str, Any]) -> None:
        super().__init__()
        self._link, self._abi = link, options.get("abi")
        self._runner, self._folder = options.get("runner"), options.get("device_folder")
        if self._abi:
            parse_abi(self._abi, "linux")  # rejects an invalid ABI before connecting
        self._open: _Connection | None = None
        self._stamps: dict[Path, object] = {}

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

    def describe(self) -> Environment:
        name, greeting, abi, *_, sensors = self._connection
        top_khz = sensors.frequencies("cpuinfo_max_freq")
        return facts.describe_device(name, greeting, abi, self.read, top_khz)

    def read(self, path: str) -> str:
        return self._connection.store.read(path)

    @property
    def abi(self) -> Abi:
        return self._connection.abi

    def send_library(self, library: Path) -> None:
        self._place(library)

    def send_model(self, model: ModelFile) -> None:
        if self._stamps.get(model.path) != (stamp := stamp_of(model.files)):
            self._connection.store.places.pop(model.path, None)  # it may have been replaced
            self._stamps[model.path] = stamp
        self._connection.store.place(model.path, model.side_files)

    def _place(self, path: Path, is_model: bool = False) -> str:
        """Pushes a model or a library if necessary, and returns its path on the device."""
        store = self._connection.store
        if path not in store.places:
            if is_model:
                self.send_model(open_model(str(path)))
            else:
                check_binary(path, self._connection.abi, "give one that was built for the device")
        return store.place(path)

    def start_process(self, command: WorkerCommand, may_reuse: bool) -> WorkerProcess:
        """Starts a worker on the device.

        The command's environment variables are left out, since they name folders on this machine.
        """
        if command.module:
            raise UsageError("this needs Python, which a device lacks; install ortbench there")
        if command.library:
            self._place(command.library)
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
