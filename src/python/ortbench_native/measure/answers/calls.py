"""What the sides are asked, for any kind of program."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence

from ...core.errors import BenchmarkError
from ...core.samples import DataSet
from ...core.tensors import Value
from ...quality.arrays import Outputs
from ...quality.subject import Measure, Subject
from ...records import Agreement
from ...workers.process import WorkerRefusal
from ..side import Side


class Calls(ABC):
    """A `side` here is an untimed copy whose models are open."""

    total: int

    @abstractmethod
    def sets(self) -> Iterator[DataSet]: ...

    @abstractmethod
    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        """Chunks come in their order, and the baseline answers each before any other side."""

    @abstractmethod
    def subject(self, part: Hashable) -> Subject: ...

    def part_of(self, data: DataSet) -> Hashable:
        """Calls of different models, or for different outputs, are judged apart."""
        return None

    def as_fed(self, data: DataSet) -> DataSet:
        """With the inputs that the baseline got for it."""
        return data

    def measure(self, asked: Measure) -> Measure:
        return asked

    def conclude(self, candidate: Side, parts: dict[Hashable, Agreement]) -> Agreement:
        return parts[None]


def outputs_of(side: Side, place: int, data: DataSet) -> tuple[Value, ...]:
    try:
        return side.worker.probe(place, contents=True).outputs
    except WorkerRefusal as error:
        advice = f"check data set {data.name}" if data.name else "try other inputs or settings"
        raise BenchmarkError(f"the run failed: {error}; {advice}") from error
