"""A target with many hosts. Each host has this package, and measures whole groups by itself."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from .local import LocalTarget


class Job(Struct, frozen=True):
    """Work for one host. It is not a tuple, since a scheduler may search tuples for tasks."""

    # This function is pickled. The host calls it with the folder that holds the files, and with a
    # function that returns whether the command has abandoned the job.
    work: Callable[[Path, Callable[[], bool]], object]
    digests: dict[str, str]  # the hash of each file, by its relative path in that folder
    paths: dict[str, Path]  # each file's path on this machine, by its hash


class Cluster(LocalTarget):
    """Its `Target` methods refer to this machine, which prepares the jobs and times nothing."""

    @abstractmethod
    def run(
        self,
        jobs: Sequence[Job],
        on_progress: Callable[[int, int], None],
        on_end: Callable[[int, Any], None],
    ) -> None:
        """Runs each job on some host, and never two at once on the same one.

        `on_progress` gets the index of a running job, and the number of unfinished ones. `on_end`
        gets a job's index, and what its work returned or else a BenchmarkError.
        """
