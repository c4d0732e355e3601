"""From the name of an execution provider to what a worker needs in order to use it."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from ..core.files import refuse_lfs_pointer, user_path
from ..core.provider_names import is_library, short_name
from ..core.text import listing
from ..records import CPU_PROVIDER, Provider
from ..targets.target import Target
from ..workers.process import WorkerLost, WorkerRefusal
from ..workers.protocol import Fields, pairs, read_pairs
from ..workers.runtimes import RuntimeFiles
from .plugins import installed_plugins

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
_HOW_TO_GET = {
    "cuda": "install onnxruntime-gpu in place of onnxruntime",
    "tensorrt": "install onnxruntime-gpu in place of onnxruntime",
    "webgpu": "run 'pip install onnxruntime-ep-webgpu'",
}
# These providers take a word of flags in place of named options.
_FLAG_BITS = {
    "nnapi": {
        "NNAPI_FLAG_USE_FP16": 1,
        "NNAPI_FLAG_USE_NCHW": 2,
        "NNAPI_FLAG_CPU_DISABLED": 4,
        "NNAPI_FLAG_CPU_ONLY": 8,
    },
    "acl": {"enable_fast_math": 1},
    "vsinpu": {},
}
_OFF = ("0", "false")


def refuse_graph_capture(entries: Mapping[str, str]) -> None:
    for key, value in entries.items():
        captures = re.search("(cuda_graph(_enable)?|graph_?capture)$", key, re.I)
        if captures and value.lower() not in _OFF:
            raise UsageError(
                f"{key} replays runs at fixed addresses, so their outputs cannot be checked; "
                "leave it out"
            )


class ProviderDevice(NamedTuple):
    place: int  # in the runtime's list
    provider: str
    vendor: str
    hardware: str
    metadata: dict[str, str]


class Offer(NamedTuple):
    """What a runtime has, with these plugin libraries registered."""

    version: str
    built_in: tuple[str, ...]
    devices: tuple[ProviderDevice, ...]
    libraries: Mapping[str, Path]


class ProviderChoice(NamedTuple):
    """One provider of a session."""

    name: str
    options: Mapping[str, str]
    devices: Sequence[ProviderDevice] = ()  # for a plugin
    cuda_arena: Mapping[str, int] | None = None
    is_wanted: bool = True  # False for one that only takes what another leaves

    def fields(self) -> Fields:
        refuse_graph_capture(self.options)
        device_id = self.options.get("device_id", "0")
        return {
            "name": self.name,
            "option": pairs(self.options),
            "devices": tuple(device.place for device in self.devices),
            "flags": self._flags(),
            "device_id": int(device_id) if re.fullmatch("[0-9]{1,4}", device_id) else 0,
            "cuda_arena": pairs(self.cuda_arena or {}),
        }

    def _flags(self) -> int:
        bits = _FLAG_BITS.get(short_name(self.name))
        if bits is None:
            return 0
        if unknown := self.options.keys() - bits.keys():
            advice = f"use {listing(bits)}" if bits else "leave it out"
            raise UsageError(f"{self.name} has no option {min(unknown)}; {advice}")
        return sum(bits[key] for key, value in self.options.items() if value.lower() not in _OFF)


class ProviderPlan(NamedTuple):
    """A session's providers in order of preference. With none, it runs on the CPU."""

    choices: Sequence[ProviderChoice] = ()
    libraries: Mapping[str, Path] | None = None

    def fields(self) -> Fields:
        providers = [choice.fields() for choice in self.choices]
        return {"plugin": pairs(self.libraries or {}), "provider": providers}

    def variables(self) -> dict[str, str]:
        """NVIDIA's libraries, where pip installed them, are on no search path."""
        if not any(choice.name in (CUDA, TENSORRT) for choice in self.choices):
            return {}
        name = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
        patterns = ("*/bin", "*/bin/x86_64") if os.name == "nt" else ("*/lib",)
        roots = _package_folders("nvidia")
        found = [path for root in roots for each in patterns for path in root.glob(each)]
        folders = [os.environ.get(name), *map(str, found + _package_folders("tensorrt_libs"))]
        return {name: os.pathsep.join(filter(None, folders))}

    def record(self) -> Provider:
        if not self.choices:
            return Provider(name=CPU_PROVIDER)
        first = self.choices[0]
        return Provider(
            name=first.name,
            device=listing(device.hardware for device in first.devices) or None,
            library=listing((self.libraries or {}).values()) or None,
        )


