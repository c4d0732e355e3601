"""Checks that inputs fit a model, and gives one model's inputs to another."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..core.conversions import fits, plain_name, transposition
from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import Feed, InputSet, Port, Tensor, from_array, numpy_dtype, to_array
from ..core.text import axes_text


def check_fit(feed: Feed, port: Port, advice: str = "convert it") -> None:
    if feed.is_map and port.kind == "map":
        return
    for tensor in feed.tensors:
        declared = tensor.shape if port.shape is None else port.shape
        if tensor.dtype != port.dtype or not fits(tensor.shape, declared):
            raise BenchmarkError(
                f"input '{port.name}' should be {port.dtype} {axes_text(declared)}, but is "
                f"{tensor.dtype} {axes_text(tensor.shape)}; {advice}"
            )


def _is_same_kind(one: str, other: str) -> bool:
    return len({DTYPES[name].family.removeprefix("u") for name in (one, other)}) == 1


def _converted(tensor: Tensor, dtype: str) -> Tensor:
    """Converts a tensor to another width of the same kind of type, such as float32 to float16.

    This lets a model share inputs with its half-precision copy. A tensor of another kind of type is
    returned unchanged.
    """
    if dtype not in DTYPES:
        return tensor
    if tensor.dtype == dtype or not _is_same_kind(tensor.dtype, dtype):
        return tensor
    if tensor.bounds:
        return replace(tensor, dtype=dtype)
    return from_array(to_array(tensor).astype(numpy_dtype(dtype)))


def _could_take(port: Port, feed: Feed) -> bool:
    """Returns whether the input takes the feed, if need be in another width or layout."""
    if len(feed.tensors) != 1 or port.dtype not in DTYPES:
        return False
    (tensor,) = feed.tensors
    shape = tensor.shape if port.shape is None else port.shape
    has_shape = fits(tensor.shape, shape) or transposition(tensor.shape, shape)
    return bool(has_shape) and _is_same_kind(tensor.dtype, port.dtype)


def _pair(
    feeds: InputSet, ports: Sequence[Port], is_converted: bool
) -> dict[str, tuple[Feed, str]]:
    """Maps each input to its feed, and to the rule that paired them."""
    rules: dict[str, Callable[[Port, Feed], bool]] = {"": lambda port, feed: port.name == feed.name}
    if is_converted:
        rules["by name"] = lambda port, feed: plain_name(port.name) == plain_name(feed.name)
        rules["by shape"] = _could_take
    left, found = list(feeds), dict[str, tuple[Feed, str]]()
    for rule, matches in rules.items():
        for port in (port for port in ports if port.name not in found):
            if len(matching := [feed for feed in left if matches(port, feed)]) == 1:
                found[port.name] = matching[0], rule
                left = [feed for feed in left if feed is not matching[0]]
    unpaired = [port.name for port in ports if port.name not in found]
    return found | {name: (feed, "by position") for name, feed in zip(unpaired, left, strict=False)}


def shared_feeds(
    feeds: InputSet, ports: Sequence[Port], is_converted: bool = False
) -> dict[str, Feed]:
    """Maps one model's feeds to another model's inputs: by name first, and the rest by position.

    If the other model `is_converted` to another format, similar names and shapes count too, and
    the channel axis may be moved. An input for which no feed is left is missing from the result.
    """
    paired, shared = _pair(feeds, ports, is_converted), {}
    for port in (port for port in ports if port.name in paired):
        feed, rule = paired[port.name]
        notes = [f"'{feed.name}', {rule}"] if rule else []
        tensors = feed.tensors
        if not (feed.is_map and port.kind == "map"):
            tensors = tuple(_converted(tensor, port.dtype) for tensor in tensors)
        can_transpose = is_converted and len(tensors) == 1
        if can_transpose and (move := transposition(tensors[0].shape, port.shape or ())):
            tensors = (from_array(to_array(tensors[0]).transpose(move.axes)),)
            notes.append(f"transposed from {move.text}")
        shared[port.name] = replace(feed, name=port.name, tensors=tensors, pairing=", ".join(notes))
        check_fit(shared[port.name], port, advice="every side must take the same inputs")
    if ports and not shared:
        raise BenchmarkError("it needs inputs, and the other model takes none")
    return shared
