"""Settings as code to paste."""

from __future__ import annotations

import json
import re

from ...core.case import Settings
from ...records import CPU_PROVIDER, Provider

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
}


def _statements(settings: Settings) -> list[tuple[str, str]]:
    """Each in Python and in C++."""
    found = []
    if threads := settings.threads or len(settings.cores):
        found.append((f"intra_op_num_threads = {threads}", f"SetIntraOpNumThreads({threads})"))
    if settings.execution_mode == "parallel":
        found.append(
            ("execution_mode = ort.ExecutionMode.ORT_PARALLEL", "SetExecutionMode(ORT_PARALLEL)")
        )
    if inter := settings.inter_threads:
        found.append((f"inter_op_num_threads = {inter}", f"SetInterOpNumThreads({inter})"))
    if level := _LEVELS.get(settings.optimization):
        python = f"graph_optimization_level = ort.GraphOptimizationLevel.{level}"
        found.append((python, f"SetGraphOptimizationLevel({level})"))
    if not settings.arena:
        found.append(("enable_cpu_mem_arena = False", "DisableCpuMemArena()"))
    if not settings.memory_pattern:
        found.append(("enable_mem_pattern = False", "DisableMemPattern()"))
    for entry in (settings.implied_config() | settings.config).items():
        pair = ", ".join(map(json.dumps, entry))
        found.append((f"add_session_config_entry({pair})", f"AddConfigEntry({pair})"))
    for library in map(json.dumps, settings.custom_ops):
        python = f"register_custom_ops_library({library})"
        found.append((python, f"RegisterCustomOpsLibrary(ORT_TSTR({library}))"))
    return found


def _advice(settings: Settings, comment: str) -> list[str]:
    lines = [f"Run the session from {settings.streams} threads at once."] * (settings.streams > 1)
    lines += ["Keep the tensors on the device, with I/O binding."] * (
        settings.tensors == "resident"
    )
    return [f"{comment} {line}" for line in lines]


def _python_session(settings: Settings, provider: Provider | None) -> list[str]:
    name = json.dumps(provider.name if provider else CPU_PROVIDER)
    given = json.dumps(settings.provider_options)
    if provider and provider.library:
        number = int(match[1]) if (match := re.search(r"@(\d+)$", settings.provider)) else 0
        return [
            f"ort.register_execution_provider_library({name}, {json.dumps(provider.library)})",
            f"devices = [each for each in ort.get_ep_devices() if each.ep_name == {name}]",
            f"options.add_provider_for_devices([devices[{number}]], {given})",
            "session = ort.InferenceSession(model_path, options)",
        ]
    entries = [f"({name}, {given})" if settings.provider_options else name]
    entries += ['"CUDAExecutionProvider"'] * (settings.provider == "tensorrt")
    return [
        f"session = ort.InferenceSession(model_path, options, providers=[{', '.join(entries)}])"
    ]


def python_snippet(settings: Settings, provider: Provider | None = None) -> str:
    return "\n".join([
        "import onnxruntime as ort",
        "",
        "options = ort.SessionOptions()",
        *(f"options.{python}" for python, _ in _statements(settings)),
        *_python_session(settings, provider),
        *_advice(settings, "#"),
    ])  # fmt: skip


def cpp_snippet(settings: Settings, provider: Provider | None = None) -> str:
    is_cpu = provider is None or provider.name == CPU_PROVIDER
    return "\n".join([
        "Ort::SessionOptions options;",
        *(f"options.{cpp};" for _, cpp in _statements(settings)),
        *([f"// Append {provider.name} to the options here."] if provider and not is_cpu else []),
        "Ort::Session session(env, model_path, options);",
        *_advice(settings, "//"),
    ])  # fmt: skip
