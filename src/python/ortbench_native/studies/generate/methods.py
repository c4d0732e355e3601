"""Times whole generations, alone or against each other."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace

from ...core.samples import AllData
from ...core.tensors import to_array
from ...measure.answers.calls import Calls
from ...measure.answers.generations import (
    CacheLossCheck,
    Prompts,
    RunningText,
    TimedRequest,
    plan_of,
)
from ...measure.answers.judging import judge_sides
from ...measure.binding import generation_binding
from ...measure.generation_meter import GenerationCheck, GenerationMeter
from ...measure.group import Group
from ...measure.method import Groups, Method
from ...measure.paired import Paired, compare
from ...measure.scheduler import Scheduler
from ...measure.side import Side
from ...quality.subject import Measure
from ...results.events import Sink
from ...results.records import Agreement
from ...stats.ratios import phases_of
from ...workloads.generation.build import generation_program, with_answer
from ...workloads.generation.graphs import open_graphs
from ...workloads.generation.request import GENERATED_REASONS
from ...workloads.generation.user_data import read_data
from ...workloads.probe import check_memory
from ...workloads.program import Program

_OTHER_VOCABULARY = Agreement(status="incomparable", problem="the two have different vocabularies")


def program_of(side: Side, like: Program | None = None) -> Program:
    program = generation_program(side.case, side.resolver.source, like)
    check_memory([plan_of(program).final_caches], side.target)
    return program


def assign_generation(side: Side, program: Program) -> None:
    settings = side.case.settings
    side.binding = generation_binding(settings, side.resolver.accelerator(settings))
    side.prepare(GenerationCheck(side.case, program, keep_values=True))


def _top_tokens(side: Side) -> list[list[int]]:
    """Returns the side's top tokens, with one row for each batch item."""
    assert side.check is not None
    tensor = side.check.values[0]["tokens"].tensor
    assert tensor is not None
    return [list(map(int, row)) for row in to_array(tensor)]


def _own_answer(side: Side, program: Program) -> Sequence[Sequence[int]]:
    """Returns the tokens that this side generates by itself, from an untimed process."""
    case = replace(side.case, plan=replace(side.case.plan, warmup=0))
    with closing(Side(case, side.resolver)) as untimed:
        assign_generation(untimed, program)
        untimed.start_process()
    return _top_tokens(untimed)


class Generating(Method):
    def __init__(self) -> None:
        super().__init__(GenerationMeter)

    def prepare(self, group: Group) -> None:
        for side in group.sides:
            with side.guarded():
                assign_generation(side, program_of(side))


class PairedGenerating(Paired):
    """Feeds the baseline's tokens to every side, since other tokens could change the work."""

    def __init__(
        self,
        margin: float,
        threshold: float | None,
        metric: str | None,
        loss: Measure = None,
        limits: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(margin, threshold, metric, meter=GenerationMeter, loss=loss, limits=limits)

    def prepare(self, group: Group) -> None:
        first: Program | None = None
        for side in group.sides:
            if group.sides[0].error:
                side.stop_reason = None if side.error else "other_side_failed"
                continue
            with side.guarded():
                program = program_of(side, first)
                answer = _own_answer(side, program)
                plan = plan_of(program)._replace(own_answer=answer)
                has_same_vocabulary = first and plan_of(first).language == plan.language
                fed = plan_of(first).answer if first and has_same_vocabulary else answer
                program = with_answer(program._replace(generation=plan), fed)
                assign_generation(side, program)
                first = first or program
        tokens = plan_of(first).request.tokens if first else 0
        group.asked_metrics = (self.metric,) if self.metric else phases_of(tokens)
        group.pin_together()

    def compare_answers(self, sides: Sequence[Side], sink: Sink) -> dict[Side, Agreement]:
        baseline, *others = sides
        language = plan_of(baseline.program).language
        comparable = [side for side in others if plan_of(side.program).language == language]
        found = {side: _OTHER_VOCABULARY for side in others if side not in comparable}
        if comparable:
            calls = calls_for(baseline, comparable, sink)
            found |= judge_sides(baseline, comparable, calls, self.loss, sink)
        return found


def calls_for(baseline: Side, candidates: Sequence[Side], sink: Sink) -> Calls:
    workload, plan = baseline.case.workload, plan_of(baseline.program)
    if workload.data is None:
        request = plan.request
        given = (request.prompt,) if request.prompt else request.encoder_feeds.values()
        is_real = any(feed.reason not in GENERATED_REASONS for feed in given)
        return TimedRequest(baseline.program, is_real)
    data = read_data(workload, open_graphs(workload, baseline.resolver.source)).sets
    return calls_on(data, baseline, candidates, sink)


def calls_on(data: AllData, baseline: Side, candidates: Sequence[Side], sink: Sink) -> Calls:
    if plan_of(baseline.program).language[1]:
        return Prompts(data)
    judge_sides(baseline, candidates, trial := CacheLossCheck(data), None, sink)
    return RunningText(data, trial.needs_steps)


def generate(scheduler: Scheduler, groups: Groups, paired: PairedGenerating) -> None:
    """Compares the sides of each group, or only times the cases if each group has just one."""
    cases = [case for group in groups for case in group]
    if len(groups[0]) > 1:
        compare(scheduler, groups, paired)
    else:
        scheduler.sweep(cases, Generating())
