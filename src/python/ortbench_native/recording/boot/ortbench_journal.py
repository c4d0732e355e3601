"""Writes one process's part of a recording, which docs/record.md describes.

It runs inside the application, in any Python from 3.8, so it uses nothing else of ours.
"""

from __future__ import annotations

import functools
import hashlib
import heapq
import json
import mmap
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

MOST_STORED_CALLS = 5000
LARGEST_LATER_OUTPUT_BYTES = 1_000_000
# How protobuf stores the entry that names a tensor's external file, up to that name's length.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "str"}


class Call(NamedTuple):
    kind: int
    priority: float
    file: Path | None


@functools.lru_cache(maxsize=1)
def journal_of(folder: str, limit: int, pid: int) -> Journal:
    return Journal(Path(folder), limit)


class Journal:
    """Every call gets a line, and a random priority. The tensors of the lowest ones are kept."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.pid, self._root, self._limit = os.getpid(), folder, limit
        self._folder = Path(tempfile.mkdtemp(prefix=f"{self.pid}-", dir=folder / "processes"))
        # It has no buffer, so that every line survives a crash.
        self._file = (self._folder / "journal.jsonl").open("ab", buffering=0)
        self._lock = threading.RLock()
        self._random = random.Random()  # the application's own sequence must not move
        self._sessions: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._kinds: dict[object, int] = {}
        self._called: set[int] = set()
        self._stored: list[tuple[float, int, Path]] = []  # a heap, highest priority first
        self._numbers = self._bytes = 0
        self._threshold = 1.0

    def close(self) -> None:
        self._file.close()
        journal_of.cache_clear()

    def _write(self, entry: object) -> None:
        self._file.write(json.dumps(entry).encode() + b"\n")

    def _next_number(self) -> int:
        self._numbers += 1
        return self._numbers

    def add_load(self, session: Any, notes: Mapping[str, Any], start: int, end: int) -> None:
        with self._lock:
            self._number_of(session, notes)
            own_ns = perf_counter_ns() - end
            self._write({"type": "load", "start": start, "ns": end - start, "own_ns": own_ns})

    def add_missed(self, cause: str) -> None:
        self._write({"type": "missed", "cause": cause})

    def forget(self, session: Any) -> None:
        self._sessions.pop(session, None)

    def _number_of(self, session: Any, notes: Mapping[str, Any]) -> int:
        if session not in self._sessions:
            original = session._model_path and str(Path(session._model_path).absolute())
            model = _kept_model(self._root, original, session._model_bytes)
            described = {"model": model, "original": original, **_settings_of(session, notes)}
            number = self._next_number()
            self._write({"type": "session", "number": number, **described})
            self._sessions[session] = number
        return self._sessions[session]

    def begin(
        self,
        session: Any,
        names: list[str] | None,
        inputs: Mapping[str, Any],
        notes: Mapping[str, Any],
        run_notes: Mapping[str, Any],
    ) -> Call | None:
        """Inputs are stored before the run, which may write over them."""
        try:
            forms = {name: _arrays_of(value, name, session) for name, value in inputs.items()}
            with self._lock:
                number = self._number_of(session, notes)
                kind = self._kind_of(session, number, names, forms, run_notes.get("run_config", {}))
                # A session's first call is always kept, so that the others have a stand-in.
                priority = self._random.random() if number in self._called else 0.0
                if priority >= self._threshold:
                    return Call(kind, priority, None)
                file = self._folder / f"{self._next_number()}.arrays"
        except Exception as error:
            self.add_missed(str(error) or type(error).__name__)
            return None
        try:
            _append(file, [array for _, arrays in forms.values() for array in arrays])
        except (OSError, ValueError):  # the disk is full, or NumPy cannot save the type
            return Call(kind, priority, None)
        self._called.add(number)
        return Call(kind, priority, file)

    def _kind_of(
        self,
        session: Any,
        number: int,
        names: list[str] | None,
        forms: Mapping[str, tuple[str, list[Any]]],
        run_config: Mapping[str, str],
    ) -> int:
        """Calls of one kind differ only in their inputs' values."""
        inputs = tuple((k, form, tuple(a.shape for a in each)) for k, (form, each) in forms.items())
        key = number, tuple(names or ()), inputs
        if key not in self._kinds:
            outputs = list(names or (each.name for each in session.get_outputs()))
            self._kinds[key] = self._next_number()
            entry = {"number": self._kinds[key], "session": number, "run_config": run_config}
            self._write({"type": "kind", "inputs": inputs, "outputs": outputs, **entry})
        return self._kinds[key]

    def end(self, call: Call, outputs: Callable[[], Any], began: int, start: int, end: int) -> None:
        if call.file:
            with suppress(Exception):  # outputs are kept up to the first that is no plain tensor
                tensors: Iterator[Any] = map(_tensor_of, outputs())
                if call.priority:  # they only check a replay, which a session's first call does too
                    tensors = takewhile(
                        lambda each: each.nbytes <= LARGEST_LATER_OUTPUT_BYTES, tensors
                    )
                _append(call.file, tensors)
            with self._lock:
                self._keep_within_limit(call.priority, call.file)
        name, own_ns = call.file.name if call.file else "", start - began + perf_counter_ns() - end
        line = f'[{call.kind},{start},{end - start},{own_ns},{call.priority},"{name}"]\n'
        self._file.write(line.encode())

    def _keep_within_limit(self, priority: float, file: Path) -> None:
        heapq.heappush(self._stored, (-priority, size := file.stat().st_size, file))
        self._bytes += size
        while self._bytes > self._limit or len(self._stored) > MOST_STORED_CALLS:
            if not self._stored[0][0]:
                return
            negated, size, dropped = heapq.heappop(self._stored)
            self._threshold, self._bytes = -negated, self._bytes - size
            dropped.unlink()


