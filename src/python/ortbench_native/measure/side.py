"""A side is one case of a group, with its present process and all that has been measured of it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from .. import engines
from ..analysis import machine_speed, notices
from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost
from ..models.source import Source
from ..targets.speed_history import SpeedHistory
from ..workers.process import WorkerRefusal
from ..workers.protocol import Fields, bind_request
from ..workers.worker import Session, Worker
from ..workloads.probe import check_memory
from ..workloads.program import Program
from .binding import Binding
from .meters import Meter, SensorMeter
from .output_check import OutputCheck
from .resolve import Resolver
from .tally import ProcessTally, Tally
from .warmup import warm_up


class ModelReplaced(BenchmarkError):
    pass


class LateFailure(BenchmarkError):
    def __init__(self, refusal: WorkerRefusal) -> None:
        super().__init__(
            f"a run failed after earlier ones had passed: {refusal}; "
            "check the model for state or randomness"
        )
        self.refusal = refusal


class Side:
    def __init__(self, case: Case, resolver: Resolver, is_alone: bool = False) -> None:
        self.case, self.resolver, self.target = case, resolver, resolver.target
        self.is_alone = self.checks_contention = is_alone
        # A fork shares its memory layout with the others, so it must be its case's only process.
        self.may_fork = is_alone and resolver.is_brief(case)
        self.meters: list[Meter] = [SensorMeter()]
        self.tally, self.binding = Tally(), Binding()
        self.cores = case.settings.cores
        self.arrival_seed = case.workload.seed
        self.error: BenchmarkError | None = None
        self.stop_reason: str | None = None
        self.check: OutputCheck | None = None  # from when it has a program
        self.session: Session | None = None  # of the latest process
        self.sessions: list[Session] = []  # one for each of its models
        self.is_steady = True
        self.setup_ns = 0  # of the latest process, from loading the model to the end of warm-up
        self.run_ns = 1  # the latest guess at a run's time
        self._worker: Worker | None = None
        self._is_open = False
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
        """It is None until the side has been timed for long enough to know the machine's speed."""
        is_long_enough = self.tally.timed_ns >= machine_speed.SHORTEST_JUDGED_NS
        if self.session and is_long_enough and not self._speed_history:
            settings = self.case.settings
            load = self.session.threads, self.cores, settings.streams, settings.rate is None
            self._speed_history = SpeedHistory(self.target.environment, load)
        return self._speed_history

    def slowdown(self) -> float | None:
        """How much slower than usual the machine has been, if it is in a slow spell."""
        history = self.speed_history
        return machine_speed.slowdown(self.tally.processes, history.earlier_ns) if history else None

    def remember_speed(self) -> None:
        if self.speed_history and (ns := machine_speed.reference_of(self.tally.processes)):
            self.speed_history.add(ns)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A failure costs this side its row, and the command goes on. A lost link ends it."""
        try:
            yield
        except (TargetLost, BrokenPipeError):
            raise
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.close()
        self.target.raise_if_lost()  # that is no fault of the model's
        if not isinstance(error, BenchmarkError):
            error = BenchmarkError(f"ortbench itself failed on it ({error!r}); please report this")
        self.error = error

    def own_program(self) -> Program:
        """Finds the case's inputs. A brief case probes them in the process that will be timed."""
        self.launch()  # any other case's worker starts while a second one probes
        if not self.may_fork:
            return self.resolver.program(self.case)

        def lend() -> tuple[Worker, Session]:
            return self.worker, self.open([self.resolver.source(self.case.workload.model)])

        program, worker = self.resolver.program(self.case, lend=lend), self.worker
        # One probe that passed was the process's first run. Anything more would distort it.
        is_first_run = worker.probes == 1 and worker.first_run_ns and self.case.plan.warmup is None
        if worker.probes and not is_first_run:
            self.close()
        return program

    def prepare(self, check: OutputCheck) -> None:
        """Takes the program to run, with the check of its outputs."""
        for step in check.program.steps:
            check_memory(step.sets, self.target, self.case.settings.streams)
            self.target.receive(step.source.file)
        self.check, check.run_plainly = check, partial(self.resolver.plain_outputs, self.case)
        self.resolver.placement(self.case)
        for source in check.program.sources:
            self.resolver.file_to_time(source, self.case)
        if self.resolver.is_constant(check.program, self.case):
            check.notices[notices.CONSTANT.code] = notices.CONSTANT

    def launch(self, layout: int | None = None, shows_log: bool = False) -> None:
        """Starts a worker unless there is one, and does not wait for it."""
        if self._worker is None:
            settings, runtime = self.case.settings, self.resolver.runtime(self.case.settings)
            variables = self.resolver.providers(settings).variables()
            for meter in self.meters:
                variables |= meter.variables()
            # A GPU's driver does not work in a fork, if an import has touched it.
            saves_imports = (
                engines.find(settings.engine).slow_imports and settings.provider == "cpu"
            )
            manner = settings.engine, self.may_fork or bool(saves_imports), shows_log
            self._worker = self.target.start(runtime, self.case.plan.timeout, variables, *manner)
            self._worker.preload(runtime.library, layout, self.binding.stream_fields())

    def open(self, sources: Sequence[Source]) -> Session:
        """Loads the models into the worker. The session's load time covers them all."""
        self.launch()
        extra = self.binding.stream_fields()
        for meter in self.meters:
            extra |= meter.before_open(self)
        sessions: list[Session] = []
        for source in sources:
            case = self.program.case_of(source, self.case) if self.check else self.case
            settings = replace(case.settings, cores=self.cores)
            path = self.resolver.file_to_time(source, self.case)
            own = settings if path == source.file.path else replace(settings, optimization="none")
            plan = self.resolver.providers_for(source, settings)
            library = self.resolver.runtime(own).library
            captures = self.binding.captures and self.program.captures(source)
            fields = plan.fields(captures) | {"further": bool(sessions)}
            if self.keeps_default_threads and not settings.threads:
                fields["threads"] = 0
            try:
                sessions.append(self.worker.open(path, library, own, extra=fields | extra))
            finally:
                _check_unchanged(source)
        self.session = sessions[0]._replace(load_ns=sum(each.load_ns for each in sessions))
        self.sessions, self._is_open = sessions, True
        return self.session

    def bind(self, program_fields: Fields, streams: int = 1, refill: bool = False) -> None:
        settings = self.case.settings
        is_resident = settings.tensors == "resident"
        request = bind_request([], streams, refill, is_resident)
        request |= program_fields | self.binding.bind_fields(settings)
        try:
            self.worker.ask(request, "making the inputs")
        except WorkerRefusal as error:
            if not is_resident:
                raise
            message = f"tensors cannot stay on the device: {error}; use --tensors copied"
            raise BenchmarkError(message) from error

    def untimed_copy(self) -> "Side":
        """It runs the same program in the same way, in a process of its own that no meter sees."""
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
        self.bind(self.program.bind_fields(), settings.streams, self.case.plan.refill)
        process = self.tally.current = ProcessTally(session.load_ns, self.check.start(self.worker))
        try:
            self.is_steady &= warm_up(self.worker, self.case, len(self.program.sets), self.tally)
        except WorkerRefusal as error:
            raise LateFailure(error) from error
        timeline = process.warmup_timeline
        self.run_ns = timeline[-1][1] if timeline else max(process.first_run_ns, 1)
        process.peak_memory = self.worker.peak_memory()
        self.setup_ns = time.monotonic_ns() - began_ns

    def mean_run_ns(self) -> float:
        """The mean over all sets. Until the timed runs cover them, it is that of the check."""
        assert self.check is not None
        samples = self.tally.samples
        covered = samples.count >= len(self.program.sets)
        return max(samples.total / samples.count if covered else self.check.mean_ns, 1)

    def end_process(self, heir: "Side | None" = None) -> None:
        """With an heir, the process lives on to time that side's inputs."""
        self.tally.current.peak_memory = self.worker.peak_memory()
        for meter in self.meters:
            meter.after_timing(self)
        if heir and not self.binding.captures:
            heir._worker, heir._is_open, self._worker = self.worker, True, None
            heir.session, heir.sessions, heir.worker.first_run_ns = self.session, self.sessions, 0
            heir.worker.process.set_suspended(True)
        self.close()
        for source in self.program.sources:
            if source.file.side_files:  # ONNX Runtime maps these, so a change reaches the session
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