def _package_folders(package: str) -> list[Path]:
    spec = find_spec(package)
    return list(map(Path, spec.submodule_search_locations or ())) if spec else []


def ask_runtime(
    runtime: RuntimeFiles, libraries: Mapping[str, Path], target: Target | None = None
) -> Offer:
    for library in libraries.values():
        if not library.is_file():
            raise UsageError(f"there is no provider library at {library}; check the path")
    request = {"op": "providers", "library": runtime.library}
    with closing((target or Target()).start(runtime)) as worker:
        worker.preload(runtime.library)
        worker.wait_until_ready()
        try:
            reply = worker.ask(request | {"plugin": pairs(libraries)}, "listing providers")
        except (WorkerLost, WorkerRefusal) as error:
            has_advice = isinstance(error, WorkerRefusal) and error.code == "setup"
            advice = "" if has_advice else "; check the library and its drivers"
            names = listing(library.name for library in libraries.values())
            raise UsageError(f"cannot load the plugin {names}: {error}{advice}") from error
    devices = [
        ProviderDevice(
            place,
            each.text("provider"),
            each.text("vendor"),
            each.text("hardware").strip(),
            read_pairs(each, "metadata"),
        )
        for place, each in enumerate(reply.messages("device"))
    ]
    return Offer(reply.text("version"), tuple(reply.texts("built_in")), tuple(devices), libraries)


def plan_for(
    runtime: RuntimeFiles, choice: str, options: Mapping[str, str], target: Target | None = None
) -> ProviderPlan:
    """`choice` is a name or a library, perhaps with `@N` for one of a plugin's devices."""
    if choice == "cpu":
        return ProviderPlan()
    match = re.fullmatch(r"(.*?)(?:@([0-9]{1,4}))?", choice, re.S)
    assert match is not None
    name, number = match[1], int(match[2] or 0)
    if is_library(name):
        library = user_path(name).absolute()
        refuse_lfs_pointer(library, UsageError)
        offer = ask_runtime(runtime, {library.stem: library}, target)
    else:
        offer = ask_runtime(runtime, {}, target)
        for full_name in offer.built_in:
            if short_name(full_name) == name:
                if match[2]:
                    raise UsageError(
                        f"{name} is built in, so '@' does not choose its device; "
                        "use its own option, such as --provider-option device_id=1"
                    )
                return ProviderPlan(_built_in(full_name, options))
        offer = ask_runtime(runtime, {name: _installed_library(name, offer)}, target)
    devices = devices_named(offer, name)
    if number >= len(devices):
        found = f"only {len(devices)}, counted from 0" if devices else "none on this machine"
        raise UsageError(
            f"the provider {name} has no device {number} (it finds {found}); "
            "check its driver, and see 'ortbench providers'"
        )
    device = devices[number]
    return ProviderPlan([ProviderChoice(device.provider, options, [device])], offer.libraries)


def devices_named(offer: Offer, name: str) -> list[ProviderDevice]:
    """Of one plugin. A package or a library need not be named as its provider is."""
    # A plugin that replaces a built-in provider is told by the library that it names.
    devices = [
        device
        for device in offer.devices
        if device.provider not in offer.built_in or "library_path" in device.metadata
    ]
    return [device for device in devices if short_name(device.provider) == name] or devices


def _built_in(name: str, options: Mapping[str, str]) -> list[ProviderChoice]:
    if name != TENSORRT:
        return [ProviderChoice(name, options)]
    # What TensorRT cannot take goes to CUDA, as its documentation advises.
    rest = ProviderChoice(CUDA, {"device_id": options.get("device_id", "0")}, is_wanted=False)
    return [ProviderChoice(name, options), rest]


def _installed_library(name: str, offer: Offer) -> Path:
    plugins = installed_plugins()
    for plugin in plugins:
        if name in plugin.names:
            if plugin.library is None:
                raise UsageError(f"{plugin.package} is broken ({plugin.problem}); reinstall it")
            return plugin.library
    known = [*map(short_name, offer.built_in), *(plugin.names[0] for plugin in plugins)]
    advice = _HOW_TO_GET.get(name, "install a build or a plugin that has it")
    raise UsageError(
        f"the provider {name} is not available: ONNX Runtime {offer.version} here has "
        f"{listing(sorted(set(known)), 20)}; {advice}"
    )
