"""The stored calls of a recording.

Each model gets its recorded inputs, regardless of what the models before it returned.
"""

from collections.abc import Hashable, Iterator, Sequence

from ...core.samples import DataSet
from ...core.tensors import InputSet
from ...quality.arrays import Outputs
from ...quality.pairing import combined
from ...quality.subject import Subject
from ...results.records import Agreement
from ...workloads.program import Program, ReplayPlan
from ..replay import FIRST_CALL
from ..side import Side
from .calls import Calls, outputs_of
from .subjects import subject_of, with_classes


def _plan(program: Program) -> ReplayPlan:
    assert program.replay is not None
    return program.replay


def _batch_of(feeds: InputSet) -> int:
    shapes = [feed.tensors[0].shape for feed in feeds if feed.tensors]
    leading = {shape[0] for shape in shapes if len(shape) > 1}
    return max(leading.pop(), 1) if len(leading) == 1 else 1


class RecordedCalls(Calls):
    def __init__(self, baseline: Program, candidates: Sequence[Program]) -> None:
        self._baseline, plan = baseline, _plan(baseline)
        models = {model for each in candidates for model in self._judged_models(each)}
        self._places = {
            f"call {place + 1:,}": place
            for place, call in enumerate(plan.calls)
            if call.model in models
        }
        self._parts = {
            (plan.calls[place].model, plan.calls[place].outputs): plan.calls[place].model
            for place in self._places.values()
        }
        self.total = len(self._places)
        self._bound: set[Side] = set()

    def _judged_models(self, candidate: Program) -> Sequence[int]:
        """Returns the models that were replaced, or all models if only the settings differ."""
        ours, theirs = _plan(self._baseline).names, _plan(candidate).names
        return [n for n, name in enumerate(theirs) if name != ours[n]] or range(len(ours))

    def sets(self) -> Iterator[DataSet]:
        for name, place in self._places.items():
            feeds = _plan(self._baseline).calls[place].feeds
            yield DataSet(name, feeds).with_rows_as_samples(_batch_of(feeds))

    def part_of(self, data: DataSet) -> Hashable:
        call = _plan(self._baseline).calls[self._places[data.name]]
        return call.model, call.outputs

    def _model_of(self, part: Hashable) -> int:
        return next(model for key, model in self._parts.items() if key == part)

    def subject(self, part: Hashable) -> Subject:
        source = self._baseline.sources[self._model_of(part)]
        if (skeleton := source.file.skeleton) is None:
            return Subject()
        return subject_of(source, skeleton.inputs(), skeleton.outputs(), is_on_data=True)

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        if side not in self._bound:
            side.bind(side.program.bind_fields())
            self._bound.add(side)
        found = []
        for data in chunk:
            call = _plan(side.program).calls[place := self._places[data.name]]
            values = zip(call.outputs, outputs_of(side, FIRST_CALL + place, data), strict=True)
            found.append(with_classes(side.program.sources[call.model], dict(values)))
        return found

    def conclude(self, candidate: Side, parts: dict[Hashable, Agreement]) -> Agreement:
        names, models = _plan(self._baseline).names, self._judged_models(candidate.program)
        by_model = ((self._model_of(part), found) for part, found in parts.items())
        return combined([(names[model], found) for model, found in by_model if model in models])
