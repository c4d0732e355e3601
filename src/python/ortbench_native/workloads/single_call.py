"""The program of one call: a model, with inputs that a worker is known to accept."""

from collections.abc import Sequence
from functools import cache

from ..core.case import Workload
from ..core.errors import BenchmarkError
from ..core.tensors import Port, Value
from ..models.data_places import find_data
from ..models.planning.operators import RECURRENCES
from ..models.planning.outcome import Outcome
from ..models.planning.shortcut import usual_feeds
from ..models.sharing import shared_feeds
from ..models.source import Source
from ..workers.worker import Session
from .probe import Prober
from .program import Program, Step


def _open(source: Source, prober: Prober) -> tuple[Session, bool]:
    """Also says whether the model leaves nothing to plan."""
    try:
        session = prober.open(meanwhile=source.read)
    except BenchmarkError:
        _ = source.graph  # for a corrupt file, this raises a plainer error than the runtime's
        raise
    return session, source.unconstrained_inputs == frozenset(session.inputs)


def _fixed_batch(inputs: Sequence[Port], outputs: Sequence[Port]) -> int | None:
    """A fixed first axis counts as the batch where all inputs and outputs share it."""
    shapes = [port.shape for port in inputs if port.shape and len(port.shape) > 1]
    leading = {shape[0] for shape in shapes} | {port.shape[0] for port in outputs if port.shape}
    # A colour image may have no batch axis, with its channels first or last.
    has_image = any(len(shape) == 3 and 3 in (shape[0], shape[2]) for shape in shapes)
    size = leading.pop() if shapes and len(leading) == 1 and not has_image else None
    return size if isinstance(size, int) and size else None


def _is_time_first(source: Source, inputs: Sequence[Port]) -> bool:
    consumers = source.graph.consumers if source.graph else {}
    shaped = [port for port in inputs if len(port.shape or ()) > 1]
    readers = [node for port in shaped for node, _ in consumers.get(port.name, ())]
    return any(node.op in RECURRENCES and not node.attribute("layout") for node in readers)


def with_own_inputs(source: Source, workload: Workload, prober: Prober) -> Program:
    places = find_data(workload, source.file.path)
    session, is_unconstrained = _open(source, prober)
    attempt = cache(prober.attempt)  # the search begins with the same inputs
    if is_unconstrained and not places and not workload.shapes_its_inputs:
        feeds = usual_feeds(session.inputs, workload)
        if attempt(feeds) == Outcome():
            batch = _fixed_batch(session.inputs, session.outputs)
            return Program(
                (Step(source, (feeds,)),), session.inputs, session.outputs, ({},), (batch,)
            )
    from ..models.data_sets import read_set
    from ..models.planning.planner import Planner, overridable_ports, with_unknown_ranks
    from ..models.planning.search import search

    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    planner = Planner(inputs, source.graph, workload)
    overridable = overridable_ports(source.graph)
    data = [read_set(place, inputs, session.outputs, overridable) for place in places]
    if data:
        sets = tuple(each.feeds for each in data)
        axes = planner.axes_for(sets[0])
        batch_axes = axes.batch_axes
    else:
        proposal = search(planner, attempt)
        sets, axes, batch_axes = (proposal.feeds,), proposal.layout.axes, proposal.layout.batch_axes
    dims = tuple(axes.sizes_in(feeds) for feeds in sets)
    fixed = None if _is_time_first(source, inputs) else _fixed_batch(inputs, session.outputs)
    batches = tuple(axes.batch_in(sizes, set(batch_axes)) or fixed for sizes in dims)
    expected = tuple((each.name, each.expected) for each in data)
    return Program((Step(source, sets),), inputs, session.outputs, dims, batches, expected)


def with_inputs_of(source: Source, donor: Program, workload: Workload, prober: Prober) -> Program:
    session, is_unconstrained = _open(source, prober)
    inputs = session.inputs
    if not is_unconstrained:
        from ..models.planning.planner import Decisions, Planner, with_unknown_ranks

        inputs = tuple(with_unknown_ranks(inputs, source.graph))
    sets, dims = [], []
    for given in donor.sets:
        shared = shared_feeds(given, inputs)
        if is_unconstrained:
            own, axes = usual_feeds(inputs, workload), None
        else:
            shapes = {name: feed.tensors[0].shape for name, feed in shared.items() if feed.tensors}
            rest = Workload(model=workload.model, shapes=shapes, seed=workload.seed)
            own, layout = Planner(inputs, source.graph, rest).propose(Decisions())
            axes = layout.axes
        feeds = tuple(shared.get(feed.name, feed) for feed in own)
        outcome = prober.attempt(feeds)
        if outcome.error and not outcome.timed_out:
            raise BenchmarkError(
                f"it fails on the inputs of {donor.source.file.name} ({outcome.error}); "
                "give inputs that suit both with --input or --data"
            )
        sets.append(feeds)
        dims.append(axes.sizes_in(feeds) if axes else {})
    # The expected outputs are the donor's own; a comparison reports agreement instead.
    data = tuple((name, dict[str, Value]()) for name, _ in donor.data)
    steps = (Step(source, tuple(sets)),)
    return Program(steps, inputs, session.outputs, tuple(dims), donor.batches, data)
