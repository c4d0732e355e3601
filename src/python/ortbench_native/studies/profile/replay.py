"""Profiles a recording.

Each model is profiled on a sample of its recorded calls, and its times are scaled to the recorded
number of calls.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ...core.case import Case
from ...measure.paired import Paired
from ...measure.scheduler import Scheduler
from ...results.records import Profile, Result
from ...workers.trace import Run
from ...workloads.program import Program
from .breakdown import total_ns
from .tracing import trace

_MOST_CALLS = 24  # of each model, spread evenly over the recording
_PROCESSES = 2


def trace_replay(
    scheduler: Scheduler, case: Case, result: Result, program: Program
) -> tuple[Profile, list[Run]]:
    plan, profiles, runs = program.replay, [], list[Run]()
    assert plan is not None and result.latency_ns is not None
    for place, step in enumerate(result.steps):
        calls = [plan.calls[n] for n in plan.order if plan.calls[n].model == place]
        stride = -(-len(calls) // _MOST_CALLS)
        sets = tuple(plan.all_feeds(each) for each in calls[stride // 2 :: stride])
        source = program.sources[place]
        outputs = tuple(source.file.skeleton.outputs()) if source.file.skeleton else ()
        single = Program((source,), sets, (), outputs, ({},) * len(sets), (None,) * len(sets))
        single = single._replace(keeps_default_threads=True)
        own = program.case_of(source, case)
        own = replace(own, settings=replace(own.settings, reuse_outputs=False))
        # Each process's first pass over the shapes warms it up.
        own = replace(own, plan=replace(own.plan, warmup=own.plan.warmup or 0))
        method = Paired(program_of=lambda _, single=single: single)  # type: ignore[misc]
        method.compares_answers = False
        timed = replace(result, latency_ns=replace(result.latency_ns, mean=step.ns / step.calls))
        ((profile, latest),) = trace(scheduler, [own], [timed], method, _PROCESSES)
        profiles.append(_scaled(profile, step.model, step.calls))
        runs += _shifted_after(runs, latest)
    return _joined(profiles), runs


def _shifted_after(earlier: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Shifts the runs' timestamps to follow `earlier`, since each trace has its own clock."""
    shift = earlier[-1][-1].end + 1 - runs[0][-1].ts if earlier else 0
    return [[replace(event, ts=event.ts + shift) for event in run] for run in runs]


def _scaled(profile: Profile, model: str, calls: int) -> Profile:
    nodes = tuple(
        replace(
            node,
            name=f"{model}: {node.name}",
            calls=node.calls * calls,
            ns=node.ns * calls,
            error_ns=node.error_ns * calls,
            flops=node.flops and node.flops * calls,
        )
        for node in profile.nodes
    )
    return replace(profile, nodes=nodes, outside_ns=profile.outside_ns * calls)


def _joined(profiles: Sequence[Profile]) -> Profile:
    def summed(counts: list[dict[str, int] | None]) -> dict[str, int] | None:
        return None if None in counts else dict(sum((Counter(n) for n in counts), Counter[str]()))

    traced_ns = sum(map(total_ns, profiles))
    return replace(
        profiles[0],
        runs=sum(each.runs for each in profiles),
        processes=sum(each.processes for each in profiles),
        slowdown=traced_ns / sum(total_ns(each) / each.slowdown for each in profiles),
        slowdown_interval=None,
        outside_ns=sum(each.outside_ns for each in profiles),
        nodes=tuple(sorted((n for each in profiles for n in each.nodes), key=lambda n: -n.ns)),
        operators_before=summed([each.operators_before for each in profiles]),
        operators_after=summed([each.operators_after for each in profiles]),
        fusions=tuple(fusion for each in profiles for fusion in each.fusions),
    )
