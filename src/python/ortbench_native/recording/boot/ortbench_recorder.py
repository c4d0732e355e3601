"""Wraps ONNX Runtime's Python package, so that its calls go to a journal.

This runs inside the application, on any Python from 3.8, so it must not import ortbench_native.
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
# This marker file is deleted when a write fails, because deleting works even on a full disk.
NOTHING_LOST = "nothing-lost"
_WRAPPED_MODULE = "onnxruntime.capi.onnxruntime_inference_collection"
# Split at spaces, this is indexed by ONNX's element type number, which starts at 1.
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

_destination: tuple[str, int] | None = None  # the folder and the size limit, while recording
_journal: Any = None
_is_wrapped = False
# For each ONNX Runtime object, what was set on it and cannot be read back from it later.
_notes: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class Unreadable(Exception):
    """An input cannot be stored."""


def is_write_failure(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and not isinstance(error, FileNotFoundError)


class _Guard:
    """Hides the recorder's exceptions from the application, and marks a failed write."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if _destination and is_write_failure(error):
            with suppress(OSError):
                os.unlink(os.path.join(_destination[0], NOTHING_LOST))  # noqa: PTH108, PTH118
        return isinstance(error, Exception)


_guard = _Guard()


def start_from_environment() -> None:
    if FOLDER_VARIABLE in os.environ:
        start(os.environ[FOLDER_VARIABLE], int(os.environ[LIMIT_VARIABLE]))


def start(folder: str, limit: int) -> None:
    global _destination
    _destination = folder, limit
    if _WRAPPED_MODULE in sys.modules:
        _wrap(sys.modules[_WRAPPED_MODULE])
    elif not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def stop() -> None:
    """Ends the recording. The wrappers stay installed, but from now on only forward the calls."""
    global _destination, _journal
    journal, _destination, _journal = _journal, None, None
    for notes in _notes.values():
        notes.pop("stored", None)  # a later recording needs its own copy of each model
    if journal:
        journal.close()


def is_recording() -> bool:
    return _destination is not None


def _current_journal() -> Any:
    """Returns this process's journal, or None if not recording. A forked child gets a new one."""
    global _journal
    if _destination and (_journal is None or _journal.pid != os.getpid()):
        from ortbench_journal import journal_of  # type: ignore[import-not-found]

        _journal = journal_of(*_destination, os.getpid())
    return _journal if _destination else None


class _Finder:
    """An import hook that wraps ONNX Runtime when the application imports it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _WRAPPED_MODULE:
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Finder))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        with suppress(Exception):
            execute = spec.loader.exec_module

            def execute_and_wrap(module: Any) -> None:
                execute(module)
                if module.__name__ == _WRAPPED_MODULE:
                    _wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec


def _notes_of(owner: Any, kind: str) -> dict[str, Any]:
    notes: dict[str, Any] = _notes.setdefault(owner, {}).setdefault(kind, {})
    return notes


def _call_after(owner: type, method: str, note: Callable[..., object]) -> None:
    """Wraps a method, so that `note` is called with the same arguments whenever it succeeds."""
    with suppress(Exception):  # another release may lack the method
        original = getattr(owner, method)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            result = original(*arguments, **keywords)
            with _guard:
                note(*arguments, **keywords)
            return result

        setattr(owner, method, wrapper)


def _note_taker(kind: str) -> Callable[..., None]:
    """Returns a hook that notes a setter's first two arguments as a key and value in `kind`."""

    def note(owner: Any, *arguments: Any, **keywords: Any) -> None:
        key, *rest = *arguments, *keywords.values()
        _notes_of(owner, kind)[keywords.get("name", key)] = rest[0] if rest else None

    return note


