"""The calls of one model: on each set of the data, or on generated inputs."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from ... import _core
from ...core.samples import DataSet
from ...core.tensors import InputSet
from ...quality.arrays import Outputs
from ...quality.subject import Subject
from ...workers.protocol import call_fields
from ...workloads.program import Program
from ..side import Side
from .calls import Calls, outputs_of
from .subjects import subject_of, with_classes

# One generated set is enough to show whether the numbers are the same. More are needed to measure
# the share of changed predictions, and to check a state, which only later calls read.
_GENERATED_SETS = 32


class SingleCalls(Calls):
    def __init__(self, baseline: Program, has_limit: bool) -> None:
        self._baseline, self._data = baseline, baseline.all_data
        if self._data:
            self.total = self._data.total
        elif has_limit or baseline.feedback:
            self.total = _GENERATED_SETS
        else:
            self.total = 1
        self._states: dict[Side, InputSet] = {}
        self._answered: dict[Side, int] = {}

    def sets(self) -> Iterator[DataSet]:
        if self._data:
            return self._data.sets()
        first = DataSet("", self._baseline.sets[0])
        return iter([first.with_rows_as_samples(self._baseline.batches[0] or 1)] * self.total)

    def subject(self, part: Hashable) -> Subject:
        program = self._baseline
        return subject_of(program.source, program.inputs, program.outputs, bool(self._data))

    def as_fed(self, data: DataSet) -> DataSet:
        adapt = self._baseline.adapt
        return data._replace(feeds=adapt(data.feeds)) if self._data and adapt else data

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        program, done = side.program, self._answered.get(side, 0)
        self._answered[side] = done + len(chunk)
        if self._data:
            sets = [program.adapt(each.feeds) if program.adapt else each.feeds for each in chunk]
        else:
            first = program.donors_first_set or program.sets[0]
            sets = [_reseeded(first, done + place) for place in range(len(chunk))]
            if program.donors_first_set and program.adapt:
                sets = list(map(program.adapt, sets))
        if program.feedback:
            return [self._call_with_state(side, *each) for each in zip(sets, chunk, strict=True)]
        if done and side.binding.captures:
            side.open(program.sources)  # a session that has captured a graph keeps its inputs
        side.bind(call_fields(sets))
        return [self._outputs(side, place, data) for place, data in enumerate(chunk)]

    @staticmethod
    def _outputs(side: Side, place: int, data: DataSet) -> Outputs:
        program = side.program
        named = zip(program.outputs, outputs_of(side, place, data), strict=True)
        used = {
            port.name: value for port, value in named if port.name not in program.unused_outputs
        }
        return with_classes(program.source, used)

    def _call_with_state(self, side: Side, feeds: InputSet, data: DataSet) -> Outputs:
        """Makes one call with the side's own state, and keeps the new state for the next call.

        The state is not compared unless it is the only output, since it shows in later answers.
        """
        inputs = dict(side.program.feedback)  # maps each output to the input that it feeds
        first = tuple(feed for feed in side.program.sets[0] if feed.name in inputs.values())
        state = {feed.name: feed for feed in self._states.get(side, first)}
        side.bind(call_fields([tuple(state.get(feed.name, feed) for feed in feeds)]))
        outputs = self._outputs(side, 0, data)
        self._states[side] = tuple(
            replace(state[name], tensors=(tensor,))
            for output, name in inputs.items()
            if (tensor := outputs[output].tensor)
        )
        return {name: value for name, value in outputs.items() if name not in inputs} or outputs


def _reseeded(feeds: InputSet, number: int) -> InputSet:
    """Returns the inputs with seeds derived from `number`. Number 0 is the set that is timed."""
    if not number:
        return feeds
    return tuple(
        replace(
            feed,
            tensors=tuple(
                replace(each, seed=_core.derive_seed(each.seed, number)) for each in feed.tensors
            ),
        )
        for feed in feeds
    )
