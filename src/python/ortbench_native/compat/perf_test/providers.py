"""Turns perf-test's provider flags into a provider plan."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...core.errors import UsageError, errors_about
from ...core.provider_names import short_name
from ...core.text import listing
from ...engines.onnxruntime.plugins import installed_plugins
from ...engines.onnxruntime.providers import (
    CUDA,
    AvailableProviders,
    ProviderChoice,
    ProviderDevice,
    ProviderPlan,
    ask_runtime,
    plan_for,
)
from ...engines.onnxruntime.runtimes import RuntimeFiles
from .flags import ParsedFlags, rejected, spelled
from .session import warn

_CUDNN_SEARCH_MODES = ("EXHAUSTIVE", "HEURISTIC", "DEFAULT")


def offer_of(given: ParsedFlags, runtime: RuntimeFiles) -> AvailableProviders:
    named = {name: Path(path).absolute() for name, path in given.pairs("plugin_ep_libs").items()}
    installed = {p.names[0]: p.library for p in installed_plugins() if p.library}
    return ask_runtime(runtime, named or installed)


def device_lines(offer: AvailableProviders) -> Iterator[str]:
    for device in offer.devices:
        yield f"===== device id {device.place} ======"
        yield f"name: {device.provider}"
        yield f"vendor: {device.vendor}"
        if device.metadata:
            yield "metadata:"
        yield from (f"  {key}: {value}" for key, value in device.metadata.items())
        yield ""


def read_provider_flags(given: ParsedFlags, runtime: RuntimeFiles) -> ProviderPlan:
    name = short_name(given.text("e", "cpu"))
    uses_plugins = given.has("plugin_eps") or given.has("select_ep_devices")
    _check_prerequisites(given, name, uses_plugins)
    with errors_about(f"-e {given.text('e')}"):
        named = plan_for(runtime, name, _options(given, name))
    choices = [
        _with_cuda_flags(given, each) if each.name == CUDA else each for each in named.choices
    ]
    if not uses_plugins:
        return named._replace(choices=choices)
    if named.libraries:
        raise rejected("e", f"{name} is a plugin here, so it belongs in --plugin_eps")
    offer = offer_of(given, runtime)
    return ProviderPlan([*_plugin_choices(given, offer), *choices], offer.libraries)


def _check_prerequisites(given: ParsedFlags, name: str, uses_plugins: bool) -> None:
    is_cuda, has_device = name in ("cuda", "tensorrt"), uses_plugins or name != "cpu"
    plugin_flags = ("plugin_ep_libs", "plugin_ep_options", "filter_ep_devices")
    for flags, is_met, need in (
        (("d", "q", "enable_cuda_mempool"), is_cuda, "-e cuda or -e tensorrt"),
        (("i",), name != "cpu", "a provider from -e (--plugin_ep_options serves --plugin_eps)"),
        (("g", "plugin_ep_force_cpu_allocator"), has_device, "a provider other than the CPU"),
        (plugin_flags, uses_plugins, "--plugin_eps"),
    ):
        for flag in flags:
            if given.has(flag) and not is_met:
                raise UsageError(f"{spelled(flag)} needs {need}; add that, or drop the flag")


def _options(given: ParsedFlags, name: str) -> dict[str, str]:
    if name == "nnapi":
        return dict.fromkeys(given.text("i").split(), "1")
    options = given.pairs("i")
    if name == "xnnpack":
        options.setdefault("intra_op_num_threads", str(given.number("x", 0)))
    if name == "dml":
        options = {"performance_preference": "high_performance", "device_filter": "gpu"} | options
    if name == "dnnl":
        if "num_of_threads" in options:
            raise rejected("i", "cannot set num_of_threads, for which the C API has no option")
        options.setdefault("use_arena", "0" if given.has("A") else "1")
    if name == "openvino" and Path(options.get("load_config", "")).is_file():
        options["load_config"] = Path(options["load_config"]).read_text("utf-8-sig", "replace")
    return options


def _with_cuda_flags(given: ParsedFlags, choice: ProviderChoice) -> ProviderChoice:
    from_flags = {
        "cudnn_conv_algo_search": _CUDNN_SEARCH_MODES[given.number("d", 0, 0, 2)],
        "do_copy_in_default_stream": "0" if given.has("q") else "1",
    }
    arena = None
    if repeated := from_flags.keys() & choice.options.keys():
        raise rejected("i", f"cannot set {min(repeated)}, which belongs to -d or -q")
    if given.has("enable_cuda_mempool"):
        sizes = re.fullmatch(r"([0-9]{1,18});([0-9]{1,18})", given.text("enable_cuda_mempool"))
        if not sizes:
            raise rejected("enable_cuda_mempool", "needs two numbers of bytes, as in 1048576;0")
        arena = {
            "use_cuda_mempool": 1,
            "cuda_mempool_release_threshold": int(sizes[1]),
            "cuda_mempool_bytes_to_keep_on_shrink": int(sizes[2]),
        }
    return choice._replace(options={**from_flags, **choice.options}, cuda_arena=arena)


def _selected_devices(given: ParsedFlags, offer: AvailableProviders) -> list[ProviderDevice]:
    if given.has("select_ep_devices"):
        if given.has("filter_ep_devices"):
            warn("--filter_ep_devices has no effect with --select_ep_devices")
        by_id = {str(device.place): device for device in offer.devices}
        ids = dict.fromkeys(filter(None, re.split(r"[;\s]+", given.text("select_ep_devices"))))
        if unknown := ids.keys() - by_id.keys():
            raise rejected("select_ep_devices", f"{min(unknown)} is not among {listing(by_id)}")
        return [by_id[each] for each in ids]
    wanted = set(given.pair_list("filter_ep_devices"))
    return [each for each in offer.devices if not wanted or wanted & set(each.metadata.items())]


def _plugin_choices(given: ParsedFlags, offer: AvailableProviders) -> list[ProviderChoice]:
    devices = _selected_devices(given, offer)
    names = [name.strip() for name in given.text("plugin_eps").split(";") if name.strip()]
    names = names or list(dict.fromkeys(device.provider for device in devices))
    lists = given.text("plugin_ep_options").split(";")
    if not names or any(lists[len(names) :]):
        raise rejected("plugin_ep_options", "needs one list for each provider of --plugin_eps")
    choices = []
    for index, name in enumerate(names):
        options = lists[index] if index < len(lists) else ""
        own = [device for device in devices if device.provider == name]
        if not own:
            raise UsageError(
                f"--plugin_eps {name} has no device among those chosen "
                f"({listing(d.provider for d in devices) or 'none'}); see --list_ep_devices"
            )
        choices.append(ProviderChoice(name, given.pairs("plugin_ep_options", options), own))
    return choices
