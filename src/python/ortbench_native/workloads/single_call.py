"""The program of one call: a model, with inputs that a worker is known to accept."""

from __future__ import annotations

from ..core.case import Workload
from ..core.errors import BenchmarkError
from ..core.tensors import Value
from ..models.data_places import find_data
from ..models.source import Source
from .probe import Prober
from .program import Program, Step


def with_own_inputs(source: Source, workload: Workload, prober: Prober) -> Program:
    places = find_data(workload, source.file.path)
    session = prober.open(meanwhile=source.read)
    from ..models.data_sets import read_set
    from ..models.planning.batching import batch_of, fixed_batch, sizes_in
    from ..models.planning.planner import Planner, overridable_ports, with_unknown_ranks
    from ..models.planning.search import search

    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    planner = Planner(inputs, source.graph, workload)
    overridable = overridable_ports(source.graph)
    data = [read_set(place, inputs, session.outputs, overridable) for place in places]
    if data:
        sets = tuple(each.feeds for each in data)
        axes, batch_axes = planner.axes_for(sets[0])
    else:
        proposal = search(planner, prober.attempt)
        sets, axes, batch_axes = (proposal.feeds,), proposal.layout.axes, proposal.layout.batch_axes
    dims = tuple(sizes_in(feeds, axes) for feeds in sets)
    fixed = fixed_batch(inputs, session.outputs, source.graph)
    batches = tuple(batch_of(sizes, axes, batch_axes) or fixed for sizes in dims)
    expected = tuple((each.name, each.expected) for each in data)
    return Program((Step(source, sets),), inputs, session.outputs, dims, batches, expected)


def with_inputs_of(source: Source, donor: Program, workload: Workload, prober: Prober) -> Program:
    from ..models.planning.batching import sizes_in
    from ..models.planning.planner import Decisions, Planner, with_unknown_ranks
    from ..models.sharing import shared_feeds

    session = prober.open(meanwhile=source.read)
    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    sets, dims = [], []
    for feeds in donor.sets:
        shared = shared_feeds(feeds, inputs)
        shapes = {name: feed.tensors[0].shape for name, feed in shared.items() if feed.tensors}
        rest = Workload(model=workload.model, shapes=shapes, seed=workload.seed)
        own = Planner(inputs, source.graph, rest).propose(Decisions())
        proposal = own._replace(feeds=tuple(shared.get(feed.name, feed) for feed in own.feeds))
        outcome = prober.attempt(proposal)
        if outcome.error and not outcome.timed_out:
            raise BenchmarkError(
                f"it fails on the inputs of {donor.source.file.name} ({outcome.error}); "
                "give inputs that suit both with --input or --data"
            )
        sets.append(proposal.feeds)
        dims.append(sizes_in(proposal.feeds, own.layout.axes))
    # The expected outputs are the donor's own; a comparison reports agreement instead.
    data = tuple((name, dict[str, Value]()) for name, _ in donor.data)
    steps = (Step(source, tuple(sets)),)
    return Program(steps, inputs, session.outputs, tuple(dims), donor.batches, data)
