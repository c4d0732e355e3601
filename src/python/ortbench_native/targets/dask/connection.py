"""Wraps a Dask client, and converts Dask's failures to our own errors."""

import itertools
import logging
import re
import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from ...core.errors import BenchmarkError, TargetLost, UsageError
from ...core.text import listing, printable, size
from ..target import OnTransfer
from . import tasks

WORKER_WAIT_S = 60.0  # how long to wait for a cluster that has no worker left
_CHUNK_BYTES = 1 << 24
_log = logging.getLogger(__name__)


class Connection:
    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"dask://(\[[0-9a-fA-F:]+\]|[\w.-]+):[0-9]{1,5}/?", address):
            raise UsageError(f"--on {address} is not an address; write dask://HOST:PORT")
        try:
            import distributed
        except ImportError as error:
            raise UsageError(
                "Dask is not installed; add the extra: pip install 'ortbench_native[cluster]'"
            ) from error
        self.address, self.command = address.rstrip("/"), secrets.token_hex(8)
        # Silence these loggers, which print tracebacks for errors that we report in one line.
        names = [name for name in logging.root.manager.loggerDict if name.startswith("distributed")]
        logs = map(logging.getLogger, (*names, "tornado", "asyncio"))
        self._levels = {log: log.level for log in logs}
        for log in self._levels:
            log.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                # With no scheme, Dask's own configuration chooses TCP or TLS.
                host_and_port = self.address.removeprefix("dask://")
                self.client = distributed.Client(host_and_port, timeout=10, set_as_default=False)
        except Exception as error:
            raise BenchmarkError(
                f"cannot reach {self.address} ({error}); check that its scheduler is running"
            ) from error

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BenchmarkError:
            raise
        except Exception as error:  # Dask has no common class for a lost scheduler
            raise self.lost_link_error(str(error) or type(error).__name__) from error

    def lost_link_error(self, cause: str) -> TargetLost:
        return TargetLost(
            f"the link to {self.address} was lost ({cause[:200]}); restart the cluster"
        )

    def hosts(self) -> set[str]:
        """Returns the hosts that have a worker. If none has, waits a while for one to restart."""
        from distributed.comm import get_address_host

        deadline = time.monotonic() + WORKER_WAIT_S
        for attempt in itertools.count():
            with self.guarded():
                if self.client.status != "running":
                    raise self.lost_link_error("its scheduler does not answer")
                if workers := self.client.nthreads():
                    return set(map(get_address_host, workers))
            if time.monotonic() > deadline:
                break
            if attempt == 0:
                _log.info("the cluster has no worker left; waiting %.0f s for one", WORKER_WAIT_S)
            time.sleep(0.2)
        raise self.lost_link_error("no worker is left")

    def runtime_versions(self) -> str:
        """Returns the workers' ONNX Runtime versions. Raises if they cannot run our tasks."""
        ours = version("ortbench_native")
        with self.guarded():
            found = self.client.run(version, "ortbench_native", on_error="return")
            runtimes = self.client.run(tasks.runtime_version, on_error="ignore")
        if not found:
            raise BenchmarkError(f"{self.address} has no worker; start one with 'dask worker'")
        if wrong := [worker for worker, theirs in found.items() if theirs != ours]:
            raise BenchmarkError(
                f"{listing(wrong, 3)} of {self.address} lacks ortbench_native {ours}; "
                "install it on the scheduler and every worker"
            )
        return listing(sorted(set(runtimes.values())))

    def send(self, path: Path, digest: str, worker: str, tell: OnTransfer) -> BenchmarkError | None:
        """Sends a file to a worker. Returns an error if the worker cannot store it.

        It is not an error if the worker dies meanwhile, because its case goes to another worker.
        """
        total, sent, is_last = max(path.stat().st_size, 1), 0, False
        with path.open("rb") as file:
            while not is_last:
                # Wait while the host is measuring, since a transfer would disturb it.
                while self._call(worker, tasks.is_measuring) is True:
                    tell(path.name, sent, total)
                    time.sleep(1)
                chunk = file.read(_CHUNK_BYTES)
                is_last = len(chunk) < _CHUNK_BYTES
                where = digest, self.command, sent
                error = self._call(worker, tasks.store_chunk, *where, chunk, is_last)
                if isinstance(error, BenchmarkError):
                    return BenchmarkError(f"cannot send {path.name} to {worker} {error}")
                if error is not None:
                    return None
                sent += len(chunk)
                tell(path.name, sent, total)
        _log.info("sent %s (%s) to %s", printable(path.name), size(sent), worker)
        return None

    def _call(self, worker: str, function: Callable[..., object], *arguments: object) -> object:
        """Calls a function on one worker, and returns its result or the exception it raised."""
        with self.guarded():
            replies = self.client.run(function, *arguments, workers=[worker], on_error="return")
            return replies[worker]

    def close(self) -> None:
        is_running = self.client.status == "running"
        with suppress(Exception):
            if is_running:
                self.client.run(tasks.abandon, self.command, on_error="ignore", callback_timeout=2)
        with suppress(Exception):
            self.client.close(timeout=2)
        # A client that has lost its scheduler keeps logging errors, so its loggers stay silenced.
        if is_running:
            for log, level in self._levels.items():
                log.setLevel(level)
