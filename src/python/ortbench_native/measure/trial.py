"""One case being measured, in one fresh process after another."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime, timezone
from functools import cached_property

from msgspec.structs import asdict, replace

from ..analysis import notices
from ..analysis.stopping import is_steady, is_still_speeding_up
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.keys import case_key
from ..core.text import printable
from ..engines import PYTORCH
from ..providers.placement import default_threads, find_layout
from ..records import ConvFigures, Environment, Notice, Result, Runtime, SuiteWorkload
from ..targets.sensors import Reading, conditions_of
from ..workers.process import WorkerRefusal
from ..workers.protocol import Fields
from ..workers.worker import Block, Session, Worker
from ..workloads.probe import check_memory
from ..workloads.single_call import Prepared
from .inputs import describe_inputs
from .outputs import OutputCheck
from .resolve import Preparer
from .tally import ProcessTally, Tally

BLOCK_RUNS = 1 << 16
_WARMUP_BLOCK_NS = 2_000_000
_LONGEST_WARMUP_NS = 1_000_000_000


class Trial:
    def __init__(self, case: Case, preparer: Preparer, side: int | None = None) -> None:
        """`side` tells equal cases apart."""
        self.case, self._preparer, self._side = case, preparer, side
        self.target, self.tally = preparer.target, Tally()
        self.cores = case.settings.cores
        self.prepared: Prepared | None = None
        self.check: OutputCheck | None = None
        self.worker: Worker | None = None
        self.error: BenchmarkError | None = None
        self.stop_reason: str | None = None
        self.setup_ns = 0  # of the latest process, from its start to the end of warm-up
        self.run_ns = 0  # the latest guess at a run's time
        self._session: Session | None = None
        self._provider = preparer.providers(case.settings).record()
        self._threads: int | None = None  # where a session cannot count its own
        self._layout: str | None = None
        self._readings: list[Reading] = []
        self._notices: dict[str, Notice] = {}

    @cached_property
    def identity(self) -> str:
        """Not before it is needed: by then, the model may have been hashed while it loaded."""
        return self._preparer.identify(self.case, self._side)

    def prepare(self, keep_outputs: bool = False, prepared: Prepared | None = None) -> None:
        self.prepared = prepared or self._preparer.prepare(self.case)
        _ = self.identity  # of the data as it was just read
        check_memory(self.prepared.sets, self.target, self.case.settings.streams)
        self.target.receive(self.prepared.source.file)
        self.check = OutputCheck(self.case, self.prepared, keep_outputs)
        self._provider = self._preparer.placement(self.case)
        self._preparer.file_to_time(self.case)
        settings, runtime = self.case.settings, self._preparer.runtime(self.case.settings)
        if settings.provider != "cpu":
            self._threads = settings.threads or default_threads(self.target, runtime, settings)
        elif printable_workload(self.case).conv:
            self._layout = find_layout(
                self.target, self.prepared.source.file.path, runtime, settings
            )

    def launch(self) -> Callable[[], object]:
        """Starts a worker, and returns a function that waits until it is ready for a model."""
        settings = self.case.settings
        runtime = self._preparer.runtime(settings)
        variables = self._preparer.providers(settings).variables()
        self.worker = self.target.start(runtime, self.case.plan.timeout, variables, settings.engine)
        return self.worker.preload(runtime.library)

    def start_process(self) -> None:
        assert self.prepared is not None and self.check is not None
        began = time.monotonic_ns()
        settings, plan = replace(self.case.settings, cores=self.cores), self.case.plan
        runtime = self._preparer.runtime(settings)
        if self.worker is None:
            self.launch()()
        assert self.worker is not None
        worker = self.worker
        is_first = self._session is None
        if is_first:
            self._read_sensors()
        path = self._preparer.file_to_time(self.case)
        if isinstance(path, str):
            settings = replace(settings, optimization="none")  # it has been done
        self._session = worker.open(path, runtime.library, settings, extra=self._open_fields())
        resident = settings.tensors == "resident"
        try:
            worker.bind(self.prepared.sets, settings.streams, plan.refill, resident)
        except WorkerRefusal as error:
            if not resident:
                raise
            raise BenchmarkError(
                f"tensors cannot stay on the device: {error}; use --tensors copied"
            ) from error
        self.run_ns = self.check.run(worker) if is_first else worker.probe().ns
        worker.reuse(output.name for output in self.check.described if output.reused)
        self.tally.current = ProcessTally(self._session.load_ns, self.run_ns)
        self._warm_up()
        self.tally.current.peak_memory = worker.peak_memory()
        self.setup_ns = time.monotonic_ns() - began

    def _open_fields(self) -> Fields:
        return self._preparer.providers(self.case.settings).fields()

    def run_block(self, runs: int, ns: int, lead_in: int = 0, paced: bool = False) -> Block:
        # Timed runs go on through the sets from where the last block, in any process, stopped.
        position = self.tally.samples.count - lead_in
        return self._block(runs, ns, position, lead_in, self.case.settings.rate if paced else None)

    def _block(
        self, runs: int, ns: int, position: int, lead_in: int = 0, rate: float | None = None
    ) -> Block:
        assert self.worker is not None and self.prepared is not None
        seed = self.case.workload.seed + self.tally.samples.count
        first_set = position % len(self.prepared.sets)
        try:
            return self.worker.run_block(runs, ns, lead_in, rate, seed, first_set)
        except WorkerRefusal as error:
            raise BenchmarkError(
                f"a run failed after earlier ones had passed: {error}; "
                "check the model for state or randomness"
            ) from error

    def mean_run_ns(self) -> float:
        """Over all sets: from timed runs once they have covered them, and until then the check."""
        assert self.prepared is not None and self.check is not None
        samples = self.tally.samples
        covered = samples.count >= len(self.prepared.sets)
        return max(samples.total / samples.count if covered else self.check.mean_ns, 1)

    def end_process(self) -> None:
        if self.worker and self.tally.current:
            self._read_sensors()
            self.tally.current.peak_memory = self.worker.peak_memory()
        self.close()

    def close(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            worker.close()
        self.tally.end_process()

    def _read_sensors(self) -> None:
        if reading := self.target.sensors():
            self._readings.append(reading)

    def _warm_up(self) -> None:
        assert self.tally.current is not None and self.prepared is not None
        process, plan = self.tally.current, self.case.plan
        streams = self.case.settings.streams
        if plan.warmup is not None:
            while (left := plan.warmup - process.warmup_runs) > 0:
                block = self._block(
                    min(left, BLOCK_RUNS), 10 * _WARMUP_BLOCK_NS, process.warmup_runs
                )
                self.run_ns = self.tally.add_warmup(block)
            return
        # A few timed runs need no long warm-up, which matters in a sweep of many models.
        runs = min(max(plan.runs or BLOCK_RUNS, 20) * streams, BLOCK_RUNS)
        medians, spent_ns = list[int](), 0
        while not (is_steady(medians) and process.warmup_runs >= len(self.prepared.sets)):
            if spent_ns >= _LONGEST_WARMUP_NS:
                if is_still_speeding_up(medians):
                    self._notices[notices.NOT_STEADY.code] = notices.NOT_STEADY
                break
            block = self._block(runs, _WARMUP_BLOCK_NS, process.warmup_runs)
            medians.append(self.tally.add_warmup(block))
            spent_ns += block.elapsed_ns
        self.run_ns = medians[-1]

    def result(self, environment: Environment, other_cores: float | None = None) -> Result:
        self.close()
        case = self.case
        is_torch = case.settings.engine in PYTORCH
        result = Result(
            id=self.identity,
            key=case_key(case),
            model=printable(case.workload.model),
            engine=case.settings.engine,
            status="failed" if self.error else "ok",
            error=str(self.error) if self.error else None,
            host=environment.host if environment.target else None,
            conditions=conditions_of(self._readings, self.cores or environment.available_cores),
            provider=None if is_torch else self._provider,
            cores=self.cores,
            workload=printable_workload(case),
            settings=case.settings,
            plan=case.plan,
            stop_reason=self.stop_reason,
            date=datetime.now(timezone.utc).isoformat(timespec="microseconds"),
        )
        if self._session:
            library = printable(str(self._preparer.runtime(case.settings).library))
            runtime = Runtime(self._session.version, "torch" if is_torch else library)
            threads, clock_ns = self._threads or self._session.threads, self._session.clock_ns
            result = replace(result, runtime=runtime, threads=threads, clock_ns=clock_ns)
        if self.prepared and self.check:
            result = self._with_measurements(result, self.prepared, self.check)
        if (conv := printable_workload(case).conv) and result.latency_ns:
            figures = ConvFigures(
                layout=self._layout,
                gflops_per_s=conv.shape.flops / result.latency_ns.p50,
                flops_per_byte=conv.shape.flops_per_byte,
            )
            result = replace(result, conv=figures)
        found = [*(self.check.notices if self.check else {}).values(), *self._notices.values()]
        if not self.error:
            found += [*notices.about_load(result), *notices.about_threads(result, environment)]
            found += [
                *notices.about_machine(other_cores, environment),
                *notices.about_spread(result),
            ]
            found += [*notices.about_cycles(result), *notices.about_fallback(self._provider)]
            found += notices.about_device(result, environment)
            found += [notices.INTERRUPTED] * (self.stop_reason == "interrupted")
        return replace(result, warnings=tuple(found))

    def _with_measurements(self, result: Result, prepared: Prepared, check: OutputCheck) -> Result:
        batches = set(prepared.batches)
        sizes = [batch or 1 for batch in prepared.batches]
        cycles, rest = divmod(self.tally.samples.count, len(sizes))
        items = (cycles * sum(sizes) + sum(sizes[:rest])) / (self.tally.samples.count or 1)
        return replace(
            result,
            model=printable(prepared.source.file.name),
            model_sha256=prepared.source.sha256,
            model_bytes=prepared.source.byte_size,
            inputs=describe_inputs(prepared),
            outputs=check.described,
            dims={
                name: size
                for name, size in prepared.dims[0].items()
                if all(dims.get(name) == size for dims in prepared.dims)
            },
            batch=batches.pop() if len(batches) == 1 else None,
            data_sets=len(prepared.data),
            verified=check.verified,
            **self.tally.figures(self.case.settings, items),
        )


def failed_result(identity: str, case: Case, error: BenchmarkError) -> Result:
    """For a case that never reached a machine."""
    return Result(
        id=identity,
        model=printable(case.workload.model),
        engine=case.settings.engine,
        status="failed",
        error=str(error),
        workload=printable_workload(case),
        settings=case.settings,
        plan=case.plan,
    )


def printable_workload(case: Case) -> SuiteWorkload:
    data = case.workload.data
    return replace(
        SuiteWorkload(**asdict(case.workload)),
        model=printable(case.workload.model),
        data=data and printable(data),
    )
