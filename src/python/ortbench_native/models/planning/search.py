"""Where the graph does not settle the inputs, tries candidates and reads the runtime's errors."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ...core.errors import BenchmarkError, UsageError
from ...core.tensors import InputSet
from ..graph import Node
from .outcome import Outcome
from .planner import Decisions, Planner, Proposal
from .size_rules import sizes_that_close_a_gap
from .tracing import MOST_TRACKED

_LIMITS = 600, 30  # tries and seconds
# Some models give NaN or nothing whatever they are fed, so that search is kept short.
_POLISHING_LIMITS = 40, 6
_USUAL_SIZES = (64, 32, 16, 8, 4, 3, 2, 1, 256, 224, 512, 1024, 16000)


class _Point(NamedTuple):
    decisions: Decisions
    proposal: Proposal
    outcome: Outcome
    score: tuple[int, int]


def search(planner: Planner, attempt: Callable[[InputSet], Outcome]) -> Proposal:
    """Hill-climbs from the graph's plan. A run scores best, then a failure at a later node."""

    def visit(decisions: Decisions, proposal: Proposal) -> _Point:
        outcome = attempt(proposal.feeds)
        progress = min((node.index for node in _blamed(planner, outcome)), default=-1)
        score = (1, -outcome.flaws) if outcome.error is None else (0, progress)
        return _Point(decisions, proposal, outcome, score)

    first = best = visit(Decisions(), planner.propose(Decisions()))
    frontier = [(first, _neighbours(planner, first))]
    seen, errors = {_identity(first.proposal)}, {_kind_of(first.outcome)}
    tries, began = 0, time.monotonic()
    while frontier and best.score != (1, 0):
        most_tries, most_seconds = _POLISHING_LIMITS if best.score[0] else _LIMITS
        if tries >= most_tries or time.monotonic() - began >= most_seconds:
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
    # A model that is only slow is left to the measurement, whose limit is longer.
    if best.score[0] or first.outcome.timed_out:
        return (best if best.score[0] else first).proposal
    raise BenchmarkError(
        f"no inputs were found that it accepts (the likeliest gave: {first.outcome.error}); "
        "set them with --dim, --shape, --input or --data"
    )


def _identity(proposal: Proposal) -> object:
    return tuple(feed.tensors for feed in proposal.feeds)


def _kind_of(outcome: Outcome) -> str:
    """The error without its numbers, except for those in a node's name."""
    return re.sub(r"(?<![\w/.])-?\d+", "", outcome.error or "")


def _blamed(planner: Planner, outcome: Outcome) -> list[Node]:
    """The nodes that an error may be about. The innermost is named last."""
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
    if planner.graph and (blamed := _blamed(planner, point.outcome)):
        sources = planner.graph.ancestors(blamed)
        # A flag that picks a branch is no ancestor of the nodes inside it.
        flags = [port.name for port in planner.ports if port.dtype == "bool"]
        names = [name for name in names if name in sources or name in flags]
    values = _value_moves(point, names)
    if point.outcome.error is None or point.outcome.timed_out:
        return values
    ranks, sizes = _rank_moves(planner, point, names), _size_moves(planner, point, names)
    # Values go first: a smaller shape may also end a failure, by doing less of the work.
    return itertools.chain(itertools.islice(values, 24), _interleaved(ranks, sizes, values))


def _value_moves(point: _Point, names: list[str]) -> Iterator[Decisions]:
    decisions, choices = point.decisions, point.proposal.layout.choices
    first = {name: choices[name][0].tensor for name in names if choices[name]}
    small = [name for name, tensor in first.items() if tensor.count <= MOST_TRACKED]
    whole = [name for name, tensor in first.items() if not tensor.dtype.startswith(("float", "bf"))]
    suspects = list(dict.fromkeys([*(name for name in small if name in whole), *small, *whole]))
    rest = [name for name in first if name not in suspects]

    def moves(group: list[str]) -> Iterator[Decisions]:
        for pick in range(max((len(choices[name]) for name in group), default=-1) + 1):
            yield decisions._replace(values=_with(decisions.values, group, pick))

    def together(group: list[str]) -> Iterator[Decisions]:
        """The same simple values for all, where no one input is at fault."""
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
    for rank in (1, 3, 4, 2, 0, 5) if open_ranks else ():
        for group in (open_ranks, *([name] for name in open_ranks)):
            yield Decisions(
                _with(point.decisions.ranks, group, rank), values=point.decisions.values
            )


def _size_moves(planner: Planner, point: _Point, names: list[str]) -> Iterator[Decisions]:
    layout, decisions = point.proposal.layout, point.decisions
    free = [axis for axis in layout.axes.leaders_of(*names) if axis in layout.free]
    others = [axis for axis in free if axis not in layout.batch_axes]
    detail = (point.outcome.error or "").rpartition("Status Message:")[2]
    figures = [int(text) for text in dict.fromkeys(re.findall(r"(?<![\w.])\d{1,7}\b", detail))][:8]
    # An error need not quote the size that it wanted, but the node's weights may show it.
    weights = planner.graph.weights if planner.graph else {}
    operands = [name for node in _blamed(planner, point.outcome)[:4] for name in node.inputs]
    shapes = [weights[name].tensor_type.shape for name in operands if name in weights]
    figures += [dim.dim_value for shape in shapes for dim in shape.dim][:8]
    current = list(dict.fromkeys(size.value for size in layout.sizes.values()))

    def moves(group: list[str]) -> Iterator[Decisions]:
        size = layout.sizes[group[0]].value
        quoted = sorted((figure for figure in figures if figure > 1), reverse=True)
        bridging = [
            value
            for left, right in itertools.combinations(quoted, 2)
            for value in sizes_that_close_a_gap(size, left, right)
        ]
        sums = [one + other for one in current for other in current]
        # Tiny sizes go last: they pass by broadcasting, and skip the work.
        values = dict.fromkeys([*quoted, *bridging[:12], *sums[:6], *_USUAL_SIZES])
        for value in sorted(values, key=lambda value: value <= 2):
            if value != size and value <= 1 << 16:
                yield decisions._replace(sizes=_with(decisions.sizes, group, value))

    groups = [[axis] for axis in others]
    if len(others) > 1:
        groups.insert(0, others)
    return itertools.chain(
        _interleaved(*map(moves, groups)), *(moves([axis]) for axis in free if axis not in others)
    )
