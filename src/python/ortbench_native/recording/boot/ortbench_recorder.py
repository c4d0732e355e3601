"""Wraps ONNX Runtime's Python package, so that its calls go to a journal.

It runs inside the application, in any Python from 3.8, so it uses nothing else of ours.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns
from typing import Any, NamedTuple

FOLDER_VARIABLE, LIMIT_VARIABLE = "ORTBENCH_RECORDING", "ORTBENCH_RECORDING_LIMIT"
# This file goes when a write fails, since deleting a file works on a full disk too.
NOTHING_LOST = "nothing-lost"
_WRAPPED = "onnxruntime.capi.onnxruntime_inference_collection"
_NUMPY_TYPES = (
    " float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
)
_NOTED_SETTERS = {
    "add_session_config_entry": "config",
    "add_free_dimension_override_by_name": "free_dims",
    "add_free_dimension_override_by_denotation": "free_denotations",
    "register_custom_ops_library": "custom_ops",
    "add_initializer": "weights",
    "add_provider": "providers",
}
_HARMLESS_METHODS = ("get_", "has_", "clear_", "set_load_cancellation_flag")

_place: tuple[str, int] | None = None  # the folder and the limit, while recording
_journal: Any = None
_is_wrapped = False
# What ONNX Runtime's objects cannot be asked for afterwards.
_notes: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class Unreadable(Exception):
    """An input cannot be stored."""


def is_write_failure(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and not isinstance(error, FileNotFoundError)


class _Guard:
    """Keeps a fault of ours from the application, and marks the recording if it lost something."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if _place and is_write_failure(error):
            with suppress(OSError):
                os.unlink(os.path.join(_place[0], NOTHING_LOST))  # noqa: PTH108, PTH118
        return isinstance(error, Exception)


_guard = _Guard()


def start_from_environment() -> None:
    if FOLDER_VARIABLE in os.environ:
        start(os.environ[FOLDER_VARIABLE], int(os.environ[LIMIT_VARIABLE]))


def start(folder: str, limit: int) -> None:
    global _place
    _place = folder, limit
    if _WRAPPED in sys.modules:
        _wrap(sys.modules[_WRAPPED])
    elif not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def stop() -> None:
    """The wrappers stay, and from now on only pass the calls through."""
    global _place, _journal
    journal, _place, _journal = _journal, None, None
    for notes in _notes.values():
        notes.pop("stored", None)  # a later recording needs its own copy of each model
    if journal:
        journal.close()


def is_recording() -> bool:
    return _place is not None


def _current() -> Any:
    """Each process has a journal of its own, which a fork must not share."""
    global _journal
    if _place and (_journal is None or _journal.pid != os.getpid()):
        from ortbench_journal import journal_of  # type: ignore[import-not-found]

        _journal = journal_of(*_place, os.getpid())
    return _journal if _place else None


