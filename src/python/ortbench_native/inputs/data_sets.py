"""Binds the user's data to a model's inputs and outputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ..core.errors import BenchmarkError, UsageError, errors_about
from ..core.files import cannot_write, write_atomically
from ..core.samples import DataSet
from ..core.tensors import Array, Feed, InputSet, Port, Value, from_array
from ..core.text import listing
from .data_files import feed_of_array, read_arrays, read_single, read_value, serialized, stored_name
from .data_places import tensor_files
from .sharing import check_fit

Item = TypeVar("Item")


def read_set(
    place: Path, inputs: Sequence[Port], outputs: Sequence[Port], overridable: Sequence[Port] = ()
) -> DataSet:
    with errors_about(f"data set {place.name}", BenchmarkError):
        ports, ignored = ([*inputs, *overridable], list(outputs)), dict[str, Array]()
        feeds, expected = (
            _read_folder(place, *ports) if place.is_dir() else _read_numpy(place, *ports, ignored)
        )
        for port in inputs:
            if port.name not in feeds and not port.optional:
                raise BenchmarkError(
                    f"it has nothing for input '{port.name}' ({port.dtype}), only for "
                    f"{listing([*feeds, *ignored]) or 'none'}; add it, or use --random-inputs"
                )
        bound = []
        for port in [*inputs, *(port for port in overridable if port.name in feeds)]:
            feed = feeds.get(port.name, Feed(port.name, ()))
            check_fit(feed, port)
            bound.append(replace(feed, reason=f"read from {place.name}"))
    return DataSet(place.name, tuple(bound), expected, arrays=ignored)


def _bind(
    items: Sequence[tuple[str, int, str, Item]], ports: Sequence[Port], role: str
) -> list[tuple[Port, Item]]:
    """Matches items to ports by their stored names, or by their numbers if they have no name.

    Each item is a tuple of its stored name, its number, its label for messages and its value.
    """
    by_name = {port.name: port for port in ports}
    bound: dict[str, tuple[Port, Item]] = {}
    for name, number, label, item in items:
        if name and name not in by_name:
            raise BenchmarkError(
                f"{label} is named '{name}', but the model's {role}s are {listing(by_name)}; "
                "rename it"
            )
        if not name and number >= len(ports):
            raise BenchmarkError(f"{label} matches none of the {len(ports)} {role}s; remove it")
        port = by_name[name] if name else ports[number]
        if port.name in bound:
            raise BenchmarkError(f"{label} is a second value for {role} '{port.name}'; remove one")
        bound[port.name] = port, item
    return list(bound.values())


def _read_folder(
    folder: Path, inputs: list[Port], outputs: list[Port]
) -> tuple[dict[str, Feed], dict[str, Value]]:
    def bound(role: str, ports: list[Port]) -> list[tuple[Port, Path]]:
        items = [
            (stored_name(path, ports) if path.suffix.lower() == ".pb" else "", n, path.name, path)
            for n, path in tensor_files(folder, role)
        ]
        return _bind(items, ports, role)

    def expected(path: Path, port: Port) -> Value:
        if path.suffix.lower() == ".pb":
            return read_value(path, port)
        return Value("tensor", read_single(path, replace(port, kind="tensor")).tensors[0])

    feeds = {port.name: read_single(path, port) for port, path in bound("input", inputs)}
    values = {port.name: expected(path, port) for port, path in bound("output", outputs)}
    return feeds, {name: value for name, value in values.items() if value.kind != "other"}


def _read_numpy(
    path: Path, inputs: list[Port], outputs: list[Port], ignored: dict[str, Array]
) -> tuple[dict[str, Feed], dict[str, Value]]:
    """Returns the feeds and the expected outputs in an .npy or .npz file.

    An array that is named after an output is that output's expected value. Arrays that match
    neither an input nor an output are added to `ignored`.
    """
    arrays, input_names = read_arrays(path), {port.name for port in inputs}
    expected = {
        port.name: Value("tensor", from_array(arrays.pop(port.name)))
        for port in outputs
        if port.name in arrays and port.name not in input_names
    }
    items = []
    for name, array in arrays.items():
        stem, _, number = name.rpartition("_")
        numbered = name not in input_names and stem in ("arr", "input") and number.isdigit()
        if numbered and int(number) < len(inputs):
            items.append(("", int(number), "an array", array))
        elif not name or name in input_names:
            items.append((name, 0, "an array", array))
        else:
            ignored[name] = array
    feeds = {port.name: feed_of_array(array, port) for port, array in _bind(items, inputs, "input")}
    return feeds, expected


def save_set(folder: Path, feeds: InputSet, inputs: Sequence[Port]) -> Path:
    """Writes the feeds to `folder`/test_data_set_0, which must not exist yet."""
    target = folder / "test_data_set_0"
    if maps := [feed.name for feed in feeds if feed.is_map]:
        raise UsageError(f"input '{maps[0]}' is a map, which cannot be saved; leave the flag out")
    if target.exists():
        raise UsageError(f"{target} already exists; remove it or name another folder")
    try:
        target.mkdir(parents=True)
    except OSError as error:
        raise cannot_write(target, error) from error
    ports = {port.name: port for port in inputs}
    for number, feed in enumerate(feeds):
        port = ports.get(feed.name, Port(feed.name, "tensor", "", None))
        write_atomically(target / f"input_{number}.pb", serialized(feed, port))
    return target
