"""Searches for values on which a model's data-dependent nodes do their work."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..core.dtypes import DTYPES
from ..core.tensors import Feed, InputSet
from ..core.text import listing, printable
from ..models.graph import Graph
from ..models.planning import dependence
from ..records import Notice
from .probe import Prober

_RANGES = (
    (0, 1),
    (0, 255),
    (-3, 3),
    (0.5, 1),
    (-128, 128),
    (-30, 30),
    (128, 255),
    (-1, 0),
    (-255, 0),
)


def with_real_work(
    graph: Graph, feeds: InputSet, given: set[str], prober: Prober
) -> tuple[InputSet, tuple[Notice, ...]]:
    """The inputs that are `given` stay as they are."""
    if not (nodes := dependence.dependent_nodes(graph, feeds)):
        return feeds, ()
    best, idle = feeds, nodes
    if any(node.op != "Loop" for node in nodes):
        sources = graph.ancestors(nodes) - given
        for candidate, calls in prober.traces([feeds, *_candidates(feeds, sources)]):
            if len(left := list(dependence.idle_nodes(graph, nodes, calls))) < len(idle):
                best, idle = candidate, left
            if not idle:
                break
    names = printable(listing(map(dependence.label_of, idle or nodes), 3))
    if best != feeds:
        reason = f"found by trial, so that {names} has work; how much is a guess"
        best = tuple(
            new if new == old else replace(new, reason=reason)
            for new, old in zip(best, feeds, strict=True)
        )
    if not idle:
        return best, ()
    message = (
        f"the work of {names} depends on the values, and these generated ones may skip most of it; "
        "give real inputs with --data, or use 'ortbench record'"
    )
    return best, (Notice("data_dependent_work", message),)


def _candidates(feeds: InputSet, names: set[str]) -> Iterator[InputSet]:
    def is_open(feed: Feed) -> bool:
        tensor = feed.tensors[0] if len(feed.tensors) == 1 else None
        is_random = tensor and tensor.bounds and tensor.bounds[0] != tensor.bounds[1]
        return bool(tensor and is_random and DTYPES[tensor.dtype].family == "float")

    chosen = {feed.name for feed in feeds if feed.name in names and is_open(feed)}
    for bounds in _RANGES if chosen else ():
        yield tuple(
            replace(feed, tensors=(replace(feed.tensors[0], bounds=bounds),))
            if feed.name in chosen
            else feed
            for feed in feeds
        )
