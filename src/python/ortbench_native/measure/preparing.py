"""Gives a side its program, with the check and the meter that go with it."""

from ..workloads.program import Program
from .binding import binding_for
from .output_check import OutputCheck
from .side import Side


def give_program(side: Side, program: Program, keep_values: bool = False) -> None:
    check: type[OutputCheck] = OutputCheck
    if program.replay:
        from .replay import ReplayCheck, ReplayMeter

        check = ReplayCheck
        side.meters.append(ReplayMeter())
    side.binding = binding_for(side.case, program, side.resolver.providers(side.case.settings))
    if side.binding.captures:
        from .graph_check import GraphCheck  # it imports NumPy, which is slow

        check = GraphCheck
    side.prepare(check(side.case, program, keep_values))
