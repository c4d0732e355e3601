"""Resolves the name of an execution provider to what a worker needs in order to use it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ...core.errors import UsageError
from ...core.files import check_input, user_path
from ...core.provider_names import (
    CAPTURING_BY_DEFAULT,
    GRAPH_OPTIONS,
    NVIDIA_PROVIDERS,
    is_library,
    is_off,
    short_name,
)
from ...core.text import listing
from ...results.records import CPU_PROVIDER, Provider
from ...targets.local import LocalTarget
from ...targets.target import Target
from ...workers.process import WorkerError, WorkerLost
from ...workers.protocol import Fields, pairs, read_pairs
from ..loader import Accelerator
from .nvidia_libraries import search_path
from .plugins import installed_plugins
from .runtimes import RuntimeFiles
from .sessions import start_native

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
_HOW_TO_GET = {
    "cuda": "add --runtime gpu, which fetches onnxruntime-gpu",
    "tensorrt": "add --runtime gpu, which fetches onnxruntime-gpu, and install TensorRT",
    "webgpu": "run 'pip install onnxruntime-ep-webgpu'",
}
# These providers take a bit mask of flags in place of named options.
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


def refuse_graph_capture(entries: Mapping[str, str]) -> None:
    """Raises a UsageError for any entry that turns on graph capture.

    Options that are equivalent to --graph have already been converted to it, so they are not here.
    """
    for key, value in entries.items():
        if re.search("(cuda_graph(_enable)?|graph_?capture)$", key, re.I) and not is_off(value):
            raise UsageError(
                f"{key} would replay runs whose outputs cannot be checked here; leave it out, or "
                "use 'ortbench run --graph on' on CUDA, TensorRT or WebGPU"
            )


class ProviderDevice(NamedTuple):
    place: int  # its index in the runtime's list of devices
    provider: str
    vendor: str
    hardware: str
    metadata: dict[str, str]


class AvailableProviders(NamedTuple):
    """The providers and devices that a runtime has, with these plugin libraries registered."""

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
    is_wanted: bool = True  # False for a fallback, which only takes the nodes that another leaves

    @property
    def device_id(self) -> int:
        default = self.devices[0].metadata.get("cuda_device_id", "0") if self.devices else "0"
        text = self.options.get("device_id", default)
        return int(text) if re.fullmatch("[0-9]{1,4}", text) else 0

    def fields(self, captures: bool = False) -> Fields:
        refuse_graph_capture(self.options)
        name, options = short_name(self.name), dict(self.options)
        if self.is_wanted and (captures or name in CAPTURING_BY_DEFAULT):
            options[GRAPH_OPTIONS[name]] = str(int(captures))
        return {
            "name": self.name,
            "option": pairs(options),
            "devices": tuple(device.place for device in self.devices),
            "flags": self._flags(),
            "device_id": self.device_id,
            "cuda_arena": pairs(self.cuda_arena or {}),
        }

    def _flags(self) -> int:
        bits = _FLAG_BITS.get(short_name(self.name))
        if bits is None:
            return 0
        if unknown := self.options.keys() - bits.keys():
            advice = f"use {listing(bits)}" if bits else "leave it out"
            raise UsageError(f"{self.name} has no option {min(unknown)}; {advice}")
        return sum(bits[key] for key, value in self.options.items() if not is_off(value))


class ProviderPlan(NamedTuple):
    """A session's providers in order of preference. With none, it runs on the CPU."""

    choices: Sequence[ProviderChoice] = ()
    libraries: Mapping[str, Path] | None = None
    library_folders: Sequence[Path] = ()  # NVIDIA's libraries that were fetched with the runtime

    @property
    def name(self) -> str:
        return short_name(self.choices[0].name) if self.choices else "cpu"

    @property
    def nvidia_device(self) -> int | None:
        return self.choices[0].device_id if self.name in NVIDIA_PROVIDERS else None

    @property
    def accelerator(self) -> Accelerator | None:
        if not self.choices:
            return None
        return Accelerator(
            self.name,
            self.nvidia_device,
            takes_our_stream=self.name in ("cuda", "tensorrt") and not self.choices[0].devices,
            can_capture=self.name in GRAPH_OPTIONS,
            captures_by_default=self.name in CAPTURING_BY_DEFAULT,
            keeps_one_graph=self.name == "tensorrt",
        )

    def fields(self, captures: bool = False) -> Fields:
        providers = [choice.fields(captures) for choice in self.choices]
        return {"plugin": pairs(self.libraries or {}), "provider": providers}

    def with_options(self, options: Mapping[str, str]) -> "ProviderPlan":
        """Adds these options to the first provider, without overriding those that it has."""
        first, *others = self.choices
        return self._replace(
            choices=[first._replace(options={**options, **first.options}), *others]
        )

    def variables(self) -> dict[str, str]:
        return {} if self.nvidia_device is None else search_path(self.library_folders)

    def record(self) -> Provider:
        if not self.choices:
            return Provider(name=CPU_PROVIDER)
        first = self.choices[0]
        return Provider(
            name=first.name,
            device=listing(device.hardware for device in first.devices) or None,
            library=listing((self.libraries or {}).values()) or None,
        )


