"""Runs with ONNX Runtime's profiler on, in turn with runs without it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing

from ...analysis import verdicts
from ...analysis.intervals import trimmed_mean
from ...analysis.profiles.tally import ProfileTally
from ...analysis.profiles.trace import Run, read_runs
from ...core.case import Case
from ...core.errors import BenchmarkError
from ...measure.listener import Listener
from ...measure.paired import Pairing
from ...measure.resolve import Preparer
from ...measure.trial import Trial
from ...records import Comparison
from ...targets.target import Target
from ...workers.protocol import Fields
from ...workers.worker import Block, Worker
from ...workloads.single_call import Prepared
from ..compare import Rules
from ..given import GivenComparer

_TOO_LONG = (
    "its runs have more kernel calls than ONNX Runtime's trace holds; use smaller inputs, fewer "
    "data sets or a lower --warmup"
)


def _end_trace(worker: Worker, target: Target) -> list[Run]:
    place = worker.ask({"op": "end_profile"}, "writing the trace").text("path")
    if not place:
        raise BenchmarkError("this ONNX Runtime has no profiler; give --runtime a full build")
    with target.fetched(place) as file:
        return read_runs(file.read_bytes() if file.exists() else b"")


def events_a_run(case: Case, prepared: Prepared, preparer: Preparer) -> int:
    """A loop makes that unknown beforehand."""
    target, settings = preparer.target, case.settings
    runtime, providers = preparer.runtime(settings), preparer.providers(settings)
    with (
        target.scratch() as folder,
        closing(target.start(runtime, case.plan.timeout, providers.variables())) as worker,
    ):
        extra = providers.fields() | {"profile": f"{folder}/trace"}
        worker.open(prepared.source.file.path, runtime.library, settings, extra=extra)
        worker.bind(prepared.sets[:1])
        worker.probe()
        runs = _end_trace(worker, target)
    if not runs:
        raise BenchmarkError(_TOO_LONG)
    return len(runs[0])


class TracedTrial(Trial):
    def __init__(
        self, case: Case, preparer: Preparer, side: int, folder: str, tally: ProfileTally
    ) -> None:
        super().__init__(case, preparer, side)
        self._folder, self._profile = folder, tally
        self._is_timed: list[bool] = []  # of each run in this process, after its warm-up
        self._probes = 0  # the first process runs every set once
        self.latest_runs: list[Run] = []

    def _open_fields(self) -> Fields:
        assert self.prepared is not None
        self._is_timed, self._probes = [], 1 if self._session else len(self.prepared.sets)
        return super()._open_fields() | {"profile": f"{self._folder}/trace-{self._side}"}

    def run_block(self, runs: int, ns: int, lead_in: int = 0, paced: bool = False) -> Block:
        block = super().run_block(runs, ns, lead_in, paced)
        self._is_timed += [False] * lead_in + [True] * len(block.samples)
        return block

    def end_process(self) -> None:
        if self.worker and self.tally.current and self._is_timed:
            runs = _end_trace(self.worker, self.target)
            # A full trace drops its last runs, and then the warm-up would pass for them.
            if len(runs) < self._probes + self.tally.current.warmup_runs + len(self._is_timed):
                raise BenchmarkError(_TOO_LONG)
            flags = zip(runs[-len(self._is_timed) :], self._is_timed, strict=True)
            self.latest_runs = [run for run, is_timed in flags if is_timed]
            self._profile.add_process(self.latest_runs)
        super().end_process()


class Tracer(GivenComparer):
    """Takes one group, in which each case comes twice: the second time, it is traced."""

    def __init__(
        self,
        target: Target,
        listener: Listener,
        inputs_of: Callable[[Case], Prepared],
        folder: str,
        tallies: Mapping[int, ProfileTally],
    ) -> None:
        super().__init__(target, listener, inputs_of)
        self._folder, self._tallies = folder, tallies
        self.sides: list[tuple[TracedTrial, Comparison | None]] = []  # each with its slowdown

    def _trial(self, case: Case, preparer: Preparer, side: int) -> Trial:
        if side % 2 == 0:
            return Trial(case, preparer, side)
        return TracedTrial(case, preparer, side, self._folder, self._tallies[side // 2])

    def _keeps_outputs(self, sides: int) -> bool:
        return False

    def _record(self, pairing: Pairing, rules: Rules, alpha: float) -> None:
        for plain, traced in zip(pairing.trials[::2], pairing.trials[1::2], strict=True):
            assert isinstance(traced, TracedTrial)
            ratios, slowdown = pairing.log_ratios(plain, traced), None
            if ratios:
                slowdown = verdicts.judge(
                    "",
                    "",
                    trimmed_mean(ratios),
                    pairs=len(ratios),
                    alpha=alpha,
                    margin=0,
                    method="",
                )
            self.sides.append((traced, slowdown))
