"""What an operator asks of the values of one of its inputs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.dtypes import DType
from ..graph import Node
from .facts import Facts
from .tracing import Flow

Wish = float | Sequence[float]  # one value throughout, or one for each position

# Whose wish wins. A name is only a hint, but a better one than a guess at a mask.
GUESS, NAME, GRAPH, EXACT = range(4)


class Demand(NamedTuple):
    reason: str
    wishes: Sequence[Wish] = ()  # best first
    low: float = -math.inf
    high: float = math.inf
    strength: int = GRAPH
    spread: bool = False  # an index, to be drawn from its whole range
    mask: bool = False
    direct: bool = False  # the wish is for the input itself, whatever was done to it since
    guessed: bool = False  # the wish sets an amount of work, and is only a default
    usual: tuple[float, float] | None = None  # the range of real values, where it is not -1 to 1
    counts_up: bool = False  # they are positions


class Use(NamedTuple):
    """An input's values arriving at a node."""

    node: Node
    position: int
    flow: Flow
    facts: Facts
    dtype: DType
    lengths: Sequence[int]  # of the model's sequence axes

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
    """Each row is operator names, the positions of their inputs, and the rule for those."""
    return {
        (op, position): rule
        for ops, positions, rule in rows
        for op in ops.split()
        for position in positions
    }
