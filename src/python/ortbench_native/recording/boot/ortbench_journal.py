"""Writes one process's part of a recording, which docs/record.md describes.

This runs inside the application, on any Python from 3.8, so it must not import ortbench_native.
"""

from __future__ import annotations

import functools
import heapq
import json
import os
import random
import re
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np
from ortbench_models import append_arrays  # type: ignore[import-not-found]
from ortbench_recorder import Unreadable, is_write_failure  # type: ignore[import-not-found]
from ortbench_sessions import describe  # type: ignore[import-not-found]

MOST_STORED_CALLS = 5000
LARGEST_LATER_OUTPUT_BYTES = 1_000_000
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "str"}


class Call(NamedTuple):
    kind: int
    priority: float
    file: Path | None


@functools.lru_cache(maxsize=1)
def journal_of(folder: str, limit: int, pid: int) -> Journal:
    return Journal(Path(folder), limit)


class Journal:
    """Logs every call as one line, and stores the tensors of a random sample of the calls.

    Each call gets a random priority value, and the calls with the lowest values are stored.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self.pid, self._root, self._limit = os.getpid(), folder, limit
        self._folder = Path(tempfile.mkdtemp(prefix=f"{self.pid}-", dir=folder / "processes"))
        # The file is unbuffered, so that every line survives a crash.
        self._file = (self._folder / "journal.jsonl").open("ab", buffering=0)
        self._lock = threading.RLock()
        self._random = random.Random()  # leaves the application's random sequence untouched
        self._sessions: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._kinds: dict[object, int] = {}
        self._adapters: dict[str, dict[str, Any]] = {}
        self._called: set[int] = set()
        self._stored: list[tuple[float, int, Path]] = []  # a heap, highest priority first
        self._last_number = self._stored_bytes = 0
        self._threshold = 1.0

    def close(self) -> None:
        self._file.close()
        journal_of.cache_clear()

    def _write(self, entry: object) -> None:
        self._write_line(json.dumps(entry))

    def _write_line(self, text: str) -> None:
        line = text.encode() + b"\n"
        if self._file.write(line) != len(line):
            raise OSError("the disk is full")

    def _next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def add_load(self, session: Any, notes: dict[str, Any], start: int, end: int) -> None:
        with self._lock:
            self._number_of(session, notes)
            own_ns = perf_counter_ns() - end
            self._write({"type": "load", "start": start, "ns": end - start, "own_ns": own_ns})

    def add_missed(self, cause: str) -> None:
        self._write({"type": "missed", "cause": cause})

    def forget(self, session: Any) -> None:
        self._sessions.pop(session, None)

    def _number_of(self, session: Any, notes: dict[str, Any]) -> int:
        if session not in self._sessions:
            described, number = describe(self._root, session, notes), self._next_number()
            self._write({"type": "session", "number": number, **described})
            self._sessions[session] = number
        return self._sessions[session]

    def _adapter_of(self, path: str) -> dict[str, Any]:
        """Returns an adapter's journal entry. Its parameters are extra inputs, stored once."""
        if not path:
            raise Unreadable("their adapter was loaded before the recording began")
        if path not in self._adapters:
            adapter = sys.modules["onnxruntime"].AdapterFormat.read_adapter(path)
            parameters = adapter.get_parameters()
            file = self._folder / f"{self._next_number()}.adapter"
            append_arrays(file, map(_tensor_of, parameters.values()))
            self._adapters[path] = {"file": file.name, "inputs": list(parameters)}
        return self._adapters[path]

    def begin(
        self,
        session: Any,
        names: list[str] | None,
        inputs: Mapping[str, Any],
        notes: dict[str, Any],
        run_notes: Mapping[str, Any],
    ) -> Call | None:
        """Stores a call's inputs before the run, which may overwrite them.

        Returns None if the call cannot be recorded.
        """
        try:
            forms = {name: _arrays_of(value, name, session) for name, value in inputs.items()}
            with self._lock:
                number = self._number_of(session, notes)
                kind = self._kind_of(session, number, names, forms, run_notes)
                # A session's first call is always stored, so that a replay can use it in place of
                # calls that were not.
                priority = self._random.random() if number in self._called else 0.0
                if priority >= self._threshold:
                    return Call(kind, priority, None)
                file = self._folder / f"{self._next_number()}.arrays"
        except Exception as error:
            if is_write_failure(error):
                raise
            # Other errors are logged by their type only, since a message might quote the data.
            self.add_missed(str(error) if isinstance(error, Unreadable) else type(error).__name__)
            return None
        try:
            append_arrays(file, [array for _, arrays in forms.values() for array in arrays])
        except ValueError:  # NumPy cannot save the type
            return Call(kind, priority, None)
        self._called.add(number)
        return Call(kind, priority, file)

    def _kind_of(
        self,
        session: Any,
        number: int,
        names: list[str] | None,
        forms: Mapping[str, tuple[str, list[Any]]],
        run_notes: Mapping[str, Any],
    ) -> int:
        """Returns the number of the call's kind. Calls of one kind differ only in input values."""
        inputs = tuple((k, form, tuple(a.shape for a in each)) for k, (form, each) in forms.items())
        run_config, adapters = run_notes.get("run_config", {}), tuple(run_notes.get("adapters", ()))
        key = number, tuple(names or ()), inputs, tuple(run_config.items()), adapters
        if key not in self._kinds:
            outputs = list(names or (each.name for each in session.get_outputs()))
            entry = {"run_config": run_config, "adapters": list(map(self._adapter_of, adapters))}
            self._kinds[key] = self._next_number()
            entry.update(number=self._kinds[key], session=number)
            self._write({"type": "kind", "inputs": inputs, "outputs": outputs, **entry})
        return self._kinds[key]

    def end(self, call: Call, outputs: Callable[[], Any], began: int, start: int, end: int) -> None:
        if call.file:
            append_arrays(call.file, _kept_outputs(outputs, is_first=not call.priority))
            with self._lock:
                self._keep_within_limit(call.priority, call.file)
        name, own_ns = call.file.name if call.file else "", start - began + perf_counter_ns() - end
        self._write_line(f'[{call.kind},{start},{end - start},{own_ns},{call.priority},"{name}"]')

    def _keep_within_limit(self, priority: float, file: Path) -> None:
        heapq.heappush(self._stored, (-priority, size := file.stat().st_size, file))
        self._stored_bytes += size
        while self._stored_bytes > self._limit or len(self._stored) > MOST_STORED_CALLS:
            if not self._stored[0][0]:
                return
            negated, size, dropped = heapq.heappop(self._stored)
            self._threshold, self._stored_bytes = -negated, self._stored_bytes - size
            dropped.unlink()


