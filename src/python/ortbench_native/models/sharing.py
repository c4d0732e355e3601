"""Checks that inputs fit a model, and gives one model's inputs to another."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import Feed, InputSet, Port, Tensor, from_array, numpy_dtype, to_array
from ..core.text import axes_text


def check_fit(feed: Feed, port: Port, advice: str = "convert it") -> None:
    for tensor in () if feed.is_map and port.kind == "map" else feed.tensors:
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
    """The same values in another width, as between a model and its half-precision copy."""
    if dtype not in DTYPES:
        return tensor
    families = {DTYPES[name].family.removeprefix("u") for name in (tensor.dtype, dtype)}
    if tensor.dtype == dtype or len(families) > 1:
        return tensor
    if tensor.bounds:
        return replace(tensor, dtype=dtype)
    return from_array(to_array(tensor).astype(numpy_dtype(dtype)))


def shared_feeds(feeds: InputSet, ports: Sequence[Port]) -> dict[str, Feed]:
    """Matches by name, and what is left by position. Inputs that only `ports` has stay open."""
    by_name, wanted = {feed.name: feed for feed in feeds}, {port.name for port in ports}
    spare = [feed for feed in feeds if feed.name not in wanted]
    shared = {}
    for port in ports:
        feed = by_name.get(port.name) or (spare.pop(0) if spare else None)
        if feed and feed.is_map and port.kind == "map":
            shared[port.name] = replace(feed, name=port.name)
        elif feed:
            tensors = tuple(_converted(tensor, port.dtype) for tensor in feed.tensors)
            shared[port.name] = replace(feed, name=port.name, tensors=tensors)
            check_fit(shared[port.name], port, advice="every side must take the same inputs")
    if ports and not shared:
        raise BenchmarkError("it needs inputs, and the other model takes none")
    return shared
