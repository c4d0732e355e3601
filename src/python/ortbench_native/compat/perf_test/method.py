"""How onnxruntime_perf_test differs from `run`: its warm-up runs, and when it stops."""

from ...core.case import Case
from ...measure.group import Group
from ...measure.output_check import OutputCheck
from ...measure.stopping import Quota, UntilPrecise
from ...workers.worker import Worker
from ...workloads.program import Program


class FirstRuns(OutputCheck):
    """Makes one warm-up run for each shape and checks no output, as the original tool does."""

    def __init__(self, case: Case, program: Program, shapes: int) -> None:
        super().__init__(case, program)
        self._shapes, self.has_begun = shapes, False

    def start(self, worker: Worker) -> int:
        self.has_begun = True
        # An empty shape may mean that the rank is unknown, so it does not count as static.
        static = [
            port.name
            for port in self.program.outputs
            if port.kind == "tensor" and port.dtype != "string" and not port.optional
            if port.shape and all(isinstance(axis, int) for axis in port.shape)
        ]
        worker.reuse_outputs(static, shared=True)
        return sum(worker.run_block(1, 0, first_set=n).total_ns for n in range(self._shapes))


class OneProcess(UntilPrecise):
    def quota(self, group: Group) -> Quota:
        """With one stream, the original tool's -t limits the sum of the samples, not wall time."""
        return super().quota(group)._replace(counts_samples=group.cases[0].settings.streams == 1)
