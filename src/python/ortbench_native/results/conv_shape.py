"""The shape of one convolution, with the field names that the MLAS benchmark uses."""

import math
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..core.errors import UsageError

Sizes = tuple[int, ...]
SCALARS, LISTS = ("N", "G", "Cpg", "Fpg"), ("I", "K", "P", "S", "D")
_DEFAULTS = {"N": 1, "G": 1, "P": 0, "S": 1, "D": 1}
_MAX_ELEMENTS = 500_000_000  # per tensor, because a model file holds at most 2 GB


class ConvShape(Struct, frozen=True):
    batch: int
    groups: int
    channels: int  # input channels per group
    filters: int  # output channels per group
    input: Sizes
    kernel: Sizes
    pads: Sizes  # all starts, then all ends
    strides: Sizes
    dilations: Sizes

    def fields(self) -> dict[str, Sizes]:
        scalars = (len(self.input), self.batch, self.groups, self.channels, self.filters)
        lists = (self.input, self.kernel, self.pads, self.strides, self.dilations)
        values = (*((scalar,) for scalar in scalars), *lists)
        return dict(zip(("Rank", *SCALARS, *LISTS), values, strict=True))

    @property
    def name(self) -> str:
        return "/".join(
            f"{key}:{'/'.join(map(str, sizes))}" for key, sizes in self.fields().items()
        )

    @property
    def input_shape(self) -> Sizes:
        return (self.batch, self.groups * self.channels, *self.input)

    @property
    def weight_shape(self) -> Sizes:
        return (self.groups * self.filters, self.channels, *self.kernel)

    def extents(self, axis: int) -> tuple[int, int]:
        """Returns the sizes of the padded input and of the dilated kernel along an axis."""
        padded = self.input[axis] + sum(self.pads[axis :: len(self.input)])
        return padded, self.dilations[axis] * (self.kernel[axis] - 1) + 1

    @property
    def output_shape(self) -> Sizes:
        axes = ((*self.extents(axis), stride) for axis, stride in enumerate(self.strides))
        sizes = (
            (padded_size - kernel_span) // stride + 1 for padded_size, kernel_span, stride in axes
        )
        return (self.batch, self.groups * self.filters, *sizes)

    @property
    def terms(self) -> int:
        """The number of products that are summed for one output element."""
        return self.channels * math.prod(self.kernel)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.output_shape) * self.terms

    @property
    def flops_per_byte(self) -> float:
        """The arithmetic intensity, if each float32 input, weight and output is moved once."""
        tensors = (self.input_shape, self.weight_shape, self.output_shape)
        return self.flops / (4 * sum(map(math.prod, tensors)))


class ConvRow(Struct, frozen=True):
    table: str
    row: int  # numbered from 1
    shape: ConvShape
    count: int | None = None  # how often it occurs in its model
    name: str = ""

    @property
    def label(self) -> str:
        return f"{self.table} {self.row}"


def checked_shape(given: Mapping[str, Sequence[int]]) -> ConvShape:
    """Validates the fields and builds a shape. A single size is repeated for every axis.

    Each error message starts with the name of the invalid field.
    """
    fields = {key: (value,) for key, value in _DEFAULTS.items()}
    values: dict[str, Sizes] = {**fields, **{key: tuple(sizes) for key, sizes in given.items()}}
    for key in ("Rank", *SCALARS, *LISTS):
        sizes, least = values.get(key, (1,) if key == "Rank" else ()), int(key != "P")
        if not sizes:
            raise UsageError(f"{key} is missing; give it")
        if min(sizes) < least or max(sizes) > _MAX_ELEMENTS:
            wrong = min(sizes) if min(sizes) < least else max(sizes)
            raise UsageError(f"{key} is {wrong}; give from {least} to {_MAX_ELEMENTS:,}")
        if key not in LISTS and len(sizes) > 1:
            raise UsageError(f"{key} has {len(sizes)} numbers; give one")
    widest = max("IK", key=lambda key: len(values[key]))
    rank = values.get("Rank", (len(values[widest]),))[0]
    if rank > 3:
        raise UsageError(f"{'Rank' if 'Rank' in values else widest} gives {rank} axes; give 1 to 3")
    for key in LISTS:
        wanted = 2 * rank if key == "P" else rank
        if len(values[key]) not in (1, rank, wanted):
            counts = " or ".join(map(str, sorted({1, rank, wanted})))
            raise UsageError(f"{key} has {len(values[key])} sizes at rank {rank}; give {counts}")
        values[key] *= wanted // len(values[key])
    (batch,), (groups,), (channels,), (filters,) = (values[key] for key in SCALARS)
    shape = ConvShape(batch, groups, channels, filters, *(values[key] for key in LISTS))
    _check_sizes(shape)
    return shape


def _check_sizes(shape: ConvShape) -> None:
    for axis in range(len(shape.input)):
        padded, span = shape.extents(axis)
        if span > padded:
            raise UsageError(
                f"K spans {span} on axis {axis + 1}, but I with its pads is only {padded}; "
                "lower K or D, or raise I or P"
            )
    for fields, what, sizes in (
        ("Cpg, Fpg, G and K", "weights", shape.weight_shape),
        ("N, G, Cpg and I", "input elements", shape.input_shape),
        ("N, G, Fpg, I and P", "output elements", shape.output_shape),
    ):
        if math.prod(sizes) > _MAX_ELEMENTS:
            raise UsageError(
                f"{fields} make {math.prod(sizes):,} {what}, and the limit is "
                f"{_MAX_ELEMENTS:,}; lower one"
            )


def shape_named(name: str) -> ConvShape:
    """The inverse of `ConvShape.name`."""
    fields = re.findall(r"(\w+):([\d/]+)", name)
    return checked_shape({key: list(map(int, text.strip("/").split("/"))) for key, text in fields})
