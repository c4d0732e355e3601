"""Checks a replay's outputs, and adds each model's share to its result."""

from collections import Counter
from statistics import median

from msgspec.structs import replace

from ..analysis.agreement import agreement, combined, random_outputs
from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..core.tensors import Value
from ..core.text import difference, listing, printable
from ..records import Agreement, Input, Notice, RecordingFigures, Result, StepTime
from ..workers.process import WorkerRefusal
from ..workers.worker import Worker
from ..workloads.program import ReplayPlan
from .inputs import describe_input
from .meters import Meter
from .output_check import OutputCheck
from .side import Side

_WHOLE_PASS, _MODELS_APART, _FIRST_CALL = range(3)  # what the worker's probe is to run
_MOST_CHECKED_CALLS = 200  # of each model
_CONTENDING_FROM, _MOST_CONTENTION_CHECKS, _CONTENTION_CHECK_NS = 1.15, 5, 2_000_000_000


def _plan_of(check: OutputCheck) -> ReplayPlan:
    assert check.program.replay is not None
    return check.program.replay


class ReplayCheck(OutputCheck):
    """Its `values` are those of the checked calls, one model after another."""

    def check_outputs(self, worker: Worker) -> None:
        plan, differing = _plan_of(self), []
        try:
            self.mean_ns = max(worker.probe(_WHOLE_PASS).ns, 1)
            self.by_model = [self._outputs(worker, model) for model in range(len(plan.names))]
        except WorkerRefusal as error:
            advice = "check --replace and the session settings"
            raise BenchmarkError(f"a recorded call failed: {error}; {advice}") from error
        self.again = [self._outputs(worker, n, 1) for n in range(len(plan.names)) if self._repeats]
        for name, found in zip(plan.names, self.by_model, strict=True):
            pairs = [(plan.calls[place].recorded, values) for place, values in found.items()]
            for recorded, values in pairs:
                if recorded and not agreement([recorded], [values], *self.tolerances).agrees:
                    differing.append(name)
                    break
        if any(call.recorded for call in plan.calls):
            self.verified = not differing
        if differing:
            self.notices["replay_differs"] = Notice(
                "replay_differs",
                f"the outputs of {listing(differing)} differ from the recorded ones; unless the "
                "model is random or a flag changed its precision, check the runtime's version",
            )
        if not self._keep_values:
            self.by_model = []

    def _outputs(
        self, worker: Worker, model: int, most: int = _MOST_CHECKED_CALLS
    ) -> dict[int, dict[str, Value]]:
        calls = _plan_of(self).calls
        places = [place for place, call in enumerate(calls) if call.model == model]
        return {
            place: dict(zip(calls[place].outputs, probe.outputs, strict=True))
            for place in places[:: -(-len(places) // most)]
            for probe in [worker.probe(_FIRST_CALL + place, contents=True)]
        }

    def agreement_with(self, candidate: OutputCheck) -> Agreement:
        """Each model gets its recorded inputs, whatever the model before it has answered."""
        plan, theirs = _plan_of(self), candidate.program.replay
        if not (
            isinstance(candidate, ReplayCheck) and theirs and theirs.recording is plan.recording
        ):
            return Agreement(status="incomparable", problem="the two made different calls")
        replaced = [n for n, name in enumerate(theirs.names) if name != plan.names[n]]
        found = []
        for model in replaced or range(len(plan.names)):
            ours, others = self.by_model[model], candidate.by_model[model]
            ((first, again),) = self.again[model].items()
            random = random_outputs(ours[first], again, *self.tolerances)
            for names in dict.fromkeys(plan.calls[place].outputs for place in ours):
                places = [place for place in ours if plan.calls[place].outputs == names]
                one, other = ([side[place] for place in places] for side in (ours, others))
                found.append(
                    (plan.names[model], agreement(one, other, *self.tolerances, random=random))
                )
        return combined(found)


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
