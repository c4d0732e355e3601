"""Checks that inputs fit a model, and gives one model's inputs to another."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import Feed, InputSet, Port, Tensor, from_array, numpy_dtype, to_array
from ..core.text import axes_text


def check_fit(feed: Feed, port: Port, advice: str = "convert it") -> None:
    if feed.is_map and port.kind == "map":
        return
    for tensor in feed.tensors:
        declared = tensor.shape if port.shape is None else port.shape
        fits = len(declared) == len(tensor.shape) and all(
            isinstance(axis, str) or axis == size
            for axis, size in zip(declared, tensor.shape, strict=True)
        )
        if tensor.dtype != port.dtype or not fits:
            raise BenchmarkError(
                f"input '{port.name}' should be {port.dtype} {axes_text(declared)}, but is "
                f"{tensor.dtype} {axes_text(tensor.shape)}; {advice}"
            )


def _converted(tensor: Tensor, dtype: str) -> Tensor:
    """Converts a tensor to another width of the same kind of type, such as float32 to float16.

    This lets a model share inputs with its half-precision copy. A tensor of another kind of type is
    returned unchanged.
    """
    if dtype not in DTYPES:
        return tensor
    families = {DTYPES[name].family.removeprefix("u") for name in (tensor.dtype, dtype)}
    if tensor.dtype == dtype or len(families) > 1:
        return tensor
    if tensor.bounds:
        return replace(tensor, dtype=dtype)
    return from_array(to_array(tensor).astype(numpy_dtype(dtype)))


def shared_feeds(feeds: InputSet, ports: Sequence[Port]) -> dict[str, Feed]:
    """Maps one model's feeds to another model's inputs: by name first, and the rest by position.

    An input for which no feed is left is missing from the result.
    """
    by_name, wanted = {feed.name: feed for feed in feeds}, {port.name for port in ports}
    unmatched = [feed for feed in feeds if feed.name not in wanted]
    shared = {}
    for port in ports:
        feed = by_name.get(port.name) or (unmatched.pop(0) if unmatched else None)
        if feed and feed.is_map and port.kind == "map":
            shared[port.name] = replace(feed, name=port.name)
        elif feed:
            tensors = tuple(_converted(tensor, port.dtype) for tensor in feed.tensors)
            shared[port.name] = replace(feed, name=port.name, tensors=tensors)
            check_fit(shared[port.name], port, advice="every side must take the same inputs")
    if ports and not shared:
        raise BenchmarkError("it needs inputs, and the other model takes none")
    return shared
