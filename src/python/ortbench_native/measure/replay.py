"""Checks a replay's outputs, and adds each model's share to its result."""

from collections import Counter
from statistics import median

from msgspec.structs import replace

from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..core.text import difference, listing, printable
from ..quality.judge import agreement
from ..records import Input, Notice, RecordingFigures, Result, StepTime
from ..workers.process import WorkerRefusal
from ..workers.worker import Worker
from ..workloads.program import ReplayPlan
from .inputs import describe_input
from .meters import Meter
from .output_check import OutputCheck
from .side import Side

_WHOLE_PASS, _MODELS_APART, FIRST_CALL = range(3)  # what the worker's probe is to run
_MOST_CHECKED_CALLS = 200  # of each model
_CONTENDING_FROM, _MOST_CONTENTION_CHECKS, _CONTENTION_CHECK_NS = 1.15, 5, 2_000_000_000


def _plan_of(check: OutputCheck) -> ReplayPlan:
    assert check.program.replay is not None
    return check.program.replay


class ReplayCheck(OutputCheck):
    def check_outputs(self, worker: Worker) -> None:
        plan = _plan_of(self)
        try:
            self.mean_ns = max(worker.probe(_WHOLE_PASS).ns, 1)
            differing = [name for n, name in enumerate(plan.names) if self._differs(worker, n)]
        except WorkerRefusal as error:
            advice = "check --replace and the session settings"
            raise BenchmarkError(f"a recorded call failed: {error}; {advice}") from error
        if any(call.recorded for call in plan.calls):
            self.verified = not differing
        if differing:
            self.notices["replay_differs"] = Notice(
                "replay_differs",
                f"the outputs of {listing(differing)} differ from the recorded ones; unless the "
                "model is random or a flag changed its precision, check the runtime's version",
            )

    def _differs(self, worker: Worker, model: int) -> bool:
        calls = _plan_of(self).calls
        places = [n for n, call in enumerate(calls) if call.model == model and call.recorded]
        for place in places[:: -(-len(places) // _MOST_CHECKED_CALLS) or 1]:
            outputs = worker.probe(FIRST_CALL + place, contents=True).outputs
            values = dict(zip(calls[place].outputs, outputs, strict=True))
            if agreement([calls[place].recorded], [values], *self.tolerances).differs:
                return True
        return False


class ReplayMeter(Meter):
    def __init__(self) -> None:
        self._parts_ns, self._runs = Counter[str](), 0
        self._together_over_apart: list[float] = []
        self._checking_ns = 0

    def add(self, block: Block, lead_in: int) -> None:
        self._runs += block.runs
        self._parts_ns.update({name: sum(part) for name, part in block.parts.items()})

    def after_timing(self, side: Side) -> None:
        """A pool that spins after its own call takes the cores from the next model's."""
        pools = [each for each in side.sessions if each.threads > 1]
        settings, ratios = side.case.settings, self._together_over_apart
        may_contend = len(pools) > 1 and settings.pool == "own" and settings.spinning is not False
        has_time = len(ratios) < 2 or self._checking_ns < _CONTENTION_CHECK_NS
        if side.is_alone and may_contend and has_time and len(ratios) < _MOST_CONTENTION_CHECKS:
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
            )
            for n, name in enumerate(plan.names)
        )
        ratios = self._together_over_apart
        if ratios and median(ratios) > _CONTENDING_FROM and min(ratios) > 1:
            side.check.notices["pools_contend"] = Notice(
                "pools_contend",
                f"the models are {difference(median(ratios))} together than apart, because their "
                "thread pools contend; try --spinning off or --pool shared, or run 'ortbench tune'",
            )
        inside_ns = min(recording.calls_wall_ns + recording.load_ns, recording.application_ns)
        figures = RecordingFigures(
            command=recording.header.command,
            versions=tuple(sorted(recording.versions)),
            calls=len(recording.calls),
            stored_calls=len(recording.stored),
            application_ns=recording.application_ns,
            calls_ns=recording.inside_ns,
            load_ns=recording.load_ns,
            outside_share=1 - inside_ns / recording.application_ns,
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


def _inputs(plan: ReplayPlan) -> list[Input]:
    """Those of each model's first stored call."""
    found = []
    for model, name in enumerate(plan.names):
        calls = [call for call in plan.calls if call.model == model]
        for feed in calls[0].feeds:
            others = (each for call in calls for each in call.feeds if each.name == feed.name)
            shapes = {each.tensors[0].shape for each in others if each.tensors}
            reason = (
                f"recorded; the first of {len(shapes):,} shapes" if len(shapes) > 1 else "recorded"
            )
            described = describe_input(feed, None)
            # A result file is shared more freely than a recording, so it shows no values.
            found.append(
                replace(described, name=f"{name}: {feed.name}", reason=reason, values="given")
            )
    return found
