"""A Dask cluster. Dask runs each job, and moves it to another host if its worker dies."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from ...results.records import Environment
from ..cluster import Cluster, Job
from .connection import Connection
from .dispatch import Dispatcher


class DaskCluster(Cluster):
    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self._address)

    def describe(self) -> Environment:
        """Describes this machine. Each row has the description of its own host."""
        here = super().describe()
        versions = here.versions | {"onnxruntime": self._connection.runtime_versions()}
        return replace(here, target=self._connection.address, versions=versions)

    def run(
        self,
        jobs: Sequence[Job],
        on_progress: Callable[[int, int], None],
        on_end: Callable[[int, Any], None],
    ) -> None:
        Dispatcher(self._connection, self.on_transfer, on_progress, on_end).run(jobs)

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()
        super().close()


def open_target(address: str, options: Mapping[str, Any]) -> Cluster:
    return DaskCluster(address)
