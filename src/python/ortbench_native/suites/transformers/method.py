"""Compares a model's forms in processes that serve several shapes."""

from collections.abc import Callable

from ...core.case import Case
from ...measure.group import Group
from ...measure.preparing import give_program
from ...measure.side import Side
from ...quality.judge import agreement
from ...records import Agreement
from ...studies.compare import Paired
from ...workloads.program import Program


class PairedForms(Paired):
    """PyTorch takes seconds to start, so even the answers come from the timed processes."""

    shares_processes = True

    def __init__(self, program_of: Callable[[Case], Program]) -> None:
        super().__init__(program_of=program_of)
        self.compares_answers = False

    def give_program(self, side: Side, program: Program) -> None:
        give_program(side, program, keep_values=not side.is_alone)

    def agreement(self, group: Group, baseline: Side, candidate: Side) -> Agreement:
        assert baseline.check is not None and candidate.check is not None
        return agreement(baseline.check.values, candidate.check.values, *baseline.check.tolerances)
