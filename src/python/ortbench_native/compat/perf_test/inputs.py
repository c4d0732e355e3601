"""perf-test's inputs: read from every folder beside the model, or generated with -I."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.errors import BenchmarkError, errors_about
from ...core.tensors import Feed, InputSet, Port, Shape, Tensor
from ...core.text import axes_text, listing, natural_key
from ...inputs.data_files import read_single, stored_name
from ...inputs.sharing import check_fit
from .flags import ParsedFlags, rejected
from .session import warn

Group = dict[str, Shape]
_RANDOM_RANGES = {"float32": (0, 5), "int8": (0, 127), "uint8": (0, 255)}
_DATA_DEPENDENT = {"If", "Loop", "NonZero", "NonMaxSuppression", "Compress", "Unique", "TopK"}
_NOT_GENERATED = re.compile(r"complex|int[24]$|float4")


class MissingData(BenchmarkError):
    """Test data is missing. The message is the line that the original tool prints on stdout."""


def shape_groups(given: ParsedFlags) -> list[Group]:
    named: dict[str, list[Shape]] = {}
    for item in re.sub(r"(?<=[\[,])\s+|\s+(?=[\[\],])", "", given.text("data_shape")).split():
        name, _, text = item.partition(":")
        size = "[1-9][0-9]{0,17}"
        if not name or name in named or not re.fullmatch(rf"(\[{size}(,{size})*\])+", text):
            raise rejected(
                "data_shape", f"needs each input once, as NAME:[1,8][1,16], not '{item}'"
            )
        named[name] = [tuple(map(int, each.split(","))) for each in text[1:-1].split("][")]
    if len({len(shapes) for shapes in named.values()}) > 1:
        raise rejected("data_shape", "needs the same number of shapes for each input")
    return [dict(zip(named, shapes, strict=True)) for shapes in zip(*named.values(), strict=True)]


def check_names(groups: Sequence[Group], ports: Sequence[Port]) -> None:
    if not groups:
        return
    names = [port.name for port in ports]
    for name in groups[0]:
        if name not in names:
            raise rejected("data_shape", f"names '{name}', but the inputs are {listing(names)}")


def generated(ports: Sequence[Port], groups: Sequence[Group], seed: int) -> list[InputSet]:
    for port in ports:
        if groups and port.name not in groups[0] and _free_axes(port):
            warn(f"--data_shape does not name '{port.name}', so its free dimensions are 1")
    return [tuple(_feed(port, group, seed) for port in ports) for group in groups or [{}]]


def _free_axes(port: Port) -> list[int]:
    return [index for index, axis in enumerate(port.shape or ()) if isinstance(axis, str)]


def _feed(port: Port, group: Group, seed: int) -> Feed:
    if port.optional:
        return Feed(port.name, ())
    if port.kind != "tensor" or _NOT_GENERATED.search(port.dtype):
        raise BenchmarkError(
            f"-I cannot make input '{port.name}' ({port.kind} of {port.dtype}); "
            "give it in a data folder, or use 'ortbench run'"
        )
    ones = tuple(1 if isinstance(axis, str) else axis for axis in port.shape or ())
    shape = group.get(port.name, ones)
    if port.dtype == "string":
        tensor = Tensor("string", shape, contents=(b"",) * min(math.prod(shape), 1 << 24))
    elif seed >= 0 and port.dtype in _RANDOM_RANGES:
        tensor = Tensor(port.dtype, shape, _RANDOM_RANGES[port.dtype], seed)
    else:
        tensor = Tensor(port.dtype, shape, (0, 0))
        if seed >= 0:
            print(" this type of data won't be random initialized")
    check_fit(feed := Feed(port.name, (tensor,)), port, "correct --data_shape")
    return feed


def loaded(
    folder: Path, name: str, ports: Sequence[Port], groups: Sequence[Group]
) -> list[InputSet]:
    set_dirs = sorted(
        filter(Path.is_dir, folder.iterdir()), key=lambda path: natural_key(path.name)
    )
    if not set_dirs:
        raise MissingData(f"there is no test data for model {name}")
    sets = [_read_set(set_dir, name, ports) for set_dir in set_dirs]
    if not groups:
        # The order is shuffled, so that a short run does not favour the first folders.
        return random.sample(sets, len(sets))
    return [_matching(sets, group) for group in groups]


def _matching(sets: Sequence[InputSet], group: Group) -> InputSet:
    for feeds in sets:
        shapes = {feed.name: feed.tensors[0].shape for feed in feeds}
        if group.items() <= shapes.items():
            return feeds
    wanted = listing(f"{name} {axes_text(shape)}" for name, shape in group.items())
    raise BenchmarkError(f"no data folder has {wanted}, as --data_shape asks; add one, or add -I")


def _numbered_files(set_dir: Path) -> list[Path]:
    if (set_dir / "inputs.pb").exists():
        raise BenchmarkError("inputs.pb, the format for maps, is not read; save input_N.pb files")
    files = list(set_dir.glob("input_*.pb"))
    if len(files) < 2:
        return files
    by_number = {path.stem.rpartition("_")[2].lstrip("0") or "0": path for path in files}
    if by_number.keys() != set(map(str, range(len(files)))):
        raise BenchmarkError(f"its files are not numbered 0 to {len(files) - 1}; rename them")
    return [by_number[str(number)] for number in range(len(files))]


def _read_set(set_dir: Path, model_name: str, ports: Sequence[Port]) -> InputSet:
    by_name, feeds = {port.name: port for port in ports}, dict[str, Feed]()
    with errors_about(f"data set {set_dir.name}", BenchmarkError):
        for number, path in enumerate(_numbered_files(set_dir)):
            name = stored_name(path, list(ports)) or next((p.name for p in ports[number:]), "")
            if name not in by_name or name in feeds:
                left = listing(each for each in by_name if each not in feeds) or "none"
                raise BenchmarkError(
                    f"{path.name} is for {repr(name) if name else 'no input'}, but the inputs "
                    f"left are {left}; correct it"
                )
            feeds[name] = read_single(path, by_name[name])
            check_fit(feeds[name], by_name[name])
    for name in by_name:
        if name not in feeds or not feeds[name].tensors:
            warn(f"every folder beside the model counts as a set of inputs, and so does {set_dir}")
            raise MissingData(
                f"there is no test input data for input {name} and model {model_name}"
            )
    return tuple(feeds[name] for name in by_name)


def input_warnings(
    ports: Sequence[Port], feeds: InputSet, given: ParsedFlags, operators: set[str]
) -> Iterator[str]:
    """Yields reasons why the generated inputs might not make the model do its usual work."""
    zeros = [feed for feed in feeds if feed.tensors and feed.tensors[0].bounds in ((0, 0), None)]
    data_dependent = operators & _DATA_DEPENDENT
    if names := [f.name for f in zeros if data_dependent or "float" not in f.tensors[0].dtype]:
        yield f"all zeros in {listing(names)}"
    # `any` is false if the only free axis is axis 0, so a batch size of 1 alone is not reported.
    shaped = shape_groups(given)[0] if given.has("data_shape") else {}
    if names := [p.name for p in ports if any(_free_axes(p)) and p.name not in shaped]:
        yield f"a size of 1 on free dimensions of {listing(names)}"
