"""Adjusts the free axis sizes until every operator's size rules are satisfied."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...models.graph import Node
from .axes import Axes
from .facts import Facts, Inference
from .roles import BATCH, Size
from .size_rules import Rule, declared_rules, rules_of, sizes_that_close_a_gap

# The budget counts evaluated nodes, not seconds, so that every machine finds the same sizes.
_NODE_BUDGET = 150_000
_MIN_TRACED_SIDE = 64


class _Violation(NamedTuple):
    node: Node
    position: int
    rule: Rule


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
        self._budget = _NODE_BUDGET

    def solve(self, sizes: dict[str, Size]) -> tuple[dict[str, Size], Facts]:
        """Returns the adjusted sizes. Violations that it cannot fix are left to ONNX Runtime."""
        defaults, facts = sizes, self._inference.facts(self._axes.shapes(sizes))
        while self._axes.names and self._budget > 0 and (violation := self._first_violation(facts)):
            if repaired := self._repair(violation, sizes):
                sizes = repaired
                facts = self._inference.facts(self._axes.shapes(sizes))
                self._budget -= len(facts.graph.nodes)
            else:
                self._abandoned.add(violation.node.index)
        restored = self._restore_defaults(sizes, defaults)
        return (sizes, facts) if restored == sizes else (restored, self._facts(restored))

    def _facts(self, sizes: Mapping[str, Size], upto: int | None = None) -> Facts:
        return self._inference.facts(self._axes.shapes(sizes), upto)

    def _restore_defaults(
        self, sizes: dict[str, Size], defaults: dict[str, Size]
    ) -> dict[str, Size]:
        """Restores the default size of each axis that was reduced needlessly.

        Axes are changed in groups, but a rule may constrain only one, such as a text line's height.
        """
        shrunk = [axis for axis in defaults if sizes[axis].value < defaults[axis].value]
        if 1 < len(shrunk) <= 4:
            for axis in reversed(shrunk):
                trial = sizes | {axis: defaults[axis]}
                if not self._first_violation(self._facts(trial)):
                    sizes = trial
        return sizes

    def fit_declared_outputs(self, sizes: dict[str, Size], sides: list[str]) -> dict[str, Size]:
        """Returns sizes whose image sides produce the declared output shapes, if there are any.

        An export may have dynamic image sides, yet declare its outputs for one image size.
        """

        def unmet(trial: dict[str, Size]) -> list[Rule] | None:
            facts = self._facts(trial)
            rules = (rule for node in facts.graph.nodes for rule in declared_rules(node, facts))
            return (
                None if self._first_violation(facts) else [r for r in rules if r.holds() is False]
            )

        options: list[dict[str, int]] = [{}]
        for _, left, right in (unmet(sizes) or [])[:2]:
            assert isinstance(left, int) and isinstance(right, int)
            values = sizes_that_close_a_gap(sizes[sides[0]].value, left, right)
            together = [dict.fromkeys(sides, value) for value in values]
            apart = [{side: value} for side in sides for value in values]
            options = [*together, *(one | other for one in options for other in apart)]
            for option in options:
                trial = sizes | {
                    n: Size(v, "its outputs are declared for it") for n, v in option.items()
                }
                if len(option) == len(sides) and unmet(trial) == []:
                    return trial
            options = apart
        return sizes

    def _first_violation(self, facts: Facts, upto: int | None = None) -> _Violation | None:
        for node in facts.graph.nodes[:upto]:
            if node.index not in self._abandoned:
                for position, rule in enumerate(rules_of(node, facts)):
                    if rule.holds() is False:
                        return _Violation(node, position, rule)
        return None

    def _repair(self, violation: _Violation, sizes: dict[str, Size]) -> dict[str, Size] | None:
        node, position, _ = violation
        for move in itertools.chain(
            self._traced_sides(violation, sizes), self._moves(violation, sizes)
        ):
            if self._budget <= 0:
                break
            self._budget -= node.index + 20
            trial = sizes | move
            facts = self._inference.facts(self._axes.shapes(trial), node.index)
            rules = rules_of(node, facts)[: position + 1]
            is_fixed = len(rules) > position and rules[position].holds()
            # A size of 1 would satisfy a broadcast rule, but only by skipping the work.
            if is_fixed and rules[position].relation == "broadcast":
                is_fixed = rules[position].left == rules[position].right
            is_fixed = is_fixed and all(rule.holds() is not False for rule in rules)
            if is_fixed and not self._first_violation(facts, node.index):
                return trial
        return None

    def _traced_sides(
        self, violation: _Violation, sizes: dict[str, Size]
    ) -> Iterator[dict[str, Size]]:
        """Yields image sizes that are recovered from the constant target shape of a Reshape.

        An export by tracing may have stored the height and width there, divided by a stride.
        """
        node = violation.node
        target = self._inference.graph.constants.get(node.input(1))
        free = [axis for axis in sizes if axis not in self._pinned and sizes[axis].guessed]
        if node.op != "Reshape" or target is None or len(free) != 2:
            return
        data = self._facts(sizes, node.index).sizes(node.input(0)) or []
        strides = dict.fromkeys(max(round(sizes[free[0]].value / n), 1) for n in data[::-1] if n)
        for width, height in itertools.combinations(target.ravel().tolist()[::-1], 2):
            if width == height:
                continue
            for stride in strides:
                sides = height * stride, width * stride
                trial = {a: Size(n, "fixed in a Reshape") for a, n in zip(free, sides, strict=True)}
                if min(sides) >= _MIN_TRACED_SIDE and max(sides) <= 8 * min(sides):
                    rules = rules_of(node, self._facts(sizes | trial, node.index))
                    if rules and rules[0].left == rules[0].right:
                        yield trial

    def _moves(self, violation: _Violation, sizes: dict[str, Size]) -> Iterator[dict[str, Size]]:
        left, right = violation.rule.left, violation.rule.right
        assert isinstance(left, int) and isinstance(right, int)
        sources, reason = (
            self._inference.graph.ancestors([violation.node]),
            f"fitted to {violation.node.op}",
        )
        inputs = [name for name in self._axes.layout if name in sources]
        free = [axis for axis in self._axes.leaders_of(*inputs) if axis not in self._pinned]
        batch = [axis for axis in free if sizes[axis] == BATCH]
        others = [axis for axis in free if sizes[axis] != BATCH]
        # Axes with the same default change together, such as an image's sides, or a cache's length
        # and the number of new tokens.
        distinct = dict.fromkeys(sizes[axis] for axis in others)
        alike = [[axis for axis in others if sizes[axis] == size] for size in distinct]
        together = [group for group in alike if len(group) > 1]
        others.sort(key=lambda axis: sizes[axis].value not in (left, right))
        alone = [[axis] for axis in others]
        for group in (*together, *alone, *([axis] for axis in batch)):
            size = sizes[group[0]].value
            values = sizes_that_close_a_gap(size, left, right)
            if violation.rule.relation == "divides" and left > 0:
                is_huge = len(group) > 1 and left > 16 * size
                values = [] if is_huge else [max(1, round(size / left)) * left]
            # Only an equality determines a size. After any other rule, the size is still a guess.
            guessed = violation.rule.relation in ("at_most", "divides")
            for value in values:
                if value > 1 or value in (left, right):
                    yield dict.fromkeys(group, Size(value, reason, guessed))
        for group in (*together, *alone):
            for value in _sizes_near(sizes[group[0]].value):
                yield dict.fromkeys(group, Size(value, reason, guessed=True))
