"""Describes a session as the application set it up.

This runs inside the application, on any Python from 3.8, so it must not import ortbench_native.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ortbench_models import keep_model  # type: ignore[import-not-found]

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
# The properties of SessionOptions that a replay follows, or that only concern logs and files.
_KNOWN_PROPERTIES = {
    "enable_cpu_mem_arena", "enable_mem_pattern", "execution_mode", "graph_optimization_level",
    "inter_op_num_threads", "intra_op_num_threads", "use_per_session_threads",
    "log_severity_level", "log_verbosity_level", "logid", "optimized_model_filepath",
    "profile_file_prefix",
}  # fmt: skip


def describe(root: Path, session: Any, notes: dict[str, Any]) -> dict[str, Any]:
    """Returns the session's journal entry. `notes` holds what cannot be read from the session."""
    options, config = session.get_session_options(), dict(notes.get("config", {}))
    # The spinning keys matter most, and may have been set before the recording began.
    for pool in ("intra", "inter"):
        with suppress(Exception):
            key = f"session.{pool}_op.allow_spinning"
            config[key] = options.get_session_config_entry(key)
    weights_folder = config.pop(_WEIGHTS_FOLDER, None)
    if "stored" not in notes:
        notes["stored"] = _store(root, session, weights_folder, notes)
    creation = notes.get("creation", {})
    if disabled := creation.get("disabled_optimizers"):
        config["optimization.disable_specified_optimizers"] = ";".join(sorted(disabled))
    providers = [each for each in session.get_providers() if not each.startswith("Azure")]
    passed = {**notes.get("providers", {}), **creation.get("providers", {})}.get(providers[0], {})
    return {
        **notes["stored"],
        "version": getattr(sys.modules.get("onnxruntime"), "__version__", ""),
        "threads": options.intra_op_num_threads,
        "started_threads": notes.get("started_threads"),
        "inter_threads": options.inter_op_num_threads,
        "execution_mode": options.execution_mode.name,
        "optimization": options.graph_optimization_level.name,
        "arena": options.enable_cpu_mem_arena,
        "memory_pattern": options.enable_mem_pattern,
        "own_pool": getattr(options, "use_per_session_threads", True),
        "config": config,
        "free_dims": notes.get("free_dims", {}),
        "free_denotations": notes.get("free_denotations", {}),
        "custom_ops": [str(Path(each).absolute()) for each in notes.get("custom_ops", ())],
        "provider": providers[0],
        "provider_options": {str(key): str(value) for key, value in passed.items()},
        "not_followed": sorted(_not_followed(session, providers, notes)),
    }


def _store(root: Path, session: Any, folder: str | None, notes: dict[str, Any]) -> dict[str, Any]:
    original = session._model_path and Path(session._model_path).absolute()
    weights = {name: value.numpy() for name, value in notes.get("weights", {}).items()}
    model = original or session._model_bytes
    place = keep_model(root, model, folder, notes.get("weight_files", {}), weights)
    return {"model": place, "original": original and str(original), "weights": list(weights)}


def _not_followed(session: Any, providers: list[str], notes: Mapping[str, Any]) -> Iterator[str]:
    yield from notes.get("not_followed", ())
    options = session.get_session_options()
    defaults = type(options)()
    for name, member in vars(type(options)).items():
        is_unknown = isinstance(member, property) and name not in _KNOWN_PROPERTIES
        if is_unknown and getattr(options, name) != getattr(defaults, name):
            yield name
    if getattr(session, "_read_config_from_model", False):
        yield "read_config_from_model"
    # A replay uses the first provider and the CPU, and also CUDA if the first is TensorRT.
    followed = {providers[0], "CPUExecutionProvider"}
    if providers[0] == "TensorrtExecutionProvider":
        followed.add("CUDAExecutionProvider")
    yield from set(providers) - followed
