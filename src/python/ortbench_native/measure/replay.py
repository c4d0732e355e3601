"""Checks a replay's outputs, and adds each model's share to its result."""

import math
from collections import Counter
from statistics import median

import numpy as np
from msgspec.structs import replace

from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..core.tensors import Value
from ..core.text import difference, listing, printable
from ..quality.judge import agreement
from ..recording.entries import program_of
from ..results.records import Input, RecordingFigures, Result, StepTime
from ..results.warnings import warning
from ..stats.distribution import Distribution
from ..workers.process import WorkerError
from ..workers.worker import Worker
from ..workloads.program import ReplayPlan
from .inputs import describe_input
from .meters import Meter
from .output_check import OutputCheck
from .side import Side

_WHOLE_PASS, _MODELS_APART, FIRST_CALL = range(3)  # what the worker's probe is to run
_MAX_CHECKED_CALLS = 200  # of each model
_CONTENTION_RATIO = 1.15  # a whole pass's time, over the time of the models run one by one
_MAX_CONTENTION_CHECKS = 5
_CONTENTION_CHECK_NS = 2_000_000_000


def _plan_of(check: OutputCheck) -> ReplayPlan:
    assert check.program.replay is not None
    return check.program.replay


class ReplayCheck(OutputCheck):
    def check_outputs(self, worker: Worker) -> None:
        plan = _plan_of(self)
        try:
            self.mean_ns = max(worker.probe(_WHOLE_PASS).ns, 1)
            statuses = {name: self._status(worker, n) for n, name in enumerate(plan.names)}
        except WorkerError as error:
            advice = "check --replace and the session settings"
            raise BenchmarkError(f"a recorded call failed: {error}; {advice}") from error
        differing = [name for name, status in statuses.items() if status == "different"]
        if differing or "same" in statuses.values():
            self.verified = not differing
        if any(statuses[plan.names[model]] == "different" for model in plan.captured):
            raise BenchmarkError(
                "a captured graph's outputs are not the recorded ones; give --graph off"
            )
        if differing:
            self.notices["replay_differs"] = warning("replay_differs", models=listing(differing))

    def _status(self, worker: Worker, model: int) -> str:
        """Compares a model's outputs with the recorded ones.

        Returns "same", "different", "random", or "unknown" if no output was recorded.
        """
        calls = _plan_of(self).calls
        places = [n for n, call in enumerate(calls) if call.model == model and call.recorded]

        def outputs_of(place: int) -> dict[str, Value]:
            outputs = worker.probe(FIRST_CALL + place, contents=True).outputs
            return dict(zip(calls[place].outputs, outputs, strict=True))

        stride = max(math.ceil(len(places) / _MAX_CHECKED_CALLS), 1)
        for place in places[::stride]:
            values = outputs_of(place)
            if agreement([calls[place].recorded], [values], *self.tolerances).differs:
                is_random = agreement([values], [outputs_of(place)], *self.tolerances).differs
                return "random" if is_random else "different"
        return "same" if places else "unknown"


