"""The user's data as sets of inputs, with what is known of each sample in them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .tensors import Array, InputSet, Shape, Value

_MOST_CHUNK_SETS = 256


class SampleFacts(NamedTuple):
    name: str  # its file or row
    labels: Mapping[str, Any] = {}  # its columns or arrays that the model does not take
    shapes: Mapping[str, Shape] = {}  # of each input that its batch has padded, before that


class DataSet(NamedTuple):
    name: str
    feeds: InputSet
    expected: Mapping[str, Value] = {}
    arrays: Mapping[str, Array] = {}  # those of its file that are neither inputs nor outputs
    batch: int = 1
    samples: Sequence[SampleFacts] = ()  # fewer than the batch, where that was filled up

    def with_rows_as_samples(self, batch: int) -> "DataSet":
        """For a set that came whole from a file."""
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
    """An array that does not have a value for each row belongs to all of them."""
    return {
        name: array[row : row + 1] if array.shape[:1] == (rows,) else array
        for name, array in arrays.items()
    }


class AllData(NamedTuple):
    """Each set is read when it is asked for, so that memory does not grow with the data."""

    total: int
    read: Callable[[int], DataSet]

    def sets(self) -> Iterator[DataSet]:
        return map(self.read, range(self.total))


def in_chunks(
    sets: Iterable[DataSet], bytes_of: Callable[[DataSet], int], most_bytes: int = 200_000_000
) -> Iterator[list[DataSet]]:
    """Groups sets, so that a worker is asked seldom and little is in memory at once."""
    chunk, size = list[DataSet](), 0
    for each in sets:
        chunk.append(each)
        size += bytes_of(each)
        if size >= most_bytes or len(chunk) == _MOST_CHUNK_SETS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
