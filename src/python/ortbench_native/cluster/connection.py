"""A Dask client, with Dask's failures as ours."""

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

from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..core.text import listing, printable, size
from ..targets.target import OnTransfer
from . import tasks

PATIENCE_S = 60.0  # for a cluster that has no worker left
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
        # They print tracebacks of what we report in a line.
        names = [name for name in logging.root.manager.loggerDict if name.startswith("distributed")]
        logs = map(logging.getLogger, (*names, "tornado", "asyncio"))
        self._levels = {log: log.level for log in logs}
        for log in self._levels:
            log.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                # With no scheme, Dask's own configuration chooses TCP or TLS.
                place = self.address.removeprefix("dask://")
                self.client = distributed.Client(place, timeout=10, set_as_default=False)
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
            raise self.loss(str(error) or type(error).__name__) from error

    def loss(self, cause: str) -> TargetLost:
        return TargetLost(
            f"the link to {self.address} was lost ({cause[:200]}); restart the cluster"
        )

    def hosts(self) -> set[str]:
        """Waits a while for a worker that is being restarted."""
        from distributed.comm import get_address_host

        deadline = time.monotonic() + PATIENCE_S
        for attempt in itertools.count():
            with self.guarded():
                if self.client.status != "running":
                    raise self.loss("its scheduler does not answer")
                if workers := self.client.nthreads():
                    return set(map(get_address_host, workers))
            if time.monotonic() > deadline:
                break
            if attempt == 0:
                _log.info("the cluster has no worker left; waiting %.0f s for one", PATIENCE_S)
            time.sleep(0.2)
        raise self.loss("no worker is left")

    def runtime_versions(self) -> str:
        """Refuses a cluster that cannot run our tasks."""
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
        """A worker that dies meanwhile is no error: its case goes to another."""
        total, sent, is_last = max(path.stat().st_size, 1), 0, False
        with path.open("rb") as file:
            while not is_last:
                while self._call(worker, tasks.is_measuring) is True:  # a transfer would disturb it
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
        """Its value, or its error."""
        with self.guarded():
            replies = self.client.run(function, *arguments, workers=[worker], on_error="return")
            return replies[worker]

    def close(self) -> None:
        is_sound = self.client.status == "running"
        with suppress(Exception):
            if is_sound:
                self.client.run(tasks.abandon, self.command, on_error="ignore", callback_timeout=2)
        with suppress(Exception):
            self.client.close(timeout=2)
        for log, level in self._levels.items() if is_sound else ():  # or it goes on complaining
            log.setLevel(level)
