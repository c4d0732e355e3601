"""Searches for valid inputs by trial runs, guided by the runtime's error messages."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ...core.errors import BenchmarkError, UsageError
from ...core.tensors import InputSet
from ...models.graph import Node
from .outcome import Outcome
from .planner import Decisions, Planner, Proposal
from .size_rules import sizes_that_close_a_gap
from .tracing import MOST_TRACKED

_LIMITS = 600, 30  # tries and seconds
# The limits once the model runs, but has empty or non-finite outputs. They are low because some
# models give such outputs for every input.
_LIMITS_AFTER_SUCCESS = 40, 6
_USUAL_SIZES = (64, 32, 16, 8, 4, 3, 2, 1, 256, 224, 512, 1024, 16000)


class _Point(NamedTuple):
    decisions: Decisions
    proposal: Proposal
    outcome: Outcome
    score: tuple[int, int]


def search(planner: Planner, attempt: Callable[[InputSet], Outcome]) -> Proposal:
    """Hill-climbs from the plan that was derived from the graph.

    A successful run scores highest. Among failed runs, a failure at a later node scores higher.
    """

    def visit(decisions: Decisions, proposal: Proposal) -> _Point:
        outcome = attempt(proposal.feeds)
        progress = min((node.index for node in _failing_nodes(planner, outcome)), default=-1)
        score = (1, -outcome.flaws) if outcome.error is None else (0, progress)
        return _Point(decisions, proposal, outcome, score)

    first = best = visit(Decisions(), planner.propose(Decisions()))
    frontier = [(first, _neighbours(planner, first))]
    seen, errors = {_identity(first.proposal)}, {_kind_of(first.outcome)}
    tries, began = 0, time.monotonic()
    while frontier and best.score != (1, 0):
        max_tries, max_seconds = _LIMITS_AFTER_SUCCESS if best.score[0] else _LIMITS
        if tries >= max_tries or time.monotonic() - began >= max_seconds:
            break
        parent, moves = frontier[0]
        if (decisions := next(moves, None)) is None:
            frontier.pop(0)
            continue
        try:
            proposal = planner.propose(decisions)
            if _identity(proposal) in seen:
                continue
            seen.add(_identity(proposal))
            point = visit(decisions, proposal)
        except UsageError:  # our own candidate is too large, or clashes with a flag
            continue
        tries += 1
        if point.score[0] > best.score[0]:
            frontier, tries, began = [], 0, time.monotonic()
        best = max(best, point, key=lambda each: each.score)
        is_new = _kind_of(point.outcome) not in errors and not best.score[0]
        errors.add(_kind_of(point.outcome))
        if point.score > parent.score or is_new:
            frontier.append((point, _neighbours(planner, point)))
            frontier.sort(key=lambda entry: entry[0].score, reverse=True)
    # If the first attempt merely timed out, accept it: the measurement has a longer timeout.
    if best.score[0] or first.outcome.timed_out:
        return (best if best.score[0] else first).proposal
    raise BenchmarkError(
        f"no inputs were found that it accepts (the likeliest gave: {first.outcome.error}); "
        "set them with --dim, --shape, --input or --data"
    )


def _identity(proposal: Proposal) -> object:
    return tuple(feed.tensors for feed in proposal.feeds)


def _kind_of(outcome: Outcome) -> str:
    """Returns the error message without its numbers, except for those in a node's name."""
    return re.sub(r"(?<![\w/.])-?\d+", "", outcome.error or "")


def _failing_nodes(planner: Planner, outcome: Outcome) -> list[Node]:
    """Returns the nodes that an error may refer to. The message names the innermost node last."""
    mentions = re.findall(r"running (\w+) node\. Name:'(.*?)'", outcome.error or "")
    if not mentions or not planner.graph:
        return []
    op, name = mentions[-1]
    named = [node for node in planner.graph.nodes if name and node.proto.name == name]
    return named or [node for node in planner.graph.nodes if node.op == op]


def _with(decided: Mapping[str, int], names: list[str], value: int) -> dict[str, int]:
    return {**decided, **dict.fromkeys(names, value)}


def _interleaved(*streams: Iterator[Decisions]) -> Iterator[Decisions]:
    for turn in itertools.zip_longest(*streams):
        yield from (decisions for decisions in turn if decisions is not None)


