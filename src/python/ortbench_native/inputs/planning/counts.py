"""Fits small integer inputs, such as lengths and grids, to the axes that they must match.

Their values are constant-folded through the graph, so it does not matter which operators lie
between the input and the axis.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.dtypes import DTYPES
from ...core.tensors import Array, Port, Shape, from_array, numpy_dtype, to_array
from ...models.graph import Graph
from .choices import Choice
from .facts import Facts, Inference
from .folding import FOLDS
from .size_rules import Rule, rules_of, sizes_that_close_a_gap
from .tracing import MOST_TRACKED

_SIZED_BY_VALUES = {"Range": 1, "ConstantOfShape": 0}  # operator -> the input that sets its size
_MAX_TRIES = 24


def count_inputs(ports: Sequence[Port], graph: Graph) -> list[Port]:
    """Returns the integer inputs whose values become the size of some tensor."""
    found = []
    for port in ports:
        is_integer = port.dtype in ("int32", "int64") and port.kind == "tensor"
        pending = (
            [port.name]
            if is_integer
            and math.prod(n for n in port.shape or () if isinstance(n, int)) <= MOST_TRACKED
            else []
        )
        for name in pending:
            readers = graph.consumers.get(name, ())
            if any(_SIZED_BY_VALUES.get(node.op) == position for node, position in readers):
                found.append(port)
                break
            if len(pending) < 64:
                pending += (out for node, _ in readers if node.op in FOLDS for out in node.outputs)
    return found


def decided_by_values(blind: Facts, seeing: Facts) -> Iterator[Rule]:
    """Yields the size rules that have an operand which depends on the inputs' values.

    `blind` is inferred from the shapes alone, and `seeing` from the shapes and the values.
    """
    for node in seeing.graph.nodes:
        for before, after in zip(rules_of(node, blind), rules_of(node, seeing), strict=False):
            pairs = zip(before[1:], after[1:], strict=True)
            if any(isinstance(new, int) and not isinstance(old, int) for old, new in pairs):
                yield after


def _violations(without_values: Facts, with_values: Facts) -> list[Rule]:
    """Returns the size rules that the inputs' values violate.

    A count of 1 that only passes by broadcasting is a violation too, since it would skip the work.
    """
    violations = []
    for node in with_values.graph.nodes:
        for before, after in zip(
            rules_of(node, without_values), rules_of(node, with_values), strict=False
        ):
            by_value = [new for old, new in zip(before[1:], after[1:], strict=True) if old != new]
            is_uneven = (
                after.relation == "broadcast" and after.left != after.right and 1 in by_value
            )
            if by_value and (after.holds() is False or (is_uneven and after.holds())):
                violations.append(after)
    return violations


def _grids(product: int, count: int) -> Iterator[list[int]]:
    """Yields a grid with this product: leading ones, then two sides as nearly equal as possible."""
    side = next(n for n in range(math.isqrt(product), 0, -1) if product % n == 0)
    if count > 1:
        yield [*[1] * (count - 2), side, product // side]


def fitted(
    port: Port,
    usual: Choice,
    inference: Inference,
    shapes: Mapping[str, Shape],
    lengths: Sequence[int],
) -> Choice | None:
    """Returns values for a count input that satisfy the size rules.

    Returns None if the `usual` choice already satisfies them, or if nothing better is found.
    """
    shape, without_values = shapes[port.name], inference.facts(shapes)
    if not 0 < math.prod(shape) <= MOST_TRACKED:
        return None

    def violations_of(values: Array) -> list[Rule]:
        return _violations(without_values, inference.facts(shapes, values={port.name: values}))

    first = to_array(usual.tensor)
    if not (violations := violations_of(first)):
        return None
    sides = [side for rule in violations for side in rule[1:] if isinstance(side, int) and side > 1]
    gaps = (
        value
        for _, left, right in violations
        if isinstance(left, int) and isinstance(right, int)
        for value in sizes_that_close_a_gap(int(first.max()), left, right)
    )
    totals = list(dict.fromkeys([*lengths, *sides]))
    grids = (grid for total in totals for grid in _grids(total, shape[-1] if shape else 1))
    candidates: Iterator[int | list[int]] = itertools.chain(lengths, grids, gaps, sides)
    for candidate in itertools.islice(candidates, _MAX_TRIES):
        if np.max(candidate) <= DTYPES[port.dtype].limits[1]:
            values = np.broadcast_to(np.array(candidate, numpy_dtype(port.dtype)), shape).copy()
            if not violations_of(values):
                return Choice(from_array(values), "a count that must match an axis, so all of it")
    return None
