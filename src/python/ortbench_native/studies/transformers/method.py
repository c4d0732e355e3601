"""Compares a model's variants, reusing each process for several shapes."""

from collections.abc import Callable

from ...core.case import Case
from ...measure.group import Group
from ...measure.paired import Paired
from ...measure.preparing import assign_program
from ...measure.side import Side
from ...quality.judge import agreement
from ...results.records import Agreement
from ...workloads.program import Program


class PairedForms(Paired):
    """Takes the outputs from the timed processes too, since PyTorch takes seconds to start."""

    shares_processes = True

    def __init__(self, program_of: Callable[[Case], Program]) -> None:
        super().__init__(program_of=program_of)
        self.compares_answers = False

    def assign_program(self, side: Side, program: Program) -> None:
        assign_program(side, program, keep_values=not side.is_alone)

    def agreement(self, group: Group, baseline: Side, candidate: Side) -> Agreement:
        assert baseline.check is not None and candidate.check is not None
        return agreement(baseline.check.values, candidate.check.values, *baseline.check.tolerances)
