"""Gives a side its program, with the check and the meter that go with it."""

from ..workloads.program import Program
from .output_check import OutputCheck
from .side import Side


def give_program(side: Side, program: Program, keep_values: bool = False) -> None:
    check = OutputCheck
    if program.replay:
        from .replay import ReplayCheck, ReplayMeter

        check = ReplayCheck
        side.meters.append(ReplayMeter())
    side.prepare(check(side.case, program, keep_values))