def _neighbours(planner: Planner, point: _Point) -> Iterator[Decisions]:
    names = [port.name for port in planner.ports]
    if planner.graph and (failing := _failing_nodes(planner, point.outcome)):
        sources = planner.graph.ancestors(failing)
        # Boolean inputs are always kept: one that selects a branch is not an ancestor of the nodes
        # inside that branch.
        flags = [port.name for port in planner.ports if port.dtype == "bool"]
        names = [name for name in names if name in sources or name in flags]
    values = _value_moves(point, names)
    if point.outcome.error is None or point.outcome.timed_out:
        return values
    ranks, sizes = _rank_moves(planner, point, names), _size_moves(planner, point, names)
    # Values are tried first, because a smaller shape may avoid the failure only by skipping work.
    return itertools.chain(itertools.islice(values, 24), _interleaved(ranks, sizes, values))


def _value_moves(point: _Point, names: list[str]) -> Iterator[Decisions]:
    decisions, choices = point.decisions, point.proposal.layout.choices
    first = {name: choices[name][0].tensor for name in names if choices[name]}
    small = [name for name, tensor in first.items() if tensor.count <= MOST_TRACKED]
    non_float = [
        name for name, tensor in first.items() if not tensor.dtype.startswith(("float", "bf"))
    ]
    suspects = list(
        dict.fromkeys([*(name for name in small if name in non_float), *small, *non_float])
    )
    rest = [name for name in first if name not in suspects]

    def moves(group: list[str]) -> Iterator[Decisions]:
        for pick in range(max((len(choices[name]) for name in group), default=-1) + 1):
            yield decisions._replace(values=_with(decisions.values, group, pick))

    def together(group: list[str]) -> Iterator[Decisions]:
        """Gives all inputs the same simple values, for failures that no single input causes."""
        for bounds in ((0.1, 1), (0, 1), (1, 1), (0, 0)):
            picks = {
                name: index
                for name in group
                for index, choice in enumerate(choices[name])
                if choice.tensor.bounds == bounds
            }
            yield decisions._replace(values={**decisions.values, **picks})

    if point.outcome.timed_out:
        return _interleaved(*(moves([name]) for name in small))
    groups = (suspects, rest) if point.outcome.error else (suspects + rest,)
    return itertools.chain.from_iterable(
        _interleaved(*(moves([name]) for name in group), together(group)) for group in groups
    )


def _rank_moves(planner: Planner, point: _Point, names: list[str]) -> Iterator[Decisions]:
    open_ranks = [name for name in planner.open_ranks if name in names]
    if not open_ranks:
        return
    for rank in (1, 3, 4, 2, 0, 5):
        for group in (open_ranks, *([name] for name in open_ranks)):
            yield Decisions(
                _with(point.decisions.ranks, group, rank), values=point.decisions.values
            )


def _size_moves(planner: Planner, point: _Point, names: list[str]) -> Iterator[Decisions]:
    layout, decisions = point.proposal.layout, point.decisions
    free = [axis for axis in layout.axes.leaders_of(*names) if axis in layout.free]
    others = [axis for axis in free if axis not in layout.batch_axes]
    detail = (point.outcome.error or "").rpartition("Status Message:")[2]
    numbers = [int(text) for text in dict.fromkeys(re.findall(r"(?<![\w.])\d{1,7}\b", detail))][:8]
    # The error may not mention the expected size, so the sizes of the node's weights are tried too.
    weights = planner.graph.weights if planner.graph else {}
    operands = [name for node in _failing_nodes(planner, point.outcome)[:4] for name in node.inputs]
    shapes = [weights[name].tensor_type.shape for name in operands if name in weights]
    numbers += [dim.dim_value for shape in shapes for dim in shape.dim][:8]
    current = list(dict.fromkeys(size.value for size in layout.sizes.values()))

    def moves(group: list[str]) -> Iterator[Decisions]:
        size = layout.sizes[group[0]].value
        quoted = sorted((number for number in numbers if number > 1), reverse=True)
        gap_closing = [
            value
            for left, right in itertools.combinations(quoted, 2)
            for value in sizes_that_close_a_gap(size, left, right)
        ]
        sums = [one + other for one in current for other in current]
        # Tiny sizes are tried last, because they may pass by broadcasting and so skip the work.
        values = dict.fromkeys([*quoted, *gap_closing[:12], *sums[:6], *_USUAL_SIZES])
        for value in sorted(values, key=lambda value: value <= 2):
            if value != size and value <= 1 << 16:
                yield decisions._replace(sizes=_with(decisions.sizes, group, value))

    groups = [[axis] for axis in others]
    if len(others) > 1:
        groups.insert(0, others)
    return itertools.chain(
        _interleaved(*map(moves, groups)), *(moves([axis]) for axis in free if axis not in others)
    )
