"""Renders settings as Python and C++ code that the user can paste."""

import json
import re
from collections.abc import Iterator

from ...core.case import Settings
from ...core.provider_names import GRAPH_OPTIONS, short_name
from ...core.schema import OPTIMIZATION_LEVELS
from ...results.records import CPU_PROVIDER, Provider


def _statements(settings: Settings) -> list[tuple[str, str]]:
    """Returns the statements that set up the session options, as (Python, C++) pairs."""
    members = [
        (f"options.{python}", f"options.{cpp};")
        for python, cpp in _session_option_statements(settings)
    ]
    return [*members, *_free_dimensions(settings)]


def _session_option_statements(settings: Settings) -> Iterator[tuple[str, str]]:
    if threads := settings.threads or len(settings.cores):
        yield f"intra_op_num_threads = {threads}", f"SetIntraOpNumThreads({threads})"
    if settings.execution_mode == "parallel":
        yield "execution_mode = ort.ExecutionMode.ORT_PARALLEL", "SetExecutionMode(ORT_PARALLEL)"
    if inter := settings.inter_threads:
        yield f"inter_op_num_threads = {inter}", f"SetInterOpNumThreads({inter})"
    if settings.optimization != "all" and (level := OPTIMIZATION_LEVELS.get(settings.optimization)):
        python = f"graph_optimization_level = ort.GraphOptimizationLevel.{level}"
        yield python, f"SetGraphOptimizationLevel({level})"
    if settings.pool == "shared":
        yield "use_per_session_threads = False", "DisablePerSessionThreads()"
    if not settings.arena:
        yield "enable_cpu_mem_arena = False", "DisableCpuMemArena()"
    if not settings.memory_pattern:
        yield "enable_mem_pattern = False", "DisableMemPattern()"
    for entry in (settings.implied_config() | settings.config).items():
        pair = ", ".join(map(json.dumps, entry))
        yield f"add_session_config_entry({pair})", f"AddConfigEntry({pair})"
    for path in map(json.dumps, settings.custom_ops):
        yield f"register_custom_ops_library({path})", f"RegisterCustomOpsLibrary(ORT_TSTR({path}))"


