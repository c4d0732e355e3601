"""The constraints that each operator puts on the sizes of its inputs."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from ...models.graph import Node
from ...models.operators import BROADCASTS, CONVOLUTIONS, POOLS, PRODUCTS, RECURRENCES
from .expressions import operands_of
from .facts import UNFORESEEN, Dim, Facts
from .folding import integers

# This many operands are compared with all others; a Sum of 1,000 operands would have half a million
# pairs.
_FULLY_COMPARED = 32


class Rule(NamedTuple):
    relation: Literal["equal", "broadcast", "at_most", "divides"]
    left: Dim
    right: Dim

    def holds(self) -> bool | None:
        """Returns whether the rule is satisfied, or None if either size is unknown."""
        left, right = self.left, self.right
        if not isinstance(left, int) or not isinstance(right, int):
            return None
        if self.relation == "at_most":
            return left <= right
        if self.relation == "divides":
            return left > 0 and right > 0 and right % left == 0
        return left == right or (self.relation == "broadcast" and 1 in (left, right))


Rules = Iterator[Rule]


def sizes_that_close_a_gap(size: int, left: int, right: int) -> list[int]:
    """Returns new sizes for an axis that might make `left` and `right` equal.

    One of the two is assumed to depend on the axis, by an offset, a factor or a square.
    """
    found = [size + right - left, size + left - right]
    if left > 0 and right > 0:
        for ratio in (right / left, left / right):
            found += [round(size * ratio), round(size * math.sqrt(ratio))]
    direct = [right] if size == left else [left] if size == right else []
    return [value for value in dict.fromkeys(direct + found) if 0 < value != size]


def _constrains_others(dim: Dim) -> bool:
    return operands_of(dim) is None if isinstance(dim, str) else dim not in (1, None)


def _broadcast_rules(facts: Facts, names: tuple[str, ...], skip: int = 0) -> Rules:
    """Yields the broadcast rules for each pair of operands.

    After the first `_FULLY_COMPARED` operands, it skips those whose rules earlier pairs imply.
    """
    shapes = [(facts.shape(name) or ())[::-1][skip:] for name in names]
    compared: set[tuple[int, type]] = set()
    for index, one in enumerate(shapes):
        kinds = {(axis, type(dim)) for axis, dim in enumerate(one) if _constrains_others(dim)}
        if index < _FULLY_COMPARED or kinds - compared:
            for other in shapes[index + 1 :]:
                yield from (Rule("broadcast", *dims) for dims in zip(one, other, strict=False))
        compared |= kinds


def _product(node: Node, facts: Facts) -> Rules:
    left, right = node.inputs[0], node.input(PRODUCTS[node.op])
    inner = -2 if len(facts.shape(right) or ()) > 1 else -1
    yield Rule("equal", facts.dim(left, -1), facts.dim(right, inner))
    yield from _broadcast_rules(facts, (left, right), skip=2)


def _gemm(node: Node, facts: Facts) -> Rules:
    inner_a, inner_b = 1 - node.attribute("transA", 0), node.attribute("transB", 0)
    yield Rule("equal", facts.dim(node.inputs[0], inner_a), facts.dim(node.inputs[1], inner_b))
    yield Rule("broadcast", facts.dim(node.input(2), -1), facts.dim(node.inputs[1], 1 - inner_b))


def _window(node: Node, facts: Facts, kernel: list[int]) -> Rules:
    if node.attribute("auto_pad", b"").startswith(b"SAME"):
        return
    pads = node.attribute("pads") or [0] * 2 * len(kernel)
    dilations = node.attribute("dilations") or [1] * len(kernel)
    for axis, (size, dilation) in enumerate(zip(kernel, dilations, strict=False)):
        least = dilation * (size - 1) + 1 - sum(pads[axis :: len(kernel)])
        yield Rule("at_most", max(least, 1), facts.dim(node.inputs[0], 2 + axis))


def _convolution(node: Node, facts: Facts) -> Rules:
    weights = facts.sizes(node.input(CONVOLUTIONS[node.op]))
    if not weights or len(weights) < 3:
        return
    if node.op == "ConvTranspose":
        yield Rule("equal", facts.dim(node.inputs[0], 1), weights[0])
    else:
        yield Rule("equal", facts.dim(node.inputs[0], 1), weights[1] * node.attribute("group", 1))
        yield from _window(node, facts, weights[2:])


def _recurrence(node: Node, facts: Facts) -> Rules:
    x, batch_first = node.inputs[0], node.attribute("layout", 0)
    batch = facts.dim(x, 1 - batch_first)
    yield Rule("equal", facts.dim(x, 2), facts.dim(node.inputs[1], 2))
    yield Rule("equal", facts.dim(node.input(4), 0), batch)
    for state in (node.input(5), node.input(6)):
        yield Rule("equal", facts.dim(state, batch_first), facts.dim(node.inputs[1], 0))
        yield Rule("equal", facts.dim(state, 1 - batch_first), batch)
        yield Rule("equal", facts.dim(state, 2), facts.dim(node.inputs[2], 2))


def _concat(node: Node, facts: Facts) -> Rules:
    joined = node.attribute("axis", 0)
    for one, other in itertools.pairwise(node.inputs):
        rank = len(facts.shape(one) or ())
        for axis in range(rank):
            if axis != joined % rank:
                yield Rule("equal", facts.dim(one, axis), facts.dim(other, axis))


def _reshape(node: Node, facts: Facts) -> Rules:
    target, sizes = facts.values.get(node.input(1)), facts.sizes(node.inputs[0])
    if target is not None and sizes is not None and not node.attribute("allowzero", 0):
        copied = dict(enumerate(sizes))
        wanted = [size or copied.get(axis, 1) for axis, size in enumerate(target.ravel().tolist())]
        relation: Literal["divides", "equal"] = "divides" if -1 in wanted else "equal"
        if 0 not in sizes:
            yield Rule(relation, abs(math.prod(wanted)), math.prod(sizes))


def _gather(node: Node, facts: Facts) -> Rules:
    if span := facts.span(node.inputs[1]):
        rows = facts.dim(node.inputs[0], node.attribute("axis", 0))
        yield Rule("at_most", int(max(span[1] + 1, -span[0])), rows)


def _integer_list(node: Node, facts: Facts, position: int, name: str) -> list[int]:
    return integers(node, [facts.values.get(each) for each in node.inputs], position, name) or []


def _slice(node: Node, facts: Facts) -> Rules:
    """Requires a weight to be at least as long as its slice. Slice itself would silently clamp."""
    if node.inputs[0] in facts.graph.weights and node.input(2) not in facts.graph.weights:
        ends = _integer_list(node, facts, 2, "ends")
        for axis, end in zip(_integer_list(node, facts, 3, "axes") or itertools.count(), ends):  # noqa: B905
            if end < 1 << 30:
                yield Rule("at_most", end, facts.dim(node.inputs[0], axis))


def _split(node: Node, facts: Facts) -> Rules:
    whole = facts.dim(node.inputs[0], node.attribute("axis", 0))
    if sizes := _integer_list(node, facts, 1, "split"):
        yield Rule("equal", whole, sum(sizes))
    elif not node.input(1) and node.attribute("num_outputs") is None:
        yield Rule("divides", len(node.outputs), whole)


def _squeeze(node: Node, facts: Facts) -> Rules:
    for axis in _integer_list(node, facts, 1, "axes"):
        yield Rule("equal", facts.dim(node.inputs[0], axis), 1)


def _top_k(node: Node, facts: Facts) -> Rules:
    for k in _integer_list(node, facts, 1, "k"):
        yield Rule("at_most", k, facts.dim(node.inputs[0], node.attribute("axis", -1)))


def _expand(node: Node, facts: Facts) -> Rules:
    target = _integer_list(node, facts, 1, "shape")
    for axis in range(-len(target), 0):
        yield Rule("broadcast", facts.dim(node.inputs[0], axis), target[axis])


def _blocks(node: Node, facts: Facts) -> Rules:
    block = node.attribute("blocksize", 1)
    if node.op == "DepthToSpace":
        yield Rule("divides", block * block, facts.dim(node.inputs[0], 1))
    else:
        yield from (Rule("divides", block, facts.dim(node.inputs[0], axis)) for axis in (2, 3))


def _einsum(node: Node, facts: Facts) -> Rules:
    terms = node.attribute("equation", b"").decode().replace(" ", "").split("->")[0].split(",")
    seen: dict[str, Dim] = {}
    for name, term in zip(node.inputs, terms, strict=False):
        head, _, tail = term.partition("...")
        for axis, letter in (*enumerate(head), *enumerate(tail, -len(tail))):
            if letter in seen:
                yield Rule("equal", seen[letter], facts.dim(name, axis))
            seen.setdefault(letter, facts.dim(name, axis))


def _same_axis(axis: int, position: int, other_axis: int) -> Callable[[Node, Facts], Rules]:
    def rules(node: Node, facts: Facts) -> Rules:
        other = facts.dim(node.input(position), other_axis)
        yield Rule("equal", facts.dim(node.inputs[0], axis), other)

    return rules


_RULES: dict[str, Callable[[Node, Facts], Rules]] = {
    **dict.fromkeys(BROADCASTS, lambda node, facts: _broadcast_rules(facts, node.inputs)),
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(POOLS, lambda n, facts: _window(n, facts, n.attribute("kernel_shape", []))),
    **dict.fromkeys(RECURRENCES, _recurrence),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _same_axis(1, 1, 0)),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _same_axis(-1, 1, -1)),
    **dict.fromkeys(("Gather", "GatherElements"), _gather),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    "Gemm": _gemm,
    "Concat": _concat,
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "TopK": _top_k,
    "Expand": _expand,
    "Einsum": _einsum,
}


def declared_rules(node: Node, facts: Facts) -> list[Rule]:
    """Returns rules for the declared sizes of the outputs, which the runtime does not enforce."""
    outputs = (port for port in facts.graph.outputs if port.name in node.outputs)
    return [
        Rule("equal", facts.dim(port.name, axis), size)
        for port in outputs
        if len(port.shape or ()) == len(facts.shape(port.name) or ())
        for axis, size in enumerate(port.shape or ())
        if isinstance(size, int) and size > 1
    ]


def rules_of(node: Node, facts: Facts, in_branches: bool = False) -> list[Rule]:
    """Returns a node's size rules. By default a node in a branch has none, as it may not run."""
    if (in_branches or not node.conditional) and node.op in _RULES:
        with suppress(*UNFORESEEN):
            return list(_RULES[node.op](node, facts))
    return []
