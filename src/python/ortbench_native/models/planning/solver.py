"""Changes the sizes that are free until no operator's rule is broken."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..graph import Node
from .axes import BATCH, Axes, Size
from .facts import Facts, Inference
from .size_rules import Rule, rules_of

# Counted in nodes evaluated, not in seconds, so that every machine finds the same sizes.
_EFFORT = 150_000


class _Breach(NamedTuple):
    node: Node
    position: int
    rule: Rule


def sizes_that_close_a_gap(size: int, left: int, right: int) -> list[int]:
    """New sizes for an axis on which one of two unequal numbers may depend."""
    found = [size + right - left, size + left - right]
    for ratio in (right / left, left / right) if left > 0 and right > 0 else ():
        found += [round(size * ratio), round(size * math.sqrt(ratio))]
    direct = [right] if size == left else [left] if size == right else []
    return [value for value in dict.fromkeys(direct + found) if 0 < value != size]


def _sizes_near(size: int) -> list[int]:
    """Multiples of 32 and of 8 come first."""
    found: list[int] = []
    for step, limit in ((32, 1024), (8, 512), (1, 320)):
        found += sorted(range(step, limit + 1, step), key=lambda value: (abs(value - size), -value))
    return list(dict.fromkeys([*found[:32], 2048, 4096, 16000, *found]))


class Solver:
    def __init__(self, axes: Axes, inference: Inference, pinned: Mapping[str, Size]) -> None:
        self._axes, self._inference, self._pinned = axes, inference, pinned
        self._abandoned: set[int] = set()
        self._effort = _EFFORT

    def solve(self, sizes: dict[str, Size]) -> tuple[dict[str, Size], Facts]:
        """What cannot be mended is left for ONNX Runtime to judge."""
        facts = self._inference.facts(self._axes.shapes(sizes))
        while self._axes.names and self._effort > 0 and (breach := self._first_breach(facts)):
            if mended := self._mend(breach, sizes):
                sizes = mended
                facts = self._inference.facts(self._axes.shapes(sizes))
                self._effort -= len(facts.graph.nodes)
            else:
                self._abandoned.add(breach.node.index)
        return sizes, facts

    def _first_breach(self, facts: Facts, upto: int | None = None) -> _Breach | None:
        for node in facts.graph.nodes[:upto]:
            if node.index not in self._abandoned:
                for position, rule in enumerate(rules_of(node, facts)):
                    if rule.holds() is False:
                        return _Breach(node, position, rule)
        return None

    def _mend(self, breach: _Breach, sizes: dict[str, Size]) -> dict[str, Size] | None:
        node, position, _ = breach
        for group, value in self._moves(breach, sizes):
            if self._effort <= 0:
                break
            self._effort -= node.index + 20
            trial = sizes | dict.fromkeys(group, Size(value, f"fitted to {node.op}"))
            facts = self._inference.facts(self._axes.shapes(trial), node.index)
            rules = rules_of(node, facts)[: position + 1]
            mended = len(rules) > position and rules[position].holds()
            # Broadcasting accepts a size of 1, which would mend the rule by skipping the work.
            if mended and rules[position].relation == "broadcast":
                mended = rules[position].left == rules[position].right
            mended = mended and all(rule.holds() is not False for rule in rules)
            if mended and not self._first_breach(facts, node.index):
                return trial
        return None

    def _moves(self, breach: _Breach, sizes: dict[str, Size]) -> Iterator[tuple[list[str], int]]:
        left, right = breach.rule.left, breach.rule.right
        assert isinstance(left, int) and isinstance(right, int)
        sources = self._inference.graph.ancestors([breach.node])
        inputs = [name for name in self._axes.layout if name in sources]
        free = [axis for axis in self._axes.leaders_of(*inputs) if axis not in self._pinned]
        batch = [axis for axis in free if sizes[axis] == BATCH]
        others = [axis for axis in free if sizes[axis] != BATCH]
        # Image sides move together, as do a cache's length and the new tokens.
        distinct = dict.fromkeys(sizes[axis] for axis in others)
        alike = [[axis for axis in others if sizes[axis] == size] for size in distinct]
        together = [group for group in alike if len(group) > 1]
        others.sort(key=lambda axis: sizes[axis].value not in (left, right))
        alone = [[axis] for axis in others]
        for group in (*together, *alone, *([axis] for axis in batch)):
            size = sizes[group[0]].value
            values = sizes_that_close_a_gap(size, left, right)
            if breach.rule.relation == "divides" and left > 0:
                values = [max(1, round(size / left)) * left]
            for value in values:
                if value > 1 or value in (left, right):
                    yield group, value
        for group in (*together, *alone):
            yield from ((group, value) for value in _sizes_near(sizes[group[0]].value))
