"""What is known of the baseline's model, and of one call of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.tensors import Array, Port

NAMED_LOSSES = ("top1", "cosine", "boxes", "kl", "equal", "error")


class Scorer(NamedTuple):
    """The user's own measure. It takes one sample's outputs and labels."""

    name: str
    function: Callable[[dict[str, Array], dict[str, Any]], Any]
    digest: str = ""  # of its file


Measure = str | Scorer | None  # None leaves the choice to each output's kind


class Head(NamedTuple):
    """The last operator that does real work for an output."""

    operator: str
    is_rearranged: bool  # its axes were moved afterwards


class Subject(NamedTuple):
    inputs: Sequence[Port] = ()
    outputs: Sequence[Port] = ()
    heads: Mapping[str, Head] = {}  # by output; empty where the graph was not read
    operators: frozenset[str] = frozenset()
    vocabulary: int | None = None  # where it takes tokens
    next_token_input: str | None = None  # the tokens of a model that predicts each next one
    uncounted: frozenset[str] = frozenset()  # outputs that only the model itself reads again
    is_on_data: bool = True

    def axes_of(self, name: str) -> tuple[int | str, ...]:
        """As an input or output declares them."""
        ports = (*self.outputs, *self.inputs)
        return next((port.shape or () for port in ports if port.name == name), ())
