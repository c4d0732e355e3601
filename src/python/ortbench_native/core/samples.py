"""The user's data as sets of inputs, with the name, labels and shapes of each sample."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .tensors import Array, InputSet, Shape, Value

_MAX_SETS_PER_CHUNK = 256


class SampleFacts(NamedTuple):
    name: str  # the file or row that the sample came from
    labels: Mapping[str, Any] = {}  # its columns or arrays that the model does not take
    # The original shape of each input that was padded to fit the batch.
    shapes: Mapping[str, Shape] = {}


class DataSet(NamedTuple):
    name: str
    feeds: InputSet
    expected: Mapping[str, Value] = {}
    # The arrays in the set's file that are neither inputs nor outputs.
    arrays: Mapping[str, Array] = {}
    batch: int = 1
    samples: Sequence[SampleFacts] = ()  # fewer than `batch` if the batch was padded to its size

    def with_rows_as_samples(self, batch: int) -> "DataSet":
        """Treats each row of the batch as a sample, if the set does not list its samples yet.

        This is for a set that was read from a file as a whole batch.
        """
        if self.samples:
            return self
        samples = [SampleFacts(self.name, self.arrays)]
        if batch > 1:
            samples = [
                SampleFacts(f"{self.name}, row {row + 1}", row_of(self.arrays, row, batch))
                for row in range(batch)
            ]
        return self._replace(batch=batch, samples=samples)


def row_of(arrays: Mapping[str, Array], row: int, rows: int) -> dict[str, Array]:
    """Returns one row of each array. An array that does not have `rows` rows is returned whole."""
    return {
        name: array[row : row + 1] if array.shape[:1] == (rows,) else array
        for name, array in arrays.items()
    }


class AllData(NamedTuple):
    """All the sets of the user's data. Each is read on demand, so memory use stays constant."""

    total: int
    read: Callable[[int], DataSet]

    def sets(self) -> Iterator[DataSet]:
        return map(self.read, range(self.total))

    def spread(self, most: int) -> "AllData":
        """Returns at most this many sets, evenly spaced."""
        count = min(most, self.total)
        return self.part([place * self.total // count for place in range(count)])

    def part(self, numbers: Sequence[int]) -> "AllData":
        return AllData(len(numbers), lambda place: self.read(numbers[place]))


def in_chunks(
    sets: Iterable[DataSet], bytes_of: Callable[[DataSet], int], most_bytes: int = 200_000_000
) -> Iterator[list[DataSet]]:
    """Groups sets into chunks: large enough to need few worker requests, yet bounded in memory."""
    chunk, size = list[DataSet](), 0
    for each in sets:
        chunk.append(each)
        size += bytes_of(each)
        if size >= most_bytes or len(chunk) == _MAX_SETS_PER_CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
