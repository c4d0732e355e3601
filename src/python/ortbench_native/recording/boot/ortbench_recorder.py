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
from typing import Any

FOLDER_VARIABLE, LIMIT_VARIABLE = "ORTBENCH_RECORDING", "ORTBENCH_RECORDING_LIMIT"
_WRAPPED = "onnxruntime.capi.onnxruntime_inference_collection"
_NUMPY_TYPES = (
    " float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
)

_place: tuple[str, int] | None = None  # the folder and the limit, while recording
_journal: Any = None
_is_wrapped = False
# What ONNX Runtime's objects cannot be asked for afterwards.
_notes: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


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
            with suppress(Exception):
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
            raise ValueError("a pointer into a device's memory cannot be read")
        is_number = isinstance(element_type, int)
        dtype = np.dtype(_NUMPY_TYPES.split(" ")[element_type] if is_number else element_type)
        size = int(np.prod(shape)) * dtype.itemsize
        return np.frombuffer(ctypes.string_at(buffer_ptr, size), dtype).reshape(shape)

    _notes_of(binding, "inputs")[name] = read


def _wrap_creation(session_type: Any) -> None:
    original = session_type.__init__

    @functools.wraps(original)
    def create(session: Any, *arguments: Any, **keywords: Any) -> None:
        start = perf_counter_ns()
        original(session, *arguments, **keywords)
        end = perf_counter_ns()
        with suppress(Exception):
            options = arguments[1] if len(arguments) > 1 else keywords.get("sess_options")
            notes = _notes.get(options, {}) if options is not None else {}
            _notes[session] = {kind: dict(entries) for kind, entries in notes.items()}
            # The model is copied at once, since the application may delete its file.
            _current().add_load(session, _notes[session], start, end)

    session_type.__init__ = create


def _wrap_run(session_type: Any, method: str) -> None:
    original, is_bound = getattr(session_type, method), method == "run_with_iobinding"

    def request(*arguments: Any, **keywords: Any) -> tuple[Any, Any, Any]:
        """The outputs' names, the inputs and the run's options."""
        options = keywords.pop("run_options", None)
        if is_bound:
            binding, options = (*arguments, *keywords.values(), options)[:2]
            return list(_notes_of(binding, "outputs")), _notes_of(binding, "inputs"), options
        names = [] if arguments else [keywords.pop("output_names")]
        return (*names, *arguments, *keywords.values(), options)[:3]

    @functools.wraps(original)
    def run(session: Any, *arguments: Any, **keywords: Any) -> Any:
        call, began = None, perf_counter_ns()
        with suppress(Exception):
            names, inputs, options = request(*arguments, **keywords)
            notes = _notes.get(session, {}), _notes.get(options, {}) if options else {}
            call = _current().begin(session, names, inputs, *notes)
        start = perf_counter_ns()
        result = original(session, *arguments, **keywords)
        end = perf_counter_ns()
        if call:
            with suppress(Exception):
                given = (*arguments, *keywords.values())
                outputs = given[0].copy_outputs_to_cpu if is_bound else lambda: result
                _current().end(call, outputs, began, start, end)
        return result

    setattr(session_type, method, run)


def _wrap(module: Any) -> None:
    global _is_wrapped
    if _is_wrapped:
        return
    _is_wrapped = True
    with suppress(Exception):
        session, binding, native = module.InferenceSession, module.IOBinding, module.C
        _wrap_creation(session)
        for method in ("run", "run_with_ort_values", "run_with_iobinding"):
            _wrap_run(session, method)
        _after(session, "set_providers", lambda owner, *_, **__: _current().forget(owner))
        _after(session, "run_async", lambda *_, **__: _current().add_missed("run_async"))
        _after(binding, "bind_input", _keep_pointer)
        for method in ("bind_cpu_input", "bind_ortvalue_input"):
            _after(binding, method, _keeper("inputs"))
        for method in ("bind_output", "bind_ortvalue_output"):
            _after(binding, method, lambda owner, name, *_, **__: _keeper("outputs")(owner, name))
        _after(binding, "clear_binding_inputs", lambda owner: _notes_of(owner, "inputs").clear())
        _after(binding, "clear_binding_outputs", lambda owner: _notes_of(owner, "outputs").clear())
        _after(native.RunOptions, "add_run_config_entry", _keeper("run_config"))
        for method, kind in {
            "add_session_config_entry": "config",
            "add_free_dimension_override_by_name": "free_dims",
            "add_free_dimension_override_by_denotation": "free_denotations",
            "register_custom_ops_library": "custom_ops",
        }.items():
            _after(native.SessionOptions, method, _keeper(kind))
