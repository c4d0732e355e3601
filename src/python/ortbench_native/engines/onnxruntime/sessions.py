"""Starts ONNX Runtime's workers, and opens sessions in them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from ...core.case import Settings
from ...core.errors import BenchmarkError
from ...targets.target import Target
from ...workers.commands import WorkerCommand
from ...workers.process import WorkerError
from ...workers.protocol import Fields, pairs
from ...workers.worker import Session, Worker
from .runtimes import RuntimeFiles

RUNNER_ENGINE = "onnxruntime"  # its name in the C++ registry
_ERROR_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : ")
_SOURCE_LOCATION = re.compile(
    r"\S+\.(?:cc|h|cpp):\d+ (?:[^(]{0,200}::[^(]*\(.*?\)(?: const)?(?: \[with .*?\])?|\w+) "
)


def without_source_locations(error: str) -> str:
    """Removes the error prefix, source files, lines and C++ signatures from a runtime error."""
    return _SOURCE_LOCATION.sub("", " ".join(_ERROR_PREFIX.sub("", error).splitlines()))


def native_command(runtime: RuntimeFiles, variables: Mapping[str, str]) -> WorkerCommand:
    """Returns the command that starts a worker with the C++ loop."""
    if runtime.needs_python:
        return WorkerCommand(RUNNER_ENGINE, f"{__package__}.hosted", variables=variables)
    return WorkerCommand(RUNNER_ENGINE, variables=variables, library=runtime.library)


def start_native(
    target: Target,
    runtime: RuntimeFiles,
    timeout_s: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> Worker:
    worker = target.start(native_command(runtime, variables or {}), timeout_s)
    worker.tidy_error = without_source_locations
    return worker


def session_fields(model: Path | str, library: Path, settings: Settings) -> Fields:
    return {
        "library": library,
        "model": model,
        "cores": settings.cores,
        # By default ONNX Runtime pins a thread to every core of the machine, even outside our
        # cores.
        "threads": settings.threads or len(settings.cores),
        "inter_threads": settings.inter_threads,
        "parallel": settings.execution_mode == "parallel",
        "optimization": settings.optimization,
        "arena": bool(settings.arena),
        "memory_pattern": settings.memory_pattern,
        "shared_pool": settings.pool == "shared",
        "config": pairs(settings.implied_config() | settings.config),
        "run_config": pairs(settings.all_run_config()),
        "dim_name": pairs(settings.free_dims),
        "dim_denotation": pairs(settings.free_denotations),
        "custom_ops": [Path(library).absolute() for library in settings.custom_ops],
    }


def open_session(
    worker: Worker,
    model: Path | str,
    library: Path,
    settings: Settings,
    meanwhile: Callable[[], object] = lambda: None,
    extra: Fields | None = None,
) -> Session:
    """`extra` holds further fields of the request, such as the providers."""
    settings = replace(settings, cores=settings.cores or worker.cores)
    fields = session_fields(model, library, settings) | (extra or {})
    worker.wait_until_ready()  # errors up to here are about the library, and not the model
    try:
        session = worker.open(fields, meanwhile)
    except WorkerError as error:
        raise BenchmarkError(_load_failure(error, model)) from error
    return session._replace(
        threads=fields["threads"] or _intra_op_threads(settings, session.threads)
    )


def _intra_op_threads(settings: Settings, counted: int) -> int:
    """Derives the intra-op thread count from the threads counted, since the runtime hides it."""
    pool_threads = counted - 1
    if settings.execution_mode == "parallel":
        inter = settings.inter_threads
        pool_threads = pool_threads - (inter - 1) if inter else pool_threads // 2
    return max(pool_threads, 0) + 1


def _load_failure(error: WorkerError, model: Path | str) -> str:
    cause = " ".join(str(error).replace(f"Load model from {model} failed:", "").split())
    if error.code == "setup":
        return cause
    if error.code == "provider":
        return f"{cause}; check its options, drivers and libraries, or use another provider"
    # ONNX Runtime gives all these errors the same code, so the advice depends on the message.
    if re.search("No space left|Failed to save|serialization failed", cause):
        return f"the optimised model cannot be saved ({cause}); free space on the disk"
    if "cannot use the graph capture feature" in cause:
        advice = "give --graph off"
    elif "not a registered function/op" in cause:
        advice = "give its library with --custom-ops"
    elif re.search("IR version|[Oo]pset|Could not find an implementation", cause):
        advice = "try another --runtime, or export the model with other operators or an older opset"
    else:
        advice = "check the model file and the session settings"
    return f"ONNX Runtime cannot load the model: {cause}; {advice}"
