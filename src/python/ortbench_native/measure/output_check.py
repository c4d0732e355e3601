"""The check of a model's outputs, made once, outside the timed region."""

from collections.abc import Callable, Mapping, Sequence

from .. import engines
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.samples import AllData, DataSet, in_chunks
from ..core.tensors import InputSet, Port, Value, byte_size_of
from ..results.records import Notice, Output
from ..results.warnings import warning
from ..workers.process import WorkerError
from ..workers.worker import Worker
from ..workloads.program import Program
from .diagnosis import about_outputs

_TF32 = warning("tf32_outputs")


class OutputCheck:
    # Set by the side. Runs the given input sets in an untimed session, with extra provider options.
    run_untimed: Callable[[Sequence[InputSet], Mapping[str, str]], list[Sequence[Value]]]

    def __init__(self, case: Case, program: Program, keep_values: bool = False) -> None:
        self._places = program.worker_positions()
        self.facts: dict[str, int] = {}
        self.program, self._case, self._keep_values = program, case, keep_values
        self._paddle_outputs = program.source.paddle_outputs(program.sets)
        self.described: tuple[Output, ...] = ()
        self.mean_ns = 0.0
        self.new_shape_ns: list[float] = []  # one value for each process
        self._first_ns: dict[int, int] = {}
        self._without_tf32: tuple[Sequence[InputSet], list[Sequence[Value]]] = (), []
        self.verified: bool | None = None
        self.notices: dict[str, Notice] = {each.code: each for each in program.notices}
        self.tolerances = case.workload.rtol, case.workload.atol
        self.values: list[dict[str, Value]] = []  # each set's outputs, with `keep_values`

    def start(self, worker: Worker) -> int:
        """Makes a process's first run and returns its time. Checks the first process's outputs."""
        new_shapes = self.program.first_of_each_shape()
        if self.mean_ns:
            # The first run of a new shape makes plans or builds engines. On a device, new values
            # may do so too.
            is_on_cpu = self._case.settings.provider == "cpu"
            to_probe = new_shapes if is_on_cpu else range(len(self.program.sets))
            self._first_ns = {index: worker.probe(self._places[index]).ns for index in to_probe}
        else:
            self.check_outputs(worker)
        if later_shapes_ns := [self._first_ns[index] for index in new_shapes[1:]]:
            self.new_shape_ns.append(sum(later_shapes_ns) / len(later_shapes_ns))
        worker.reuse_outputs(output.name for output in self.described if output.reused)
        return worker.first_run_ns

    def check_outputs(self, worker: Worker) -> None:
        program, settings = self.program, self._case.settings
        names = [port.name for port in program.outputs]
        can_reuse = settings.reuse_outputs and engines.find(settings.engine).reuses_outputs
        reusable = set(names) if can_reuse and not program.generation else set()
        reusable -= {output for output, _ in program.feedback}
        times, first = list[int](), dict[str, Value]()
        # An axis's name may wrongly suggest that an output's size follows from the input shapes.
        # That only matters if the values change from run to run.
        trusts_names = not (self._case.plan.refill or program.source.may_be_random)
        for index, sizes in enumerate(program.dims):
            dims = sizes if trusts_names else {}
            label, expected = program.data[index] if program.data else ("", {})
            try:
                contents = self._keep_values or bool(expected or self._paddle_outputs)
                probe = worker.probe(self._places[index], contents)
            except WorkerError as error:
                advice = f"check data set {label}" if label else "try other inputs or settings"
                raise BenchmarkError(f"the run failed: {error}; {advice}") from error
            values = dict(zip(names, probe.outputs, strict=True))
            first, self.facts = first or values, probe.facts
            times.append(probe.ns)
            reusable &= {
                p.name for p in program.outputs if _has_fixed_shape(p, values[p.name], dims)
            }
            self.described = tuple(
                _describe(p, first[p.name], p.name in reusable) for p in program.outputs
            )
            used = {name: v for name, v in values.items() if name not in program.unused_outputs}
            for notice in about_outputs(used, generated=not label):
                self.notices.setdefault(notice.code, notice)
            if self._paddle_outputs:
                self._verify_conversion(list(probe.outputs), self._paddle_outputs[index])
            if expected:
                self._verify_set(program.sets, index, DataSet(label, (), expected), values)
            if self._keep_values:
                self.values.append(values)
        if program.untimed_expected:
            self._verify_untimed(program.untimed_expected)
        self.mean_ns, self._first_ns = max(sum(times) / len(times), 1), dict(enumerate(times))

    def _verify_conversion(self, found: Sequence[Value], paddle_outputs: Sequence[Value]) -> None:
        """Compares the outputs with Paddle's by position, since the converter renames them."""
        from ..quality.judge import agreement  # it imports NumPy, which is slow

        workload = self._case.workload
        expected = {str(place): value for place, value in enumerate(paddle_outputs)}
        actual = {str(place): value for place, value in enumerate(found)}
        agreed = agreement([expected], [actual], workload.rtol, workload.atol)
        self.verified = len(expected) == len(actual) and not agreed.differs
        if not self.verified:
            error = agreed.max_abs_error
            how = f"by up to {error:.2g}" if error else "in shape, number or finiteness"
            raise BenchmarkError(
                f"the converted model's outputs differ from Paddle's own {how}; loosen --rtol if "
                "it is quantised, or convert it yourself"
            )

    def _verify_untimed(self, data: AllData) -> None:
        names = [port.name for port in self.program.outputs]
        for chunk in in_chunks((each for each in data.sets() if each.expected), _bytes_of):
            sets = [each.feeds for each in chunk]
            for index, outputs in enumerate(self.run_untimed(sets, {})):
                self._verify_set(sets, index, chunk[index], dict(zip(names, outputs, strict=True)))

    def _verify_set(
        self, sets: Sequence[InputSet], index: int, wanted: DataSet, values: Mapping[str, Value]
    ) -> None:
        """Checks one set against its expected outputs. On CUDA, retries a failure without TF32.

        CUDA multiplies in TF32 by default, so its results seldom match outputs from a CPU.
        """
        settings = self._case.settings
        try:
            self._verify(wanted.name, values, wanted.expected)
        except BenchmarkError:
            if settings.provider != "cuda" or "use_tf32" in settings.provider_options:
                raise
            if self._without_tf32[0] is not sets:
                self._without_tf32 = sets, self.run_untimed(sets, {"use_tf32": "0"})
            exact = dict(zip(values, self._without_tf32[1][index], strict=True))
            self._verify(wanted.name, exact, wanted.expected)
            self.notices[_TF32.code] = _TF32

    def _verify(
        self, label: str, values: Mapping[str, Value], expected: Mapping[str, Value]
    ) -> None:
        from ..quality.verification import mismatch  # it imports NumPy, which is slow

        workload = self._case.workload
        for name, wanted in expected.items():
            problem = mismatch(values[name], wanted, workload.rtol, workload.atol)
            self.verified = problem is None
            if problem:
                raise BenchmarkError(
                    f"data set {label}: output '{name}' does not match ({problem}); "
                    "check the data, or loosen --rtol and --atol"
                )


def _bytes_of(data_set: DataSet) -> int:
    return byte_size_of(data_set.feeds) + sum(v.byte_size for v in data_set.expected.values())


def _has_fixed_shape(port: Port, value: Value, dims: Mapping[str, int]) -> bool:
    """Returns whether the input shapes determine the output's shape.

    The declared shape must say so, because the shape seen in one run proves nothing.
    """
    if value.tensor is None or value.tensor.dtype == "string" or port.optional:
        return False
    declared = [dims.get(axis) if isinstance(axis, str) else axis for axis in port.shape or ()]
    return tuple(declared) == value.tensor.shape


def _describe(port: Port, value: Value, reused: bool) -> Output:
    shape = value.tensor.shape if value.tensor else None
    dtype = port.dtype or (value.tensor.dtype if value.tensor else "")
    return Output(name=port.name, dtype=dtype, shape=shape, kind=value.kind, reused=reused)