def _free_dimensions(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields the free-dimension overrides. C++ uses the C API, as older releases lack a wrapper."""
    for sizes, python, cpp in (
        (settings.free_dims, "by_name", "ByName"),
        (settings.free_denotations, "by_denotation", ""),
    ):
        for name, size in sizes.items():
            pair = f"{json.dumps(name)}, {size}"
            yield (
                f"options.add_free_dimension_override_{python}({pair})",
                f"Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverride{cpp}(options, {pair}));",
            )


def _run_statements(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields statements and comments on how to run the session, as (Python, C++) pairs."""
    advice = []
    if settings.all_run_config():
        yield "run_options = ort.RunOptions()", "Ort::RunOptions run_options;"
        advice.append("Pass run_options to every run.")
    for entry in settings.all_run_config().items():
        pair = ", ".join(map(json.dumps, entry))
        yield f"run_options.add_run_config_entry({pair})", f"run_options.AddConfigEntry({pair});"
    if settings.streams > 1:
        advice.append(f"Run the session from {settings.streams} threads at once.")
    if settings.tensors == "pinned":
        advice.append('Keep the host\'s tensors in pinned memory, from the allocator "CudaPinned".')
    if settings.tensors == "resident":
        advice.append("Keep the tensors on the device, with I/O binding.")
    if settings.graph:
        advice.append("Bind device tensors once, and copy new inputs into those same tensors.")
    for line in advice:
        yield f"# {line}", f"// {line}"


def _provider_options(settings: Settings, provider: Provider | None) -> dict[str, str]:
    key = GRAPH_OPTIONS.get(short_name(provider.name)) if provider else None
    graph = {key: str(int(settings.graph))} if key and settings.graph is not None else {}
    return settings.provider_options | graph


def _device_number(settings: Settings) -> int:
    return int(match[1]) if (match := re.search(r"@(\d+)$", settings.provider)) else 0


def _python_session(settings: Settings, provider: Provider | None) -> list[str]:
    name = json.dumps(provider.name if provider else CPU_PROVIDER)
    given = json.dumps(options := _provider_options(settings, provider))
    if provider and provider.library:
        return [
            f"ort.register_execution_provider_library({name}, {json.dumps(provider.library)})",
            f"devices = [each for each in ort.get_ep_devices() if each.ep_name == {name}]",
            f"options.add_provider_for_devices([devices[{_device_number(settings)}]], {given})",
            "session = ort.InferenceSession(model_path, options)",
        ]
    entries = [f"({name}, {given})" if options else name]
    if settings.provider == "tensorrt":
        entries.append('"CUDAExecutionProvider"')
    return [
        f"session = ort.InferenceSession(model_path, options, providers=[{', '.join(entries)}])"
    ]


def _cpp_provider(settings: Settings, provider: Provider) -> Iterator[str]:
    options, name = _provider_options(settings, provider), json.dumps(provider.name)
    entries = ", ".join(
        f"{{{json.dumps(key)}, {json.dumps(text)}}}" for key, text in options.items()
    )
    yield f"std::unordered_map<std::string, std::string> provider_options{{{entries}}};"
    if provider.library:
        library = json.dumps(provider.library)
        yield f"env.RegisterExecutionProviderLibrary({name}, ORT_TSTR({library}));"
        yield "std::vector<Ort::ConstEpDevice> devices;"
        yield "for (const auto& each : env.GetEpDevices())"
        yield f"  if (std::string(each.EpName()) == {name}) devices.push_back(each);"
        device = f"devices.at({_device_number(settings)})"
        yield f"options.AppendExecutionProvider_V2(env, {{{device}}}, provider_options);"
    elif kind := {"cuda": "CUDA", "tensorrt": "TensorRT"}.get(short_name(provider.name)):
        yield f"Ort::{kind}ProviderOptions provider;"
        yield "provider.Update(provider_options);"
        yield f"options.AppendExecutionProvider_{kind}_V2(*provider);"
        if kind == "TensorRT":
            yield "Ort::CUDAProviderOptions rest;"
            yield f'rest.Update({{{{"device_id", {json.dumps(options.get("device_id", "0"))}}}}});'
            yield "options.AppendExecutionProvider_CUDA_V2(*rest);"
    else:
        yield f"options.AppendExecutionProvider({name}, provider_options);"


def _shared_pool(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields the code for the global thread pool, which must precede the first session."""
    if settings.pool == "shared":
        threads, inter = settings.threads or len(settings.cores), settings.inter_threads or 1
        yield (
            f"ort.capi._pybind_state.set_global_thread_pool_sizes({threads}, {inter})",
            f"Ort::ThreadingOptions pool;\npool.SetGlobalIntraOpNumThreads({threads});\n"
            f"pool.SetGlobalInterOpNumThreads({inter});\n"
            + ("pool.SetGlobalSpinControl(0);\n" if settings.spinning is False else "")
            + "Ort::Env env(pool);",
        )


def python_snippet(settings: Settings, provider: Provider | None = None) -> str:
    return "\n".join([
        "import onnxruntime as ort",
        "",
        *(python for python, _ in _shared_pool(settings)),
        "options = ort.SessionOptions()",
        *(python for python, _ in _statements(settings)),
        *_python_session(settings, provider),
        *(python for python, _ in _run_statements(settings)),
    ])  # fmt: skip


def cpp_snippet(settings: Settings, provider: Provider | None = None) -> str:
    is_cpu = provider is None or provider.name == CPU_PROVIDER
    return "\n".join([
        *(cpp for _, cpp in _shared_pool(settings)),
        "Ort::SessionOptions options;",
        *(cpp for _, cpp in _statements(settings)),
        *(_cpp_provider(settings, provider) if provider and not is_cpu else ()),
        "Ort::Session session(env, model_path, options);",
        *(cpp for _, cpp in _run_statements(settings)),
    ])  # fmt: skip