class ReplayMeter(Meter):
    def __init__(self, plan: ReplayPlan) -> None:
        models = np.array([plan.calls[place].model for place in plan.order])
        self._call_positions = [np.flatnonzero(models == n) for n in range(len(plan.names))]
        self._calls = [Distribution() for _ in plan.names]
        self._parts_ns, self._runs = Counter[str](), 0
        self._together_over_apart: list[float] = []
        self._checking_ns = 0

    def add(self, block: Block, lead_in: int) -> None:
        self._runs += block.runs
        self._parts_ns.update({name: sum(part) for name, part in block.parts.items()})
        if "call" in block.parts:
            by_run = np.asarray(block.parts["call"]).reshape(
                -1, sum(map(len, self._call_positions))
            )
            for calls, positions in zip(self._calls, self._call_positions, strict=True):
                calls.add(memoryview(by_run[:, positions].tobytes()).cast("q"))

    def after_timing(self, side: Side) -> None:
        """Measures contention, by timing the models together and then one by one.

        A thread pool that spins after its own call takes cores away from the next model's pool.
        """
        pools = [each for each in side.sessions if each.threads > 1]
        settings, ratios = side.case.settings, self._together_over_apart
        may_contend = len(pools) > 1 and settings.pool == "own" and settings.spinning is not False
        has_time = len(ratios) < 2 or self._checking_ns < _CONTENTION_CHECK_NS
        is_due = side.checks_contention and len(ratios) < _MAX_CONTENTION_CHECKS
        if is_due and may_contend and has_time:
            together, apart = (side.worker.probe(n).ns for n in (_WHOLE_PASS, _MODELS_APART))
            ratios.append(together / max(apart, 1))
            self._checking_ns += together + apart

    def annotate(self, result: Result, side: Side) -> Result:
        assert side.check is not None
        plan, recording = _plan_of(side.check), _plan_of(side.check).recording
        counts, recorded_ns = Counter[int](), Counter[int]()
        for call in recording.calls:
            counts[call.model] += 1
            recorded_ns[call.model] += call.ns
        steps = tuple(
            StepTime(
                name,
                counts[n],
                self._parts_ns[f"session_{n}"] / max(self._runs, 1),
                recorded_ns[n],
                side.sessions[n].threads if n < len(side.sessions) else None,
                recording.models[n].threads,
                *(
                    self._calls[n].percentile(s) if self._calls[n].count else None
                    for s in (0.5, 0.99)
                ),
            )
            for n, name in enumerate(plan.names)
        )
        ratios = self._together_over_apart
        if ratios and median(ratios) > _CONTENTION_RATIO and min(ratios) > 1:
            side.check.notices["pools_contend"] = warning(
                "pools_contend", difference=difference(median(ratios))
            )
        figures = RecordingFigures(
            command=printable(program_of(recording.header)),
            versions=tuple(sorted(recording.versions)),
            calls=len(recording.calls),
            stored_calls=len(recording.stored),
            application_ns=recording.application_ns,
            calls_ns=recording.inside_ns,
            load_ns=recording.load_ns,
            calls_wall_ns=recording.calls_wall_ns,
            outside_share=1 - recording.runtime_ns / recording.application_ns,
            is_changed=_is_changed(side),
            together_over_apart=median(ratios) if ratios else None,
        )
        return replace(
            result,
            model=printable(side.case.workload.model),
            model_sha256=None if side.error else side.resolver.contents_hash(side.case),
            model_bytes=sum(source.byte_size for source in side.program.sources),
            inputs=tuple(_inputs(plan)),
            steps=steps,
            recording=figures,
        )


def _is_changed(side: Side) -> bool:
    """Returns whether the user asked for anything different from what was recorded."""
    program, case = side.program, side.case
    assert program.replay is not None
    asked = (program.case_of(source, case).settings for source in program.sources)
    return bool(case.workload.replacements or side.target.is_remote) or any(
        replace(settings, runtime="installed", custom_ops=())
        != replace(model.settings, custom_ops=())
        for settings, model in zip(asked, program.replay.recording.models, strict=True)
    )


def _inputs(plan: ReplayPlan) -> list[Input]:
    """Describes the inputs of each model's first stored call."""
    found = []
    for model, name in enumerate(plan.names):
        calls = [call for call in plan.calls if call.model == model]
        for feed in calls[0].feeds:
            others = (each for call in calls for each in call.feeds if each.name == feed.name)
            shapes = {each.tensors[0].shape for each in others if each.tensors}
            reason = (
                f"recorded; the first of {len(shapes):,} shapes" if len(shapes) > 1 else "recorded"
            )
            described = describe_input(feed, None, shows_values=False)
            found.append(replace(described, name=f"{name}: {feed.name}", reason=reason))
    return found
