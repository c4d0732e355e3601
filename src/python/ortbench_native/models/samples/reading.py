"""What every reader of samples is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ...core.case import Workload
from ...core.errors import UsageError
from ...core.files import refuse_lfs_pointer, user_path
from ...core.tensors import Array, Feed, Port
from ...core.text import decoded, size
from ..decoders.config import read_json
from ..decoders.files import PREPROCESSOR, file_beside
from ..source import Source

_LARGEST_TEXT_BYTES = 200_000_000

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


def labels_of_file(path: Path) -> dict[str, str]:
    """Pictures and sounds often lie in one folder for each class."""
    return {"file": str(path), "folder": path.absolute().parent.name}


def check_size(path: Path) -> None:
    refuse_lfs_pointer(path, UsageError)
    if path.stat().st_size > _LARGEST_TEXT_BYTES:
        raise UsageError(
            f"{path} is over the limit of {size(_LARGEST_TEXT_BYTES)}; give a part of it"
        )


def text_of(path: Path) -> str:
    check_size(path)
    if "\0" in (text := decoded(path.read_bytes())):
        raise UsageError(
            f"{path} is not text, or is UTF-16 with no byte order mark; save it as UTF-8"
        )
    return text
