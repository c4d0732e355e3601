"""The cache of exported models. Each entry is written atomically."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace

from ...core.errors import BenchmarkError
from ...core.files import cannot_write
from ...workers.commands import python_command
from ...workers.local_process import start_process
from ...workers.process import WorkerLost
from ...workers.protocol import Fields, Message
from ...workers.worker import Worker
from .jobs import Job

_CACHE_VERSION = 1  # increase this when the output of a step changes
_RECEIPT = "receipt.json"
_PACKAGES = re.compile(r"torch|transformers|onnx|onnxruntime(?![-_]ep[-_]).*")
_STEP_TIMEOUT_S = 6 * 3600


class Receipt(msgspec.Struct, frozen=True):
    date: str
    sizes: dict[str, int]


def package_versions() -> dict[str, str]:
    """Returns the relevant packages' versions. Each ONNX Runtime build has its own package name."""
    found = {
        each.name: each.version for each in distributions() if _PACKAGES.fullmatch(each.name or "")
    }
    return dict(sorted(found.items()))


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir() if path.name != _RECEIPT}


def receipt_of(folder: Path) -> Receipt | None:
    """Returns the entry's receipt, or None if the entry is missing or a file's size has changed."""
    with suppress(OSError, msgspec.DecodeError):
        receipt = msgspec.json.decode((folder / _RECEIPT).read_bytes(), type=Receipt)
        if receipt.sizes.items() <= _sizes(folder).items():
            return receipt
    return None


class Cache:
    def __init__(
        self, folder: Path, overwrite: bool, verbose: bool, announce: Callable[[str], None]
    ) -> None:
        self.folder, self._overwrite, self._verbose = folder.absolute(), overwrite, verbose
        self._announce, self._versions = announce, package_versions()
        self._builder: Worker | None = None
        self._made: set[Path] = set()
        self._failed: dict[Path, BenchmarkError] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from error
        for draft in folder.glob(".draft-*"):  # left by a command that was killed
            owner = re.fullmatch(r"\.draft-(\d+)-\w+", draft.name)
            if owner and not psutil.pid_exists(int(owner[1])):
                shutil.rmtree(draft, ignore_errors=True)

    def entry(self, step: str, label: str, job: Job) -> Path:
        """Returns the folder with the step's files. Runs the step if they are not cached."""
        # The key must not depend on where the files are. The source is therefore identified by its
        # folder's name, which contains the earlier step's key.
        pretrained = replace(job.pretrained, cache=None)
        identity = replace(job, pretrained=pretrained, source=Path(job.source).parent.name)
        key = hashlib.sha256(msgspec.json.encode([_CACHE_VERSION, step, identity, self._versions]))
        name = re.sub(r"[^A-Za-z0-9_]", "_", label)[-120:]
        folder = self.folder / f"{name}-{key.hexdigest()[:12]}"
        if folder in self._failed:
            raise self._failed[folder]
        if folder not in self._made and (self._overwrite or receipt_of(folder) is None):
            self._announce(f"{step}: {folder}")
            try:
                self._make(step, job, folder)
            except BenchmarkError as error:
                self._failed[folder] = BenchmarkError(f"the step '{step}' failed: {error}")
                raise self._failed[folder] from error
            self._made.add(folder)
        return folder

    def _make(self, step: str, job: Job, folder: Path) -> None:
        try:
            with tempfile.TemporaryDirectory(
                prefix=f".draft-{os.getpid()}-", dir=self.folder
            ) as scratch:
                (draft := Path(scratch, "new")).mkdir()
                self.ask({"op": step, "job": msgspec.json.encode(job), "folder": str(draft)})
                receipt = Receipt(str(datetime.now()), _sizes(draft))
                (draft / _RECEIPT).write_bytes(msgspec.json.encode(receipt))
                if folder.exists():
                    folder.rename(Path(scratch, "old"))
                draft.rename(folder)
        except OSError as error:
            raise cannot_write(folder, error) from error

    def ask(self, request: Fields) -> Message:
        """Sends a request to the builder process, which is reused as PyTorch is slow to import."""
        if self._builder is None:
            command = python_command(f"{__package__}.steps", "")
            self._builder = Worker(start_process(command, {}, self._verbose), _STEP_TIMEOUT_S)
        try:
            return self._builder.ask(request, "preparing the model")
        except (WorkerLost, KeyboardInterrupt):
            self.close()
            raise

    def close(self) -> None:
        if self._builder:
            self._builder.close()
        self._builder = None
