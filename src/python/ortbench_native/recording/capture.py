"""Starts and finishes a recording, of a command or of this process."""

import os
import shutil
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
from .boot.ortbench_recorder import FOLDER_VARIABLE, LIMIT_VARIABLE, NOTHING_LOST
from .entries import HEADER, Header, program_name
from .reading import read_recording

DEFAULT_LIMIT_BYTES = 500_000_000
_BOOT = str(Path(__file__).with_name("boot"))


@contextmanager
def _recording(folder: Path, command: Sequence[str], limit: int) -> Iterator[dict[str, str]]:
    """Sets up a recording's folder, and finishes and checks the recording afterwards.

    Yields the environment variables that make a Python process record itself.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; name a new one")
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The folder may belong to another user. The subfolders are ours, and are private anyway.
        with suppress(PermissionError):
            folder.chmod(0o700)
        for name in ("models", "processes"):
            (folder / name).mkdir(mode=0o700)
        (folder / NOTHING_LOST).touch()
    except OSError as error:
        raise cannot_write(folder, error) from error
    header = Header(command=printable(program_name(command)), limit_bytes=limit)
    write_atomically(folder / HEADER, msgspec.json.encode(header))
    path = os.pathsep.join(filter(None, (_BOOT, os.environ.get("PYTHONPATH"))))
    began_ns = time.perf_counter_ns()
    try:
        yield {"PYTHONPATH": path, FOLDER_VARIABLE: str(folder), LIMIT_VARIABLE: str(limit)}
    finally:
        header = replace(header, wall_ns=time.perf_counter_ns() - began_ns)
        with suppress(BenchmarkError, OSError):  # read_recording reports the problem below
            _keep_within_limit(folder, limit)
            write_atomically(folder / HEADER, msgspec.json.encode(header))
    recording = read_recording(folder)
    if not recording.calls:
        _remove(folder, is_new)
    recording.check_usable()


def _remove(folder: Path, is_new: bool) -> None:
    """Deletes the recording's files, but keeps any that the application put in the folder."""
    for name in ("models", "processes"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (HEADER, NOTHING_LOST):
        (folder / name).unlink(missing_ok=True)
    if is_new:
        with suppress(OSError):
            folder.rmdir()


def _keep_within_limit(folder: Path, limit: int) -> None:
    """Deletes stored calls until all the processes together are within the size limit.

    While recording, each process applied the limit only to its own calls. As there, the calls with
    the lowest priority values are kept. Every model keeps at least one call.
    """
    stored, total, seen = read_recording(folder).stored, 0, set()
    for call in sorted(stored, key=lambda call: call.priority):
        assert call.file is not None
        total += call.file.stat().st_size
        if total > limit and call.model in seen:
            call.file.unlink()
        seen.add(call.model)


def record_command(
    folder: Path, command: Sequence[str], limit: int
) -> tuple[int, BenchmarkError | None]:
    """Runs and records a command.

    Returns its exit status as a shell would report it, and the error if the recording failed.
    """
    status = None
    try:
        with _recording(folder.absolute(), command, limit) as variables:
            status = _run(command, variables)
    except BenchmarkError as error:
        if status is None:
            raise
        return status, error
    return status, None


def _run(command: Sequence[str], variables: dict[str, str]) -> int:
    with ExitStack() as undo:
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
    new or empty, and will hold the models and their real inputs and outputs. If no call was
    recorded, or the disk filled up, the end of the block raises BenchmarkError.
    """
    if _BOOT not in sys.path:
        sys.path.append(_BOOT)
    # Import it by its top-level name, as sitecustomize does, so that a process has only one copy.
    recorder = import_module("ortbench_recorder")
    if recorder.is_recording():
        raise UsageError("a recording is already being made; end that one first")
    path = user_path(os.fspath(folder)).absolute()
    with _recording(path, sys.argv[:1], limit_bytes) as variables:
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