def _kept_outputs(outputs: Callable[[], Any], is_first: bool) -> Iterator[Any]:
    """Yields the outputs to store, stopping at the first that is not a plain tensor.

    After a session's first call, it also stops at an output that would be slow to write.
    """
    with suppress(Exception):
        for array in map(_tensor_of, outputs()):
            if array.nbytes > LARGEST_LATER_OUTPUT_BYTES and not is_first:
                return
            yield array


def _tensor_of(value: Any) -> Any:
    array = value if isinstance(value, np.ndarray) else value.numpy()
    return np.asarray(array)


def _arrays_of(value: Any, name: str, session: Any) -> tuple[str, list[Any]]:
    """Returns the input's form, which is tensor, sequence, map or none, and its arrays."""
    if isinstance(value, np.ndarray):
        return "tensor", [value]
    if callable(value):
        return "tensor", [value()]
    if value is None:
        return "none", []
    if hasattr(value, "numpy"):
        return "tensor", [_tensor_of(value)]
    declared = next(each.type for each in session.get_inputs() if each.name == name)
    element = re.findall(r"\w+", declared)[-1]
    dtype = np.dtype(_NUMPY_NAMES.get(element, element))
    if isinstance(value, dict):
        return "map", [np.array(list(value)), np.array(list(value.values()), dtype)]
    if "seq(" in declared:
        return "sequence", [np.asarray(item, dtype) for item in value]
    return "tensor", [np.asarray(value, dtype)]
