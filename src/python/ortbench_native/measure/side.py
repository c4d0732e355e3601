"""A side is one case of a group, with its current process and its measurements so far."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost
from ..models.source import Source
from ..stats import machine_speed
from ..workers.process import WorkerError
from ..workers.protocol import Fields, bind_request
from ..workers.worker import MemoryReading, Session, Worker
from ..workloads.probe import check_memory
from ..workloads.program import Program
from . import diagnosis, worker_reuse
from .binding import Binding
from .meters import Meter, SensorMeter
from .output_check import OutputCheck
from .resolve import Resolver, check_readable
from .speed_history import SpeedHistory
from .tally import ProcessTally, Tally
from .warmup import warm_up


class ModelReplaced(BenchmarkError):
    pass


class LateFailure(BenchmarkError):
    def __init__(self, refusal: WorkerError) -> None:
        super().__init__(
            f"a run failed after earlier ones had passed: {refusal}; "
            "check the model for state or randomness"
        )
        self.refusal = refusal


class Side:
    def __init__(self, case: Case, resolver: Resolver, is_alone: bool = False) -> None:
        self.case, self.resolver, self.target = case, resolver, resolver.target
        self.is_alone = self.checks_contention = is_alone
        self.loader = resolver.loader(case.settings)
        self.is_brief = is_alone and worker_reuse.is_brief(case, resolver)
        self.meters: list[Meter] = [SensorMeter()]
        self.tally, self.binding = Tally(), Binding()
        self.cores = case.settings.cores
        self.arrival_seed = case.workload.seed
        self.error: BenchmarkError | None = None
        self.stop_reason: str | None = None
        self.check: OutputCheck | None = None  # set once the side has a program
        self.session: Session | None = None  # of the latest process
        self.sessions: list[Session] = []  # one for each of its models
        self.is_steady = True
        self.starts_fresh = False  # if True, no worker is forked, since its start is compared
        # The worker's memory after the warm-up and after the timing, in the latest process.
        self.warm_memory = self.final_memory = MemoryReading(0, 0, 0, 0)
        self.setup_ns = 0  # of the latest process, from loading the model to the end of warm-up
        self.run_ns = 1  # the latest estimate of one run's time, with any pause before it
        self._worker: Worker | None = None
        self._is_open = self._has_own_start = False
        self._speed_history: SpeedHistory | None = None

    @property
    def is_running(self) -> bool:
        return self.error is None and self.stop_reason is None

    @property
    def is_open(self) -> bool:
        return self._is_open

    @property
    def program(self) -> Program:
        assert self.check is not None
        return self.check.program

    @property
    def keeps_default_threads(self) -> bool:
        return bool(self.check and self.program.keeps_default_threads and not self.cores)

    @property
    def worker(self) -> Worker:
        assert self._worker is not None
        return self._worker

    @property
    def speed_history(self) -> SpeedHistory | None:
        """The machine's speed history, or None until the side has been timed for long enough."""
        is_long_enough = self.tally.timed_ns >= machine_speed.SHORTEST_JUDGED_NS
        if self.session and is_long_enough and not self._speed_history:
            settings = self.case.settings
            load = self.session.threads, self.cores, settings.streams, settings.rate is None
            self._speed_history = SpeedHistory(self.target.environment, load)
        return self._speed_history

    def slowdown(self) -> float | None:
        """Returns how much slower than usual the machine has been, or None if it has not."""
        history = self.speed_history
        return machine_speed.slowdown(self.tally.processes, history.earlier_ns) if history else None

    def remember_speed(self) -> None:
        if self.speed_history and (ns := machine_speed.reference_of(self.tally.processes)):
            self.speed_history.add(ns)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Records an exception as this side's failure, so that the command can continue.

        A lost link is raised again, and ends the command.
        """
        try:
            yield
        except (TargetLost, BrokenPipeError):
            raise
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.close()
        self.target.raise_if_lost()  # a lost link is not the model's fault
        if not isinstance(error, BenchmarkError):
            error = BenchmarkError(f"ortbench itself failed on it ({error!r}); please report this")
        self.error = error

    def own_program(self) -> Program:
        """Finds the case's inputs. A brief case probes them in the process that will be timed."""
        self.launch()  # unless the case is brief, this worker starts while another one probes
        if not self.is_brief:
            return self.resolver.program(self.case)

        def timed_worker() -> tuple[Worker, Session]:
            return self.worker, self.open([self.resolver.source(self.case.workload.model)])

        program, worker = self.resolver.program(self.case, timed_worker=timed_worker), self.worker
        # A single successful probe counts as the process's first run. Any more would distort that
        # figure, so the process is then replaced.
        is_first_run = worker.probes == 1 and worker.first_run_ns and self.case.plan.warmup is None
        if worker.probes and not is_first_run:
            self.close()
        return program

    def prepare(self, check: OutputCheck) -> None:
        """Sets the program to run and the check of its outputs, and prepares its models."""
        check_memory(check.program.sets, self.target, self.case.settings.streams)
        for source in check.program.sources:
            check_readable(source, self.case.settings.engine)
            self.target.send_model(source.file)
        self.check, check.run_untimed = check, partial(self.resolver.untimed_outputs, self.case)
        # The case's own model comes first, since the result describes where its nodes run.
        own = self.resolver.source(self.case.workload.model)
        for source in (own, *check.program.sources):
            self.loader.prepare(source, self.case)
        if self.resolver.is_constant(check.program, self.case):
            check.notices[diagnosis.CONSTANT.code] = diagnosis.CONSTANT

    def launch(
        self, layout: int | None = None, shows_log: bool = False, is_undisturbed: bool = False
    ) -> None:
        """Starts a worker unless there is one, and does not wait for it.

        `is_undisturbed` says that nothing else runs meanwhile, so the start can be timed.
        """
        if self._worker is not None:
            return
        variables: dict[str, str] = {}
        for meter in self.meters:
            variables |= meter.variables()
        preload = self.binding.stream_fields()
        # Workers with the same `layout` get the same memory layout.
        if layout is not None:
            preload["layout"] = layout
        may_reuse = self.is_brief or worker_reuse.has_slow_imports(self.case, self.resolver)
        may_reuse = may_reuse and not self.starts_fresh
        self._has_own_start = is_undisturbed and not may_reuse
        settings = replace(self.case.settings, cores=self.cores)
        self._worker = self.loader.start(
            settings, self.case.plan.timeout, variables, preload, may_reuse, shows_log
        )

    def open(self, sources: Sequence[Source]) -> Session:
        """Loads the models into the worker. The session's load time covers them all."""
        self.launch(is_undisturbed=True)
        self.worker.wait_until_ready()
        base_bytes = self.worker.memory().resident_bytes
        if self.case.settings.file_cache == "cold":
            for source in sources:
                self.worker.drop_from_cache(source.file.path, source.file.side_files)
        extra = self.binding.stream_fields()
        for meter in self.meters:
            extra |= meter.before_open(self)
        sessions: list[Session] = []
        for source in sources:
            case = self.program.case_of(source, self.case) if self.check else self.case
            settings = replace(case.settings, cores=self.cores)
            captures = self.binding.captures and self.program.captures(source)
            fields: Fields = {"further": bool(sessions)}
            if self.keeps_default_threads and not settings.threads:
                fields["threads"] = 0
            try:
                sessions.append(
                    self.loader.open(self.worker, source, settings, fields | extra, captures)
                )
            finally:
                _check_unchanged(source)
        self.session = sessions[0]._replace(
            load_ns=sum(each.load_ns for each in sessions),
            setup_ns=sum(each.setup_ns for each in sessions),
            base_bytes=base_bytes,
            loaded_bytes=self.worker.memory().resident_bytes,
        )
        self.sessions, self._is_open = sessions, True
        return self.session

    def bind(self, program_fields: Fields, streams: int = 1, refill: bool = False) -> int:
        """Binds the inputs, and returns the time of any compiling that their shapes needed."""
        settings = self.case.settings
        is_resident = settings.tensors == "resident"
        fields = program_fields | self.binding.bind_fields(settings)
        request = bind_request(fields, streams, refill, is_resident)
        try:
            reply = self.worker.ask(request, "making the inputs")
        except WorkerError as error:
            if not is_resident:
                raise
            message = f"tensors cannot stay on the device: {error}; use --tensors copied"
            raise BenchmarkError(message) from error
        return reply.integer("load_ns") if "load_ns" in reply else 0

    def untimed_copy(self) -> "Side":
        """Returns a side that runs the same program in the same way, with no meters.

        The copy has a process of its own.
        """
        copy = Side(self.case, self.resolver)
        copy.check, copy.binding, copy.meters = self.check, self.binding, []
        return copy

    def start_process(self) -> None:
        """Makes a process ready to be timed."""
        assert self.check is not None
        began_ns, settings = time.monotonic_ns(), self.case.settings
        if self._is_open:
            self.worker.process.set_suspended(False)
        session = self.session if self._is_open else self.open(self.program.sources)
        assert session is not None
        compile_ns = self.bind(self.program.bind_fields(), settings.streams, self.case.plan.refill)
        first_run_ns = self.check.start(self.worker)
        process = self.tally.current = ProcessTally(session.load_ns + compile_ns, first_run_ns)
        if self._has_own_start:
            setup_ns = self.worker.preload_ns + session.setup_ns + compile_ns
            process.cold_start_ns = setup_ns + first_run_ns
        try:
            self.is_steady &= warm_up(self.worker, self.case, len(self.program.sets), self.tally)
        except WorkerError as error:
            raise LateFailure(error) from error
        timeline = process.warmup_timeline
        self.run_ns = timeline[-1][1] if timeline else max(process.first_run_ns, 1)
        self.run_ns += settings.pause_ns
        self.warm_memory = self.worker.memory()
        process.peak_memory = self.warm_memory.peak_bytes
        self.setup_ns = time.monotonic_ns() - began_ns

    def mean_run_ns(self) -> float:
        """Returns the mean time of a run and any pause, over all the input sets.

        Until the timed runs have covered every set, the times come from the output check.
        """
        assert self.check is not None
        samples = self.tally.samples
        covered = samples.count >= len(self.program.sets)
        mean_ns = samples.total / samples.count if covered else self.check.mean_ns
        return max(mean_ns, 1) + self.case.settings.pause_ns

    def end_process(self, next_side: "Side | None" = None) -> None:
        """Ends the current process, or hands it to `next_side` to time that side's inputs."""
        self.final_memory = self.worker.memory()
        self.tally.current.peak_memory = self.final_memory.peak_bytes
        for meter in self.meters:
            meter.after_timing(self)
        if next_side and not self.binding.captures:
            next_side._worker, self._worker = self.worker, None
            next_side._is_open, next_side._has_own_start = True, False
            next_side.session, next_side.sessions = self.session, self.sessions
            next_side.worker.first_run_ns = 0
            next_side.worker.process.set_suspended(True)
        self.close()
        for meter in self.meters:
            meter.after_process(self)
        for source in self.program.sources:
            # ONNX Runtime memory-maps these files, so a change affects the open session.
            if source.file.side_files:
                _check_unchanged(source)

    def close(self) -> None:
        worker, self._worker, self._is_open = self._worker, None, False
        if worker:
            worker.close()
        self.tally.end_process()


def _check_unchanged(source: Source) -> None:
    if source.is_replaced():
        raise ModelReplaced(
            "the model was replaced while it was being measured; run again, or add --resume"
        )
