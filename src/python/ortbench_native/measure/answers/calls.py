"""The interface for the calls on which answers are compared, for any kind of program."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence

from ...core.errors import BenchmarkError
from ...core.samples import DataSet
from ...core.tensors import Value
from ...quality.arrays import Outputs
from ...quality.subject import Measure, Subject
from ...results.records import Agreement
from ...workers.process import WorkerError
from ..side import Side


class Calls(ABC):
    """The calls that every side answers. Each `side` is an untimed copy with its models open."""

    total: int

    @abstractmethod
    def sets(self) -> Iterator[DataSet]: ...

    @abstractmethod
    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        """Returns the side's outputs for each set in the chunk.

        Chunks arrive in order, and the baseline answers each one before any other side does.
        """

    @abstractmethod
    def subject(self, part: Hashable) -> Subject: ...

    def part_of(self, data: DataSet) -> Hashable:
        """Returns the key of the part that this call is judged in.

        Calls to different models, or for different outputs, are judged separately.
        """
        return None

    def as_fed(self, data: DataSet) -> DataSet:
        """Returns the data set with the inputs that the baseline was actually fed."""
        return data

    def measure(self, asked: Measure) -> Measure:
        return asked

    def conclude(self, candidate: Side, parts: dict[Hashable, Agreement]) -> Agreement:
        return parts[None]


def outputs_of(side: Side, place: int, data: DataSet) -> tuple[Value, ...]:
    try:
        return side.worker.probe(place, contents=True).outputs
    except WorkerError as error:
        advice = f"check data set {data.name}" if data.name else "try other inputs or settings"
        raise BenchmarkError(f"the run failed: {error}; {advice}") from error
