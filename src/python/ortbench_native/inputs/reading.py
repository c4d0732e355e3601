"""The request and result types that all sample readers share, and helpers for reading text."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from ..core.case import Workload
from ..core.errors import UsageError
from ..core.files import check_input, user_path
from ..core.tensors import Array, Feed, Port
from ..core.text import size
from ..core.text_files import opened_text
from ..models.decoders.config import read_json
from ..models.decoders.files import PREPROCESSOR, file_beside
from ..models.source import Source

_LARGEST_TEXT_BYTES = 2_000_000_000
Item = TypeVar("Item")

# Maps an input's name to its value: an array with a batch axis of 1, or a dict for a map input.
Sample: TypeAlias = "Mapping[str, Array | dict[Any, Any]]"


class Request(NamedTuple):
    files: Sequence[Path]
    source: Source
    ports: Sequence[Port]
    workload: Workload
    planned: Callable[[str], Feed]  # returns the feed that the planner would give an input
    is_stream: bool

    def name_of(self, path: Path) -> str:
        """Returns the path relative to the --data folder, or else just the file's name."""
        folder = user_path(self.workload.data or "")
        return path.relative_to(folder).as_posix() if folder in path.parents else path.name

    def preprocessor(self) -> dict[str, Any]:
        return read_json(file_beside(self.source.file.name, PREPROCESSOR))


class Samples(NamedTuple):
    total: int
    read: Callable[[int], Sample]  # reads one sample; unused samples are never read
    reason: str
    name: Callable[[int], str]  # returns a sample's file or row, for messages
    padding: Mapping[str, float] = {}  # the padding value by input; the default is 0
    ignored: Sequence[str] = ()  # the columns or arrays that the model does not take
    guessed: bool = False
    # Returns a sample's values that the model does not take, such as its class.
    labels: Callable[[int], Mapping[str, Any]] = lambda _: {}
    sources: Mapping[str, str] = {}  # by input, the columns that feed it
    seconds: float | None = None  # the total duration of the sound, without padding


def labels_of_file(path: Path) -> dict[str, str]:
    """Returns a file's path and its folder's name, since each class often has a folder."""
    return {"file": str(path), "folder": path.absolute().parent.name}


def check_size(path: Path) -> None:
    check_input(path, UsageError)
    if path.stat().st_size > _LARGEST_TEXT_BYTES:
        raise UsageError(
            f"{path} is over the limit of {size(_LARGEST_TEXT_BYTES)}; give a part of it"
        )


def start_of(path: Path, characters: int) -> str:
    """Returns a file's first characters, and refuses a file that is too large or is not text."""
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
    """Reads items from a stream by index. Seeking backwards reopens the stream."""

    def __init__(self, open_stream: Callable[[], Iterator[Item]]) -> None:
        self._open, self._stream = open_stream, open_stream()
        self._next = 0
        self._latest: tuple[int, list[Item]] = -1, []

    def take(self, index: int, count: int = 1) -> list[Item]:
        if index != self._latest[0]:
            if index < self._next:
                self._stream, self._next = self._open(), 0
            skipped = index - self._next
            self._latest = index, list(islice(self._stream, skipped, skipped + count))
            self._next = index + count
        if not self._latest[1]:
            raise UsageError("it was changed while it was being read; run again")
        return self._latest[1]


class Lines:
    """Gives access by index to the non-blank lines of a file."""

    def __init__(self, path: Path) -> None:
        start_of(path, 4096)
        self._line_indices = array(
            "I", (n for n, line in enumerate(lines_of(path)) if line.strip())
        )
        self._cursor = Cursor(partial(lines_of, path))

    def __len__(self) -> int:
        return len(self._line_indices)

    def text(self, number: int) -> str:
        return self._cursor.take(self._line_indices[number])[0].strip()

    def name(self, number: int) -> str:
        return f"line {self._line_indices[number] + 1:,}"
