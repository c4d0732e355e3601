"""Searches for input values that give a model's data-dependent nodes real work to do."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..core.dtypes import DTYPES
from ..core.tensors import Feed, InputSet
from ..core.text import listing, printable
from ..inputs.planning import dependence
from ..models.graph import Graph
from ..results.records import Notice
from ..results.warnings import warning
from .probe import Prober

_CANDIDATE_RANGES = (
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


def activate_dependent_nodes(
    graph: Graph, feeds: InputSet, given: set[str], prober: Prober
) -> tuple[InputSet, tuple[Notice, ...]]:
    """Returns the inputs that leave the fewest data-dependent nodes idle, and any warning.

    The inputs that are named in `given` are not changed.
    """
    if not (nodes := dependence.dependent_nodes(graph, feeds)):
        return feeds, ()
    best, idle = feeds, nodes
    if any(node.op != "Loop" for node in nodes):
        sources = graph.ancestors(nodes) - given
        for candidate, calls in prober.traces([feeds, *_candidates(feeds, sources)]):
            if len(still_idle := list(dependence.idle_nodes(graph, nodes, calls))) < len(idle):
                best, idle = candidate, still_idle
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
    return best, (warning("data_dependent_work", nodes=names),)


def _candidates(feeds: InputSet, names: set[str]) -> Iterator[InputSet]:
    def is_random_float(feed: Feed) -> bool:
        tensor = feed.tensors[0] if len(feed.tensors) == 1 else None
        is_random = tensor and tensor.bounds and tensor.bounds[0] != tensor.bounds[1]
        return bool(tensor and is_random and DTYPES[tensor.dtype].family == "float")

    chosen = {feed.name for feed in feeds if feed.name in names and is_random_float(feed)}
    if not chosen:
        return
    for bounds in _CANDIDATE_RANGES:
        yield tuple(
            replace(feed, tensors=(replace(feed.tensors[0], bounds=bounds),))
            if feed.name in chosen
            else feed
            for feed in feeds
        )
