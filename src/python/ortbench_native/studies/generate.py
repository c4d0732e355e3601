"""Times whole generations, alone or against each other."""

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from ..analysis.generation import token_agreement
from ..analysis.ratios import phases_of
from ..core.tensors import to_array
from ..measure.events import Finished
from ..measure.generation_meter import GenerationMeter
from ..measure.group import Group
from ..measure.output_check import OutputCheck
from ..measure.side import Side
from ..records import Agreement, Part
from ..workloads.generation.build import generation_program, with_answer
from ..workloads.probe import check_memory
from ..workloads.program import GenerationPlan, Program
from .compare import Paired, compare
from .peaks import measure_peaks
from .study import Groups, Method, Study


def _program_of(side: Side, like: Program | None = None) -> Program:
    program = generation_program(side.case, side.resolver.source, like)
    check_memory([_plan(program).final_caches], side.target)
    return program


def _plan(program: Program) -> GenerationPlan:
    assert program.generation is not None
    return program.generation


def _check_of(side: Side, program: Program) -> OutputCheck:
    return OutputCheck(side.case, program, keep_values=True, repeats=False)


def _top_tokens(side: Side) -> list[list[int]]:
    """One row for each batch item."""
    assert side.check is not None
    tensor = side.check.values[0]["tokens"].tensor
    assert tensor is not None
    return [list(map(int, row)) for row in to_array(tensor)]


def _own_answer(side: Side, program: Program) -> Sequence[Sequence[int]]:
    """Generates once, in a process that is not timed."""
    case = replace(side.case, plan=replace(side.case.plan, warmup=0))
    with closing(Side(case, side.resolver)) as untimed:
        untimed.prepare(_check_of(untimed, program))
        untimed.start_process()
    return _top_tokens(untimed)


class Generating(Method):
    def __init__(self) -> None:
        super().__init__(GenerationMeter)

    def prepare(self, group: Group) -> None:
        for side in group.sides:
            with side.guarded():
                side.prepare(_check_of(side, _program_of(side)))


class PairedGenerating(Paired):
    """Every side is fed the baseline's answer, since other tokens could be other work."""

    def __init__(self, margin: float, threshold: float | None, metric: str | None) -> None:
        super().__init__(margin, threshold, metric, meter=GenerationMeter)

    def prepare(self, group: Group) -> None:
        first: Program | None = None
        for side in group.sides:
            if group.sides[0].error:
                side.stop_reason = None if side.error else "other_side_failed"
                continue
            with side.guarded():
                program = _program_of(side, first)
                answer = _own_answer(side, program)
                plan = _plan(program)._replace(own_answer=answer)
                is_alike = first and _plan(first).language == plan.language
                fed = _plan(first).answer if first and is_alike else answer
                program = with_answer(program._replace(generation=plan), fed)
                side.prepare(_check_of(side, program))
                first = first or program
        tokens = _plan(first).request.tokens if first else 0
        group.asked_metrics = (self.metric,) if self.metric else phases_of(tokens)
        group.pin_together()

    def agreement(self, baseline: Side, candidate: Side) -> Agreement:
        if _plan(baseline.program).language != _plan(candidate.program).language:
            return Agreement(status="incomparable", problem="the two have different vocabularies")
        one, other = (
            [t for row in _top_tokens(side) for t in row] for side in (baseline, candidate)
        )
        return token_agreement(one, other)


def generate(study: Study, groups: Groups, paired: PairedGenerating) -> None:
    """The sides of a group are compared, and a lone case is only timed."""
    cases = [case for group in groups for case in group]
    on_cpu = [case.settings for case in cases if case.settings.provider == "cpu"]
    study.sink(Finished(Part(peaks=measure_peaks(study.target, on_cpu, with_reads=True))))
    if len(groups[0]) > 1:
        compare(study, groups, paired)
    else:
        study.sweep(cases, Generating())