def _note_pointer(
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


def _note_weights(options: Any, names: Any, values: Any) -> None:
    _notes_of(options, "weights").update(zip(names, values))


def _note_weight_files(options: Any, names: Any, buffers: Any, lengths: Any) -> None:
    for name, buffer, length in zip(names, buffers, lengths):
        _notes_of(options, "weight_files")[name] = memoryview(buffer).cast("B")[:length]


def _note_devices(options: Any, devices: Any, provider_options: Any) -> None:
    _notes_of(options, "providers")[devices[0].ep_name] = dict(provider_options)


def _note_creation(
    session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None
) -> None:
    """Notes the provider options as the application passed them, and the disabled optimisers.

    Asking the session later would return either all the defaults too, or no options at all.
    """
    passed = dict(zip(providers or (), provider_options)) if provider_options else {}
    passed.update(each for each in providers or () if isinstance(each, tuple))
    _notes_of(session, "creation").update(providers=passed, disabled_optimizers=disabled_optimizers)
    if _journal:
        _journal.forget(session)  # the session may have been recreated with other providers


def _note_adapter(options: Any, adapter: Any) -> None:
    # An adapter that was loaded before the recording began has no known file, so the calls that use
    # it count as missed.
    _notes_of(options, "adapters")[_notes_of(adapter, "file").get("path", "")] = None


def _note_adapter_file(adapter: Any, file_path: Any) -> None:
    _notes_of(adapter, "file")["path"] = os.path.abspath(file_path)  # noqa: PTH100


def _not_followed(method: str) -> Callable[..., None]:
    return lambda owner, *_, **__: _note_taker("not_followed")(owner, method)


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
            _current_journal().add_load(session, notes, start, end)

    session_type.__init__ = create


class _Request(NamedTuple):
    output_names: Any
    inputs: Any
    options: Any
    # Extracts the outputs from the call's return value.
    outputs: Callable[[Any], Any] = lambda result: result
    # ONNX Runtime ignores adapters in runs with I/O binding or with an OrtValue vector.
    uses_adapters: bool = True


# Each of these functions takes the same arguments as the run method that it describes.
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
            call = _current_journal().begin(session, names, inputs, notes, run_notes)
        start = perf_counter_ns()
        result = original(session, *arguments, **keywords)
        end = perf_counter_ns()
        if call:
            with _guard:
                _current_journal().end(call, lambda: outputs_of(result), began, start, end)
        return result

    setattr(session_type, method, run)


def _wrap_options(options: Any) -> None:
    """Hooks the methods of SessionOptions.

    A call of an unknown method is noted by its name, so that no setting is lost without a warning.
    """
    notes = {method: _note_taker(kind) for method, kind in _NOTED_SETTERS.items()}
    notes["add_external_initializers"] = _note_weights
    notes["add_external_initializers_from_files_in_memory"] = _note_weight_files
    notes["add_provider_for_devices"] = _note_devices
    for method in dir(options):
        if callable(getattr(options, method)) and not method.startswith(("_", *_HARMLESS_METHODS)):
            _call_after(options, method, notes.get(method) or _not_followed(method))


def _wrap(module: Any) -> None:
    global _is_wrapped
    if _is_wrapped:
        return
    _is_wrapped = True
    with suppress(Exception):
        session, binding, native = module.InferenceSession, module.IOBinding, module.C
        _wrap_creation(session)
        _wrap_options(native.SessionOptions)
        _call_after(session, "_create_inference_session", _note_creation)
        _call_after(
            session, "run_async", lambda *_, **__: _current_journal().add_missed("run_async")
        )
        _call_after(binding, "bind_input", _note_pointer)
        for method in ("bind_cpu_input", "bind_ortvalue_input"):
            _call_after(binding, method, _note_taker("inputs"))
        for method in ("bind_output", "bind_ortvalue_output"):
            _call_after(
                binding, method, lambda owner, name, *_, **__: _note_taker("outputs")(owner, name)
            )
        _call_after(
            binding, "clear_binding_inputs", lambda owner: _notes_of(owner, "inputs").clear()
        )
        _call_after(
            binding, "clear_binding_outputs", lambda owner: _notes_of(owner, "outputs").clear()
        )
        _call_after(native.RunOptions, "add_run_config_entry", _note_taker("run_config"))
        _wrap_run(session, "run", _plain_request)
        _wrap_run(session, "run_with_ort_values", _ort_values_request)
        _wrap_run(session, "run_with_iobinding", _bound_request)
        # Older releases lack these, and the first failure skips the rest, so they come last.
        _wrap_run(session, "run_with_ortvaluevector", _vector_request)
        _call_after(native.RunOptions, "add_active_adapter", _note_adapter)
        _call_after(native.LoraAdapter, "Load", _note_adapter_file)