def _append(file: Path, arrays: Any) -> None:
    with file.open("ab") as stream:
        for array in arrays:
            if array.dtype.kind == "O":  # strings, which NumPy would pickle
                texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
                array = np.array(texts, str).reshape(array.shape)
            np.save(stream, array, allow_pickle=False)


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


def _settings_of(session: Any, notes: Mapping[str, Any]) -> dict[str, Any]:
    options = session.get_session_options()
    config = dict(notes.get("config", {}))
    for pool in ("intra", "inter"):  # these matter most, and may have been set before we began
        with suppress(Exception):
            key = f"session.{pool}_op.allow_spinning"
            config[key] = options.get_session_config_entry(key)
    providers = [each for each in session.get_providers() if not each.startswith("Azure")]
    return {
        "version": getattr(sys.modules.get("onnxruntime"), "__version__", ""),
        "threads": options.intra_op_num_threads,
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
        "provider_options": session.get_provider_options().get(providers[0], {}),
    }


def _kept_model(root: Path, original: str | None, content: bytes | None) -> str:
    """Copies a model into the recording, once for all processes. Returns its place there."""
    if original:
        facts = Path(original).stat()
        identity, name = (
            ascii((original, facts.st_size, facts.st_mtime_ns)).encode(),
            Path(original).name,
        )
    else:
        identity, name = (
            content or b"",
            "model.ort" if (content or b"")[4:8] == b"ORTM" else "model.onnx",
        )
    folder = root / "models" / hashlib.sha256(identity).hexdigest()[:12]
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            if original:
                for location in {name, *_external_files(Path(original))}:
                    (draft / location).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(Path(original).parent / location, draft / location)
            else:
                (draft / name).write_bytes(identity)
            with suppress(OSError):  # another process has just done the same
                draft.rename(folder)
    return f"models/{folder.name}/{name}"


def _external_files(model: Path) -> Iterator[str]:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        place = content.find(b"\x0a\x08location\x12")
        while place >= 0:
            if match := _LOCATION.match(content[place : place + 13]):
                length = sum((byte & 127) << 7 * n for n, byte in enumerate(match[1]))
                start = place + match.end()
                location = content[start : start + length].decode(errors="replace")
                is_inside = not Path(location).is_absolute() and ".." not in Path(location).parts
                if is_inside and os.path.isfile(model.parent / location):  # noqa: PTH113
                    yield location
            place = content.find(b"\x0a\x08location\x12", place + 1)
