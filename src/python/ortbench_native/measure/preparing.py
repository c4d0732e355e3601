"""Assigns a program to a side, with the matching output check and meter."""

from ..workloads.program import Program
from .binding import binding_for, replay_binding
from .output_check import OutputCheck
from .side import Side


def assign_program(side: Side, program: Program, keep_values: bool = False) -> None:
    if program.replay:
        _assign_replay(side, program)
        return
    check: type[OutputCheck] = OutputCheck
    side.binding = binding_for(side.case, program, side.resolver.accelerator(side.case.settings))
    if side.binding.captures:
        from .graph_check import GraphCheck  # it imports NumPy, which is slow

        check = GraphCheck
    side.prepare(check(side.case, program, keep_values))


def _assign_replay(side: Side, program: Program) -> None:
    from .replay import ReplayCheck, ReplayMeter  # it imports NumPy, which is slow

    assert program.replay is not None
    settings = [program.case_of(source, side.case).settings for source in program.sources]
    captured = tuple(n for n, each in enumerate(settings) if each.graph and each.provider != "cpu")
    if captured:
        first = settings[captured[0]]
        side.binding = replay_binding(first, side.resolver.accelerator(first))
    plan = program.replay._replace(captured=captured)
    side.meters.append(ReplayMeter(plan))
    side.prepare(ReplayCheck(side.case, program._replace(replay=plan)))
