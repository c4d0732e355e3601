"""Follows an input's values through the graph, to the operators that constrain them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from ...core.tensors import Array
from ...models.graph import Node
from ...models.operators import VALUE_PRESERVING
from .facts import Facts
from .folding import LARGEST, MOVES, fold

MOST_TRACKED = 16
NOT_OURS = -1


class Flow(NamedTuple):
    """A value that holds `scale * input + offset`, for some offset from `least` to `most`."""

    name: str
    slots: Array | None  # for a small input, which of its elements is at each position
    ordered: bool = True  # if not, the slots only list the elements that are present
    scale: float = 1
    least: float = 0
    most: float = 0
    share: float = 1  # its fraction of an index range, if it is added to other inputs
    binary: bool = False  # it was converted to booleans, so only the rules for masks apply

    def scaled(self, factor: float) -> Flow:
        least, most = sorted((self.least * factor, self.most * factor))
        return self._replace(scale=self.scale * factor, least=least, most=most)

    def shifted(self, least: float, most: float) -> Flow:
        return self._replace(least=self.least + least, most=self.most + most)

    def negated(self) -> Flow:
        return self.scaled(-1).shifted(1, 1)

    def input_bounds(self, low: float, high: float) -> tuple[float, float]:
        high = high * self.share if math.isfinite(high) and high > 0 else high
        ends = (low - self.least) / self.scale, (high - self.most) / self.scale
        return ends if self.scale > 0 else ends[::-1]

    def input_value(self, value: float) -> float:
        return (value - self.least) / self.scale


def uses(
    name: str, integral: bool, facts: Facts, most: int = MOST_TRACKED
) -> Iterator[tuple[Flow, Node, int]]:
    """Yields the nodes that the input reaches, nearest first, with the operand's position."""
    sizes = facts.sizes(name)
    slots = None
    if sizes is not None and math.prod(sizes) <= most:
        slots = np.arange(math.prod(sizes)).reshape(sizes)
    pending, visits = deque([Flow(name, slots)]), dict[str, int]()
    while pending:
        flow = pending.popleft()
        if not pending:  # otherwise a jump would change which node is nearest
            flow = _at_last_join(flow, facts)
        for node, position in facts.graph.consumers.get(flow.name, ()):
            yield flow, node, position
            for onward in _step(flow, node, position, integral, facts):
                # Several elements of a small input can meet again in one Concat.
                visits[onward.name] = visits.get(onward.name, 0) + 1
                usable = onward.scale and all(map(math.isfinite, onward[3:6]))
                if usable and visits[onward.name] <= (1 if slots is None else MOST_TRACKED):
                    pending.append(onward)


def _at_last_join(flow: Flow, facts: Facts) -> Flow:
    """Skips to the last node in a chain of Min, Max or Concat nodes.

    These operators have no rules. The result is cached, or every input would walk the whole chain.
    """
    passed = []
    while (place := (flow.name, flow.ordered)) not in facts.last_joins:
        consumers = facts.graph.consumers.get(flow.name, ())
        joins = ("Min", "Max") if flow.ordered else ("Min", "Max", "Concat")
        if len(consumers) != 1 or consumers[0][0].op not in joins:
            break
        passed.append(place)
        flow = _step(flow, *consumers[0], False, facts)[0]
    name, ordered = facts.last_joins.get(place, passed[-1] if passed else place)
    facts.last_joins |= dict.fromkeys(passed, (name, ordered))
    return flow._replace(name=name, ordered=ordered)


def _step(flow: Flow, node: Node, position: int, integral: bool, facts: Facts) -> list[Flow]:
    if not node.outputs:
        return []
    if node.op in MOVES and (position == 0 or node.op == "Concat"):
        return _moved(flow, node, position, facts)
    onward = flow._replace(name=node.outputs[0])
    if facts.shape(onward.name) != facts.shape(flow.name) and facts.count(onward.name) != 1:
        onward = onward._replace(ordered=False)
    if node.op == "Cast" and node.attribute("to") == TensorProto.BOOL:
        return [onward._replace(binary=True)]
    is_carried = node.op in VALUE_PRESERVING if position == 0 else node.op == "Where" and integral
    if is_carried or node.op in ("Min", "Max", "And", "Or"):
        return [onward]
    if node.op in ("Neg", "Not"):
        return [onward.scaled(-1) if node.op == "Neg" else onward.negated()]
    if len(node.inputs) == 2 and (changed := _arithmetic(onward, node, position, integral, facts)):
        return [changed]
    return []


def _arithmetic(flow: Flow, node: Node, position: int, integral: bool, facts: Facts) -> Flow | None:
    other = node.inputs[1 - position]
    span, number = facts.span(other), facts.scalar(other)
    if node.op == "Add" and span:
        return flow.shifted(*span)
    if node.op == "Sub" and span:
        return flow.scaled(-1).shifted(*span) if position else flow.shifted(-span[1], -span[0])
    if node.op == "Add" and integral and flow.share > 1 / 8 and abs(flow.scale) < 1e3:
        return flow._replace(share=flow.share / 2)
    if node.op == "Mul" and span and (number is not None or span[0] > 0):
        return flow.scaled(span[1])
    if node.op == "Div" and position == 0 and span and (number or span[0] > 0):
        return flow.scaled(1 / span[0])
    if node.op == "Equal" and number in (0, 1):
        return (flow if number else flow.negated())._replace(binary=True)
    if node.op in ("Greater", "Less") and number is not None and 0 <= number <= 1:
        rising = (node.op == "Greater") == (position == 0)
        return (flow if rising else flow.negated())._replace(binary=True)
    return None


def _moved(flow: Flow, node: Node, position: int, facts: Facts) -> list[Flow]:
    if flow.slots is not None and flow.ordered:
        operands = _operands(node, position, flow.slots, facts)
        if operands and (results := fold(node, operands)):
            pairs = zip(node.outputs, results, strict=False)
            return [
                flow._replace(name=name, slots=slots)
                for name, slots in pairs
                if (slots != NOT_OURS).any()
            ]
    return [flow._replace(name=name, ordered=False) for name in node.outputs]


def _operands(node: Node, position: int, slots: Array, facts: Facts) -> list[Array | None]:
    """Returns the operands with `slots` at `position`, or [] if one is unknown or too large."""
    operands: list[Array | None] = []
    elements = 0
    for index, name in enumerate(node.inputs):
        operand = slots if index == position else facts.values.get(name)
        if node.op == "Concat" and index != position:
            sizes = facts.sizes(name)
            operand = None if sizes is None or math.prod(sizes) > 64 else np.full(sizes, NOT_OURS)
            elements += 0 if operand is None else operand.size
        if (name and operand is None) or elements > LARGEST:
            return []
        operands.append(operand)
    return operands