def ask_runtime(
    runtime: RuntimeFiles, libraries: Mapping[str, Path], target: Target | None = None
) -> AvailableProviders:
    for library in libraries.values():
        if not library.is_file():
            raise UsageError(f"there is no provider library at {library}; check the path")
    request = {"op": "providers", "library": runtime.library}
    variables = search_path(runtime.library_folders) if libraries else None
    with closing(start_native(target or LocalTarget(), runtime, variables=variables)) as worker:
        worker.preload({"library": runtime.library})
        worker.wait_until_ready()
        try:
            reply = worker.ask(request | {"plugin": pairs(libraries)}, "listing providers")
        except (WorkerLost, WorkerError) as error:
            has_advice = isinstance(error, WorkerError) and error.code == "setup"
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
    return AvailableProviders(
        reply.text("version"), tuple(reply.texts("built_in")), tuple(devices), libraries
    )


def plan_for(
    runtime: RuntimeFiles, choice: str, options: Mapping[str, str], target: Target | None = None
) -> ProviderPlan:
    """Returns the plan for `choice`: a name or a library, with `@N` to pick a plugin's device."""
    if choice == "cpu":
        return ProviderPlan()
    match = re.fullmatch(r"(.*?)(?:@([0-9]{1,4}))?", choice, re.S)
    assert match is not None
    name, number = match[1], int(match[2] or 0)
    if is_library(name):
        library = user_path(name).absolute()
        check_input(library, UsageError)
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
                return ProviderPlan(_built_in(full_name, options), None, runtime.library_folders)
        offer = ask_runtime(runtime, {name: _installed_library(name, offer)}, target)
    devices = devices_named(offer, name)
    if number >= len(devices):
        found = f"only {len(devices)}, counted from 0" if devices else "none on this machine"
        raise UsageError(
            f"the provider {name} has no device {number} (it finds {found}); "
            "check its driver, and see 'ortbench providers'"
        )
    device = devices[number]
    chosen = ProviderChoice(device.provider, options, [device])
    return ProviderPlan([chosen], offer.libraries, runtime.library_folders)


def devices_named(offer: AvailableProviders, name: str) -> list[ProviderDevice]:
    """Returns the devices of the registered plugin, preferring those whose provider is `name`.

    If none has that name, all are returned: a package or library may be named unlike its provider.
    """
    # A plugin that replaces a built-in provider is recognised by `library_path` in its metadata.
    devices = [
        device
        for device in offer.devices
        if device.provider not in offer.built_in or "library_path" in device.metadata
    ]
    return [device for device in devices if short_name(device.provider) == name] or devices


def _built_in(name: str, options: Mapping[str, str]) -> list[ProviderChoice]:
    if name != TENSORRT:
        return [ProviderChoice(name, options)]
    # Nodes that TensorRT cannot run fall back to CUDA, as its documentation advises.
    fallback = ProviderChoice(CUDA, {"device_id": options.get("device_id", "0")}, is_wanted=False)
    return [ProviderChoice(name, options), fallback]


def _installed_library(name: str, offer: AvailableProviders) -> Path:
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
