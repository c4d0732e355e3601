"""Saves the reference workload's latest times on each machine, to detect when it runs slowly."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError
from ..core.files import write_atomically
from ..core.keys import short_hash
from ..results.records import Environment

_KEPT_CASES = 20


class SpeedHistory:
    """The history is only used for a warning, so errors in reading or writing it are ignored."""

    def __init__(self, environment: Environment, load: object) -> None:
        """`load` says what ran beside the reference, such as a spinning thread pool."""
        self._name = f"{short_hash([environment.machine(), load])}.json"
        self.earlier_ns: list[int] = []
        with suppress(BenchmarkError, OSError, msgspec.DecodeError):
            times = msgspec.json.decode(self._path().read_bytes(), type=list[int])
            self.earlier_ns = [each for each in times if each > 0]

    def add(self, reference_ns: int) -> None:
        latest = [*self.earlier_ns, reference_ns][-_KEPT_CASES:]
        with suppress(BenchmarkError, OSError):
            write_atomically(self._path(), msgspec.json.encode(latest))

    def _path(self) -> Path:
        return cache_entry("speeds", self._name)
