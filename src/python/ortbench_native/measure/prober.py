"""Tries candidate inputs in a worker, under caps on time and memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..case import Case
from ..errors import BenchmarkError, UsageError
from ..models.source import Source
from ..tensors import InputSet
from ..text import shape_text, size
from . import machine
from .process import WorkerLost, WorkerRefusal, WorkerTimeout
from .providers import ProviderPlan
from .runtimes import RuntimeFiles
from .worker import Session, Worker, worker_command

if TYPE_CHECKING:
    from ..models.planning.planner import Proposal
    from ..models.planning.search import Outcome

_TRIAL_SECONDS = 5.0
_TRIAL_LOADS = 30  # a large model may take this many times its load time
# Page faults are half of a large model's load time, and nothing here is measured.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def check_memory(sets: Sequence[InputSet], copies: int = 1) -> None:
    tensors = [(feed.name, tensor) for feeds in sets for feed in feeds for tensor in feed.tensors]
    needed = copies * sum(tensor.byte_size for _, tensor in tensors)
    if needed > 1 << 24 and needed > (available := machine.available_memory()):
        name, largest = max(tensors, key=lambda item: item[1].byte_size)
        raise UsageError(
            f"the inputs need {size(min(needed, 1 << 200))} ('{name}' is "
            f"{shape_text(largest.shape)}), but {size(available)} of memory is available; "
            "use a smaller shape"
        )


class Prober:
    def __init__(
        self, source: Source, runtime: RuntimeFiles, providers: ProviderPlan, case: Case
    ) -> None:
        self._source, self._runtime, self._providers, self._case = source, runtime, providers, case
        self._worker: Worker | None = None
        self._limit_s = _TRIAL_SECONDS
        self._memory_cap = 0

    def open(self, meanwhile: Callable[[], object] = lambda: None) -> Session:
        """On the CPU if it can: a device lets an index out of range pass, and is slow to start."""
        try:
            return self._open_on(ProviderPlan(), meanwhile)
        except BenchmarkError:
            if not self._providers.choices:
                raise
            self.close()
            return self._open_on(self._providers, meanwhile)

    def _open_on(self, providers: ProviderPlan, meanwhile: Callable[[], object]) -> Session:
        timeout, variables = self._case.plan.timeout, _HUGE_PAGES | providers.variables()
        self._worker = Worker(worker_command("native", self._runtime), timeout, variables)
        # Packing weights only pays over many runs, and is much of a large model's load time.
        config = {"session.disable_prepacking": "1"} | self._case.settings.config
        settings = replace(self._case.settings, config=config)
        session = self._worker.open(
            self._source.file.path, self._runtime.library, settings, meanwhile, providers.fields()
        )
        self._limit_s = timeout or _TRIAL_SECONDS + _TRIAL_LOADS * session.load_ns / 1e9
        room = int(0.8 * machine.available_memory())
        self._memory_cap = self._worker.process.resident_bytes() + room
        return session

    def attempt(self, proposal: Proposal) -> Outcome:
        from ..models.planning.search import Outcome

        check_memory([proposal.feeds])
        if self._worker is None:
            self.open()
        assert self._worker is not None
        try:
            self._worker.bind([proposal.feeds])
            outputs = self._worker.probe(0, False, self._limit_s, self._memory_cap).outputs
        except (WorkerLost, WorkerRefusal) as error:
            if isinstance(error, WorkerLost):
                self.close()
            return Outcome(str(error), timed_out=isinstance(error, WorkerTimeout))
        flaws = sum(value.is_empty or value.non_finite_count > 0 for value in outputs)
        return Outcome(flaws=flaws)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
