"""What every reader of samples is given, and what it returns."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from ...core.case import Workload
from ...core.errors import UsageError
from ...core.files import check_input, user_path
from ...core.tensors import Array, Feed, Port
from ...core.text import size
from ...core.text_files import opened_text
from ..decoders.config import read_json
from ..decoders.files import PREPROCESSOR, file_beside
from ..source import Source

_LARGEST_TEXT_BYTES = 2_000_000_000
Item = TypeVar("Item")

# For each input that it gives, an array with a batch axis of 1, or a map.
Sample: TypeAlias = "Mapping[str, Array | dict[Any, Any]]"


class Request(NamedTuple):
    files: Sequence[Path]
    source: Source
    ports: Sequence[Port]
    workload: Workload
    planned: Callable[[str], Feed]  # what the planner would give an input
    is_stream: bool

    def name_of(self, path: Path) -> str:
        """Within the folder that --data names."""
        folder = user_path(self.workload.data or "")
        return path.relative_to(folder).as_posix() if folder in path.parents else path.name

    def preprocessor(self) -> dict[str, Any]:
        return read_json(file_beside(self.source.file.name, PREPROCESSOR))


class Samples(NamedTuple):
    total: int
    read: Callable[[int], Sample]  # only those that are used are read
    reason: str
    name: Callable[[int], str]  # a sample's file or row
    padding: Mapping[str, float] = {}  # by input, where it is not 0
    ignored: Sequence[str] = ()  # columns or arrays
    guessed: bool = False
    labels: Callable[[int], Mapping[str, Any]] = lambda _: {}  # what the model does not take
    sources: Mapping[str, str] = {}  # by input, the columns that feed it
    seconds: float | None = None  # of all the sound, without its padding


def labels_of_file(path: Path) -> dict[str, str]:
    """Pictures and sounds often lie in one folder for each class."""
    return {"file": str(path), "folder": path.absolute().parent.name}


def check_size(path: Path) -> None:
    check_input(path, UsageError)
    if path.stat().st_size > _LARGEST_TEXT_BYTES:
        raise UsageError(
            f"{path} is over the limit of {size(_LARGEST_TEXT_BYTES)}; give a part of it"
        )


def start_of(path: Path, characters: int) -> str:
    """Refuses a file that is too large or is no text, before all of it is read."""
    check_size(path)
    with opened_text(path) as file:
        start = file.read(characters)
    if start.count("\0") > len(start) // 20:
        raise UsageError(f"{path} is not text; save it as UTF-8")
    return start


def lines_of(path: Path) -> Iterator[str]:
    with opened_text(path) as file:
        yield from file


class Cursor(Generic[Item]):
    """Takes items from a stream by their places. Going back opens the stream again."""

    def __init__(self, open_stream: Callable[[], Iterator[Item]]) -> None:
        self._open, self._stream = open_stream, open_stream()
        self._next = 0
        self._latest: tuple[int, list[Item]] = -1, []

    def take(self, place: int, count: int = 1) -> list[Item]:
        if place != self._latest[0]:
            if place < self._next:
                self._stream, self._next = self._open(), 0
            skipped = place - self._next
            self._latest = place, list(islice(self._stream, skipped, skipped + count))
            self._next = place + count
        if not self._latest[1]:
            raise UsageError("it was changed while it was being read; run again")
        return self._latest[1]


class Lines:
    """A file's lines that are not blank."""

    def __init__(self, path: Path) -> None:
        start_of(path, 4096)
        self._places = array("I", (n for n, line in enumerate(lines_of(path)) if line.strip()))
        self._cursor = Cursor(partial(lines_of, path))

    def __len__(self) -> int:
        return len(self._places)

    def text(self, number: int) -> str:
        return self._cursor.take(self._places[number])[0].strip()

    def name(self, number: int) -> str:
        return f"line {self._places[number] + 1:,}"
