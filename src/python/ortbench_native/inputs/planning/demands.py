"""Describes the constraints that an operator puts on the values of one of its inputs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.dtypes import DType
from ...models.graph import Node
from .facts import Facts
from .tracing import Flow

Wish = float | Sequence[float]  # a preferred value for all elements, or one for each

# Priorities of demands, lowest first. An input's name is only a hint, but it is more reliable than
# a guess that the input is a mask.
GUESS, NAME, GRAPH, EXACT = range(4)


class Demand(NamedTuple):
    reason: str
    wishes: Sequence[Wish] = ()  # preferred values, best first
    low: float = -math.inf
    high: float = math.inf
    strength: int = GRAPH
    spread: bool = False  # an index, to be drawn from its whole range
    mask: bool = False
    direct: bool = False  # the preferred value is for the model's input, before any scale or offset
    # The preferred value is only a default, and it affects the amount of work.
    guessed: bool = False
    usual: tuple[float, float] | None = None  # the range of real values, where it is not -1 to 1
    counts_up: bool = False  # the values are position ids: 0, 1, 2 and so on


class Use(NamedTuple):
    """A place where a node consumes values that come from a model input."""

    node: Node
    position: int
    flow: Flow
    facts: Facts
    dtype: DType
    lengths: Sequence[int]  # the sizes of the model's sequence axes

    def sizes(self, position: int = 0) -> list[int] | None:
        return self.facts.sizes(self.node.input(position))

    def size(self, position: int, axis: int) -> int | None:
        dim = self.facts.dim(self.node.input(position), axis)
        return dim if isinstance(dim, int) else None

    def rank(self, position: int = 0) -> int:
        return len(self.facts.shape(self.node.input(position)) or ())

    def scalar(self, position: int) -> float | None:
        return self.facts.scalar(self.node.inputs[position])

    @property
    def other_operand(self) -> str:
        return self.node.inputs[1 - self.position]

    @property
    def elements(self) -> int:
        return self.facts.count(self.flow.name) or 1

    @property
    def declared_output(self) -> list[int] | None:
        return self.facts.declared_sizes(self.node.outputs[0])


DemandRule = Callable[[Use], Demand | None]
RuleTable = dict[tuple[str, int], DemandRule]


def always(
    reason: str, *wishes: Wish, low: float = -math.inf, high: float = math.inf
) -> DemandRule:
    return lambda use: Demand(f"{reason} of {use.node.op}", wishes, low, high)


def table(*rows: tuple[str, Sequence[int], DemandRule]) -> RuleTable:
    """Builds a rule table from rows of space-separated operators, input positions and a rule."""
    return {
        (op, position): rule
        for ops, positions, rule in rows
        for op in ops.split()
        for position in positions
    }
