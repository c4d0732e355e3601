"""Settings as code to paste."""

from __future__ import annotations

import json

from ..case import Settings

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
    return [f"{comment} Run the session from {settings.streams} threads at once."] * (
        settings.streams > 1
    )


def python_snippet(settings: Settings) -> str:
    return "\n".join([
        "import onnxruntime as ort",
        "",
        "options = ort.SessionOptions()",
        *(f"options.{python}" for python, _ in _statements(settings)),
        'session = ort.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])',
        *_advice(settings, "#"),
    ])  # fmt: skip


def cpp_snippet(settings: Settings) -> str:
    return "\n".join([
        "Ort::SessionOptions options;",
        *(f"options.{cpp};" for _, cpp in _statements(settings)),
        "Ort::Session session(env, model_path, options);",
        *_advice(settings, "//"),
    ])  # fmt: skip
