"""Starts and finishes a recording, of a command or of this process."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..core.errors import BenchmarkError, UsageError
from ..core.files import cannot_write, user_path, write_atomically
from ..core.text import printable
from .boot.ortbench_recorder import FOLDER_VARIABLE, LIMIT_VARIABLE
from .entries import HEADER, Header
from .reading import read_recording

DEFAULT_LIMIT_BYTES = 500_000_000
_BOOT = str(Path(__file__).with_name("boot"))


@contextmanager
def _recording(folder: Path, command: str, limit: int) -> Iterator[dict[str, str]]:
    """Gives the environment variables that make a Python process record itself."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; name a new one")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold the user's data
        for name in ("models", "processes"):
            (folder / name).mkdir()
    except OSError as error:
        raise cannot_write(folder, error) from error
    header = Header(command=printable(command), limit_bytes=limit)
    write_atomically(folder / HEADER, msgspec.json.encode(header))
    path = os.pathsep.join(filter(None, (_BOOT, os.environ.get("PYTHONPATH"))))
    began_ns = time.perf_counter_ns()
    try:
        yield {"PYTHONPATH": path, FOLDER_VARIABLE: str(folder), LIMIT_VARIABLE: str(limit)}
    finally:
        header = replace(header, wall_ns=time.perf_counter_ns() - began_ns)
        with suppress(BenchmarkError, OSError):  # what is there can still be replayed
            _keep_within_limit(folder, limit)
            write_atomically(folder / HEADER, msgspec.json.encode(header))


def _keep_within_limit(folder: Path, limit: int) -> None:
    """Each process kept to the limit alone. The same order of priorities now holds for them all."""
    stored, total, seen = read_recording(folder).stored, 0, set()
    for call in sorted(stored, key=lambda call: call.priority):
        assert call.file is not None
        total += call.file.stat().st_size
        if total > limit and call.model in seen:
            call.file.unlink()
        seen.add(call.model)


def record_command(folder: Path, command: Sequence[str], limit: int) -> int:
    """Returns the command's exit status, as a shell would give it."""
    with (
        _recording(folder.absolute(), shlex.join(command), limit) as variables,
        ExitStack() as undo,
    ):
        child = subprocess.Popen(command, env=os.environ | variables, close_fds=False)
        # A terminal sends Ctrl-C to the command too, so only the other signals are passed on.
        undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: None))
        for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
            previous = signal.signal(number, lambda received, _: child.send_signal(received))
            undo.callback(signal.signal, number, previous)
        status = child.wait()
    return status if status >= 0 else 128 - status


@contextmanager
def record(
    folder: str | os.PathLike[str], *, limit_bytes: int = DEFAULT_LIMIT_BYTES
) -> Iterator[None]:
    """Record the calls of ONNX Runtime inside the block, as `ortbench record` does.

    That includes threads, and any process that is started within the block. The folder must be
    new or empty, and will hold the models and their real inputs and outputs.
    """
    if _BOOT not in sys.path:
        sys.path.append(_BOOT)
    recorder = import_module("ortbench_recorder")  # the one module that a child would load too
    if recorder.is_recording():
        raise UsageError("a recording is already being made; end that one first")
    path = user_path(os.fspath(folder)).absolute()
    with _recording(path, shlex.join(sys.argv), limit_bytes) as variables:
        before = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        recorder.start(str(path), limit_bytes)
        try:
            yield
        finally:
            recorder.stop()
            for name, value in before.items():
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value