class _Finder:
    """Waits for the application to import ONNX Runtime."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _WRAPPED:
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Finder))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        with suppress(Exception):
            execute = spec.loader.exec_module

            def execute_and_wrap(module: Any) -> None:
                execute(module)
                if module.__name__ == _WRAPPED:
                    _wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec


def _notes_of(owner: Any, kind: str) -> dict[str, Any]:
    notes: dict[str, Any] = _notes.setdefault(owner, {}).setdefault(kind, {})
    return notes


def _after(owner: type, method: str, note: Callable[..., object]) -> None:
    """Calls `note` with the same arguments, each time that the method has succeeded."""
    with suppress(Exception):  # another release may lack the method
        original = getattr(owner, method)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            result = original(*arguments, **keywords)
            with _guard:
                note(*arguments, **keywords)
            return result

        setattr(owner, method, wrapper)


def _keeper(kind: str) -> Callable[..., None]:
    def keep(owner: Any, *arguments: Any, **keywords: Any) -> None:
        key, *rest = *arguments, *keywords.values()
        _notes_of(owner, kind)[keywords.get("name", key)] = rest[0] if rest else None

    return keep


def _keep_pointer(
    binding: Any,
    name: str,
    device_type: str,
    device_id: int,
    element_type: Any,
    shape: Any,
    buffer_ptr: int,
) -> None:
    def read() -> Any:
        import numpy as np

        if device_type != "cpu":
            raise Unreadable("a pointer into a device's memory cannot be read")
        is_number = isinstance(element_type, int)
        dtype = np.dtype(_NUMPY_TYPES.split(" ")[element_type] if is_number else element_type)
        size = int(np.prod(shape)) * dtype.itemsize
        return np.frombuffer(ctypes.string_at(buffer_ptr, size), dtype).reshape(shape)

    _notes_of(binding, "inputs")[name] = read


def _keep_weights(options: Any, names: Any, values: Any) -> None:
    _notes_of(options, "weights").update(zip(names, values))


def _keep_weight_files(options: Any, names: Any, buffers: Any, lengths: Any) -> None:
    for name, buffer, length in zip(names, buffers, lengths):
        _notes_of(options, "weight_files")[name] = memoryview(buffer).cast("B")[:length]


def _keep_devices(options: Any, devices: Any, provider_options: Any) -> None:
    _notes_of(options, "providers")[devices[0].ep_name] = dict(provider_options)


def _keep_creation(
    session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None
) -> None:
    """The session itself would report every default too, or no option at all."""
    passed = dict(zip(providers or (), provider_options)) if provider_options else {}
    passed.update(each for each in providers or () if isinstance(each, tuple))
    _notes_of(session, "creation").update(providers=passed, disabled_optimizers=disabled_optimizers)
    if _journal:
        _journal.forget(session)  # it may have been made anew, with other providers


def _keep_adapter(options: Any, adapter: Any) -> None:
    # One that was loaded before recording began has no known file, so its calls count as missed.
    _notes_of(options, "adapters")[_notes_of(adapter, "file").get("path", "")] = None


def _keep_adapter_file(adapter: Any, file_path: Any) -> None:
    _notes_of(adapter, "file")["path"] = os.path.abspath(file_path)  # noqa: PTH100


def _not_followed(method: str) -> Callable[..., None]:
    return lambda owner, *_, **__: _keeper("not_followed")(owner, method)


def _thread_ids() -> set[str] | None:
    with suppress(OSError):
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208
    return None


def _wrap_creation(session_type: Any) -> None:
    original = session_type.__init__

    @functools.wraps(original)
    def create(session: Any, *arguments: Any, **keywords: Any) -> None:
        threads, start = _thread_ids(), perf_counter_ns()
        original(session, *arguments, **keywords)
        end = perf_counter_ns()
        with _guard:
            options = arguments[1] if len(arguments) > 1 else keywords.get("sess_options")
            given = _notes.get(options, {}) if options is not None else {}
            notes = _notes.setdefault(session, {})
            notes.update({kind: dict(entries) for kind, entries in given.items()})
            if threads and (now := _thread_ids()):
                notes["started_threads"] = len(now - threads)
            # The model is copied at once, since the application may delete its file.
            _current().add_load(session, notes, start, end)

    session_type.__init__ = create


class _Request(NamedTuple):
    output_names: Any
    inputs: Any
    options: Any
    outputs: Callable[[Any], Any] = lambda result: result  # from what the call returned
    uses_adapters: bool = True  # ONNX Runtime ignores them under I/O binding and with vectors


# Each of these takes the arguments of the method that it stands for.
def _plain_request(output_names: Any, input_feed: Any, run_options: Any = None) -> _Request:
    return _Request(output_names, input_feed, run_options)


def _ort_values_request(
    output_names: Any, input_dict_ort_values: Any, run_options: Any = None
) -> _Request:
    return _Request(output_names, input_dict_ort_values, run_options)


def _bound_request(iobinding: Any, run_options: Any = None) -> _Request:
    names, inputs = list(_notes_of(iobinding, "outputs")), _notes_of(iobinding, "inputs")
    return _Request(names, inputs, run_options, lambda _: iobinding.copy_outputs_to_cpu(), False)


def _vector_request(
    run_options: Any,
    feed_names: Any,
    feeds: Any,
    fetch_names: Any,
    fetches: Any,
    fetch_devices: Any,
) -> _Request:
    inputs = dict(zip(feed_names, feeds))
    return _Request(fetch_names, inputs, run_options, lambda _: fetches, False)


def _wrap_run(session_type: Any, method: str, request_of: Callable[..., _Request]) -> None:
    original = getattr(session_type, method)

    @functools.wraps(original)
    def run(session: Any, *arguments: Any, **keywords: Any) -> Any:
        call, began = None, perf_counter_ns()
        with _guard:
            names, inputs, options, outputs_of, uses_adapters = request_of(*arguments, **keywords)
            run_notes = _notes.get(options, {}) if options else {}
            if not uses_adapters:
                run_notes = {**run_notes, "adapters": ()}
            notes = _notes.setdefault(session, {})
            call = _current().begin(session, names, inputs, notes, run_notes)
        start = perf_counter_ns()
        result = original(session, *arguments, **keywords)
        end = perf_counter_ns()
        if call:
            with _guard:
                _current().end(call, lambda: outputs_of(result), began, start, end)
        return result

    setattr(session_type, method, run)


def _wrap_options(options: Any) -> None:
    """A method that is not known here is noted by its name, so that no setting passes unseen."""
    notes = {method: _keeper(kind) for method, kind in _NOTED_SETTERS.items()}
    notes["add_external_initializers"] = _keep_weights
    notes["add_external_initializers_from_files_in_memory"] = _keep_weight_files
    notes["add_provider_for_devices"] = _keep_devices
    for method in dir(options):
        if callable(getattr(options, method)) and not method.startswith(("_", *_HARMLESS_METHODS)):
            _after(options, method, notes.get(method) or _not_followed(method))


def _wrap(module: Any) -> None:
    global _is_wrapped
    if _is_wrapped:
        return
    _is_wrapped = True
    with suppress(Exception):
        session, binding, native = module.InferenceSession, module.IOBinding, module.C
        _wrap_creation(session)
        _wrap_options(native.SessionOptions)
        _after(session, "_create_inference_session", _keep_creation)
        _after(session, "run_async", lambda *_, **__: _current().add_missed("run_async"))
        _after(binding, "bind_input", _keep_pointer)
        for method in ("bind_cpu_input", "bind_ortvalue_input"):
            _after(binding, method, _keeper("inputs"))
        for method in ("bind_output", "bind_ortvalue_output"):
            _after(binding, method, lambda owner, name, *_, **__: _keeper("outputs")(owner, name))
        _after(binding, "clear_binding_inputs", lambda owner: _notes_of(owner, "inputs").clear())
        _after(binding, "clear_binding_outputs", lambda owner: _notes_of(owner, "outputs").clear())
        _after(native.RunOptions, "add_run_config_entry", _keeper("run_config"))
        _wrap_run(session, "run", _plain_request)
        _wrap_run(session, "run_with_ort_values", _ort_values_request)
        _wrap_run(session, "run_with_iobinding", _bound_request)
        # Older releases lack these, so they come last.
        _wrap_run(session, "run_with_ortvaluevector", _vector_request)
        _after(native.RunOptions, "add_active_adapter", _keep_adapter)
        _after(native.LoraAdapter, "Load", _keep_adapter_file)
