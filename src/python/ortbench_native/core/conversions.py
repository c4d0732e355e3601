"""What converters between model formats do to the names and layouts of inputs and outputs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_SPATIAL_AXES = {3: "W", 4: "HW", 5: "DHW"}  # by a tensor's rank


class Transposition(NamedTuple):
    axes: tuple[int, ...]
    text: str  # such as "NCHW to NHWC"


def plain_name(name: str) -> str:
    """Strips what converters change in a name, so that serving_default_Input.1:0 is input1."""
    return re.sub(r"^serving_default_|:0$|[\W_]", "", name).lower()


def fits(shape: Sequence[int], declared: Sequence[int | str]) -> bool:
    """Returns whether a shape is the declared one, in which a dynamic axis is a name."""
    return len(declared) == len(shape) and all(
        isinstance(axis, str) or axis == size for axis, size in zip(declared, shape, strict=True)
    )


def transposition(shape: Sequence[int], declared: Sequence[int | str]) -> Transposition | None:
    """Returns the move of the channel axis that makes a shape fit, if it does not fit as it is."""
    if fits(shape, declared) or (rank := len(shape)) not in _SPATIAL_AXES:
        return None
    first, last = f"NC{_SPATIAL_AXES[rank]}", f"N{_SPATIAL_AXES[rank]}C"
    moves = (
        Transposition((0, *range(2, rank), 1), f"{first} to {last}"),
        Transposition((0, rank - 1, *range(1, rank - 1)), f"{last} to {first}"),
    )
    return next((each for each in moves if fits([shape[n] for n in each.axes], declared)), None)
