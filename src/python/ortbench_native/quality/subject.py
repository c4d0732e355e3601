"""What is known about the baseline's model, and the user's choice of loss."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.tensors import Array, Port

NAMED_LOSSES = ("top1", "cosine", "boxes", "kl", "equal", "error")


class Scorer(NamedTuple):
    """The user's scoring function, which takes one sample's outputs and labels."""

    name: str
    function: Callable[[dict[str, Array], dict[str, Any]], Any]
    digest: str = ""  # the hash of its file


Measure = str | Scorer | None  # None leaves the choice to each output's kind


class Head(NamedTuple):
    """The last operator that computes an output, ignoring those that only reshape or rescale it."""

    operator: str
    is_rearranged: bool  # its axes were moved afterwards


class Subject(NamedTuple):
    inputs: Sequence[Port] = ()
    outputs: Sequence[Port] = ()
    heads: Mapping[str, Head] = {}  # by output; empty where the graph was not read
    operators: frozenset[str] = frozenset()
    vocabulary: int | None = None  # the vocabulary's size, if the model takes tokens
    # The name of the token input, if the model predicts the next token.
    next_token_input: str | None = None
    # Outputs that do not count towards the loss, since only the model itself reads them, such as a
    # KV cache.
    uncounted: frozenset[str] = frozenset()
    is_on_data: bool = True

    def axes_of(self, name: str) -> tuple[int | str, ...]:
        """Returns the declared axes of the named input or output, or () if they are unknown."""
        ports = (*self.outputs, *self.inputs)
        return next((port.shape or () for port in ports if port.name == name), ())
