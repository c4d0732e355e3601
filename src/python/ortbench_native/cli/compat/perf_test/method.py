"""Where the original measures differently from `run`: its first runs, and when it stops."""

from ....core.case import Case
from ....measure.group import Group
from ....measure.output_check import OutputCheck
from ....measure.stopping import Quota, UntilPrecise
from ....workers.worker import Worker
from ....workloads.program import Program


class FirstRuns(OutputCheck):
    """The original checks no output, and makes one untimed run for each shape."""

    def __init__(self, case: Case, program: Program, shapes: int) -> None:
        super().__init__(case, program)
        self._shapes, self.has_begun = shapes, False

    def start(self, worker: Worker) -> int:
        self.has_begun = True
        # A shape with no axes may be one whose rank is unknown.
        static = [
            port.name
            for port in self.program.outputs
            if port.kind == "tensor" and port.dtype != "string" and not port.optional
            if port.shape and all(isinstance(axis, int) for axis in port.shape)
        ]
        worker.reuse(static, shared=True)
        return sum(worker.run_block(1, 0, first_set=n).total_ns for n in range(self._shapes))


class OneProcess(UntilPrecise):
    def quota(self, group: Group) -> Quota:
        """With one stream, the original's seconds are the sum of the samples."""
        return super().quota(group)._replace(counts_samples=group.cases[0].settings.streams == 1)
